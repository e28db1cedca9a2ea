import contextlib
import itertools
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from benchmarks.loopback.bed import Workplace
from benchmarks.loopback.processes import marked, wait_for
from cluster.slurm import Request, SlurmJob, field, minutes
from cluster.work import ClusterError
from studies.results import Results
from studies.store.store import Store
from tests import slurm

needs_slurm = pytest.mark.skipif(not slurm.is_installed(), reason="needs slurmctld, slurmd and munge")
SUBMIT = ("submit", "study.yaml", "--slurm", "--partition=gpus", "--account=lab", "--time=30", "--cpus=1")


@pytest.mark.parametrize(
    ("time", "expected"),
    [("7", 7), ("7:30", 7.5), ("2:03:00", 123), ("1-2", 1560), ("1-2:05", 1565), ("1-0:0:30", 1440.5)],
)
def test_times_are_read_as_slurm_reads_them(time, expected):
    assert minutes(time) == expected


@pytest.mark.parametrize("time", ["4:00", "soon", "", "1:2:3:4"])
def test_a_time_without_room_to_checkpoint_is_refused(time):
    with pytest.raises(ClusterError, match="--time"):
        Request(time=time).options()


@pytest.fixture(scope="module")
def login(tmp_path_factory):
    place = Workplace(tmp_path_factory.mktemp("a login node"))
    with slurm.running_slurm(place.environment) as place.environment:
        yield place


def control(login, *command):
    return subprocess.run(command, env=login.environment, capture_output=True, text=True, check=True).stdout


@needs_slurm
@pytest.mark.timeout(1200)
def test_a_job_uses_its_allocation_and_is_requeued_before_its_time_is_up(login):
    login.begin(pace=0.5)
    job = login.ablata(*SUBMIT, "--nodes=2", "--gpus=1", "--detach", "--set=seeds=1")[0].strip()
    (login.folder / "start.txt").touch()
    (login.folder / "train.py").write_text((login.folder / "train.py").read_text() + "raise SystemExit\n")
    shown = control(login, "scontrol", "show", "job", job)
    assert [field(shown, key) for key in ("Partition", "Account", "TimeLimit")] == ["gpus", "lab", "00:30:00"]
    login.set_pace(2)
    wait_for(lambda: len(login.starts()) == 2, "both nodes to train")
    assert {(start["node"], start["gpus"]) for start in login.starts()} == {("one", "0"), ("two", "0")}
    token = psutil.Process(login.starts()[0]["pid"]).parent().environ()["RAY_AUTH_TOKEN"]
    for process in marked("RAY_AUTH_TOKEN", token):
        with contextlib.suppress(psutil.NoSuchProcess):
            assert token not in " ".join(process.cmdline())
            if process.name() in ("raylet", "gcs_server"):
                assert all(s.laddr.ip.endswith("127.0.0.1") for s in process.net_connections())

    control(login, "scancel", "--batch", "--signal=USR2", job)
    wait_for(lambda: "Restarts=1" in control(login, "scontrol", "show", "job", job), "the requeue", 120)
    login.set_pace(0)
    log, _ = login.ablata("logs", job, "--follow")

    assert "goes back into the queue" in log
    assert "Runs: 6 computed" in log
    resumed = {start["run"] for start in login.starts() if start["step"] > 0}
    assert resumed == {start["run"] for start in login.starts()[:2]}
    steps = Results(login.folder / "results").sql(
        "SELECT list(step ORDER BY step) FROM curves GROUP BY run_id"
    )
    assert steps.column(0).to_pylist() == [list(range(1, 13))] * 6
    assert not any(token.encode() in file.read_bytes() for file in login.folder.rglob("*") if file.is_file())
    wait_for(lambda: not list(marked("RAY_AUTH_TOKEN", token)), "Ray's processes to end", 60)


@needs_slurm
def test_a_job_without_gpus_sees_none_and_checkpoints_when_stopped(login):
    source = Path(__file__).parents[2] / "benchmarks/loopback/study/train.py"
    (login.folder / "train.py").write_text(source.read_text())
    login.begin(pace=2)
    options = ["--set=resources={cpus: 1}", "--store=stopped", "--detach"]
    job = login.ablata(*SUBMIT, *options, CUDA_VISIBLE_DEVICES="0,1")[0].strip()
    wait_for(login.starts, "a run")
    login.ablata("stop", job)

    assert not login.starts()[0]["gpus"]
    assert Store(login.folder / "stopped").unfinished(login.starts()[0]["run"])
    assert "Stopped; the same command goes on" in login.ablata("logs", job, "--follow", status=130)[0]

    def is_forgotten():
        return job not in control(login, "squeue", "--states=all", "--noheader", "--format=%i").split()

    wait_for(is_forgotten, "Slurm to forget the job")
    assert "Stopped; the same command goes on" in login.ablata("logs", job, "--follow", status=130)[0]
    assert "had ended already" in login.ablata("stop", job)[1]
    assert re.fullmatch(r"error: Slurm knows no job 999 .*\n", login.ablata("logs", "999", status=2)[1])


@needs_slurm
def test_within_salloc_only_the_allocation_is_used(login):
    code = "from cluster.machine import share; print(share())"
    assert control(login, "salloc", "-p", "gpus", "-c", "1", sys.executable, "-c", code) == "1 CPUs\n"


def test_following_a_log_seldom_asks_slurm(tmp_path, monkeypatch):
    asked, now = [], itertools.count()
    monkeypatch.setattr("cluster.slurm.time", SimpleNamespace(monotonic=lambda: second))
    monkeypatch.setattr("cluster.slurm.call", lambda *words: asked.append(words) or "JobState=RUNNING")
    job = SlurmJob("1", tmp_path)
    while (second := next(now)) < 600:
        assert (job.exit_status(), job.output()) == (None, "")
    assert len(asked) <= 25
    (tmp_path / "job.exit").write_text("0")
    assert job.exit_status() == 0


@needs_slurm
def test_what_slurm_refuses_is_one_line_and_leaves_nothing(login):
    before = set(login.folder.glob(".ablata-jobs/*"))
    _, errors = login.ablata("submit", "study.yaml", "--slurm", "--partition=none", status=2)
    assert re.fullmatch(r"error: Slurm refused: .*partition.*\n", errors)
    assert set(login.folder.glob(".ablata-jobs/*")) == before
