import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import ray

from cluster import machine, ray_private
from cluster.local import local_cluster
from cluster.work import ClusterError


@pytest.fixture(autouse=True)
def large_machine(monkeypatch):
    monkeypatch.setattr(ray_private, "cores_of_container", lambda: 64)
    monkeypatch.setattr(ray_private, "gpus_of_machine", lambda: 4)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(48)), raising=False)
    for name in [name for name in os.environ if name.startswith("SLURM")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("slurm", "share"),
    [
        ({}, (48, 4)),
        ({"JOB_ID": "7", "JOB_CPUS_PER_NODE": "6(x2),8"}, (6, 0)),
        ({"JOB_ID": "7", "JOB_CPUS_PER_NODE": "6,8", "CPUS_ON_NODE": "8", "STEP_GPUS": "0,1"}, (8, 4)),
        ({"JOB_ID": "7", "CPUS_ON_NODE": "64", "JOB_GPUS": "3"}, (48, 4)),
    ],
)
def test_the_share_is_what_affinity_and_slurm_allow(monkeypatch, slurm, share):
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert (machine.cores(), machine.gpus()) == share


def test_a_mac_has_no_gpu_for_cuda_and_windows_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    machine.refuse_unsupported()
    assert machine.gpus() == 0
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(
        ClusterError, match=r"^Ablata runs studies on Linux and macOS, not on win32; use WSL 2$"
    ):
        machine.refuse_unsupported()


@pytest.mark.parametrize("arguments", [["run", "quickstart"], ["doctor"]])
def test_without_unix_the_command_line_refuses_in_one_line(tmp_path, arguments):
    code = """
import sys
from cluster import machine
from types import SimpleNamespace
machine.sys = SimpleNamespace(platform="win32")
sys.modules.update(fcntl=None, resource=None)
from studies.cli.main import main
main()
"""
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n"), done.stderr[-10:]) == (2, 1, "use WSL 2\n"), done.stderr


@pytest.mark.parametrize("length", [machine.MOST_FOLDER_BYTES, machine.MOST_FOLDER_BYTES + 1, 49])
def test_rays_sockets_fit_on_a_mac_whatever_the_temporary_folder(monkeypatch, length):
    with tempfile.TemporaryDirectory(prefix="x" * (length - 13), dir="/tmp") as usual:
        monkeypatch.setattr(tempfile, "tempdir", usual)
        Path(folder := machine.folder_for_ray()).rmdir()
    assert len(f"{folder}/session_2027-01-05_18-00-00_123456_4194304/sockets/plasma_store") <= 103


@pytest.mark.parametrize(
    ("error", "starts", "message"),
    [
        (
            Exception("The current node timed out during startup. This could happen"),
            2,
            "didn't start in time",
        ),
        (OSError("AF_UNIX path length cannot exceed 107 bytes"), 1, "can't start on this machine: AF_UNIX"),
    ],
)
def test_a_start_that_fails_is_one_line_and_a_slow_one_is_tried_again(monkeypatch, error, starts, message):
    calls = []

    def init(*_, **options):
        calls.append(options)
        raise error

    monkeypatch.setattr(ray, "init", init)
    with pytest.raises(ClusterError, match=f"^Ray {message}[^\n]*$"), local_cluster():
        pass
    assert [call["num_cpus"] for call in calls] == [48] * starts
