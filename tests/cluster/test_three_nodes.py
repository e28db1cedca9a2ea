"""The commands against a real Ray cluster of three nodes with declared GPUs, and a real S3 server."""

import json
import random
import re
import signal

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks import faults
from benchmarks.loopback import s3
from benchmarks.loopback.bed import running_bed
from benchmarks.loopback.processes import wait_for
from cluster.node import free_port
from studies.results import Results
from studies.store.store import Store

pytestmark = pytest.mark.skipif(not s3.is_installed(), reason="needs SeaweedFS's `weed`")
SEEDS = 2
RUNS = 2 * SEEDS * 3


@pytest.fixture(scope="module")
def bed(tmp_path_factory):
    with running_bed(tmp_path_factory.mktemp("bed")) as running:
        yield running


@pytest.fixture(scope="module")
def undisturbed(bed):
    """A study on S3 whose client was killed after its first run had begun."""
    store = bed.s3.uri("undisturbed")
    bed.begin(pace=0.15)
    client = bed.start("submit", "study.yaml", *bed.places(store))
    job = re.search(r"Submitted job (\S+)\.", client.stderr.readline())[1]
    wait_for(lambda: bed.starts() or client.poll() is not None, "a run")
    client.kill()
    assert bed.starts(), client.communicate()
    client.communicate()
    log, _ = bed.ablata("logs", job, "--follow", "--address", bed.cluster.url)
    return store, job, log, bed.starts()


def test_a_submitted_study_uses_several_nodes_outlives_its_client_and_is_read_from_s3(bed, undisturbed):
    store, _, log, starts = undisturbed
    assert f"Runs: {RUNS} computed" in log
    assert len(starts) == RUNS
    assert len({start["node"] for start in starts}) > 1
    assert {start["gpus"] for start in starts} == {"0"}

    sql = "SELECT stage, count(*) AS n FROM runs WHERE status = 'done' GROUP BY 1 ORDER BY 1"
    rows = json.loads(bed.ablata("query", sql, "--format=json", "--store", store)[0])
    assert rows == [{"stage": "finetune", "n": 8}, {"stage": "pretrain", "n": 4}]
    bed.ablata("report", "walk", "-o", "report.html", "--store", store)
    assert "drift=0.2" in (bed.folder / "report.html").read_text()
    bed.ablata("board", "-o", "board", "--store", store)
    events = EventAccumulator(str(bed.folder / "board/drift=0.1/seed-0/pretrain")).Reload()
    assert [point.step for point in events.Scalars("loss")] == list(range(1, 13))


def test_no_token_or_key_reaches_the_store_the_log_or_the_jobs_settings(bed, undisturbed):
    store, job, log, _ = undisturbed
    files = Store(store).disk
    settings = bed.job(job).dashboard.ask("GET", f"jobs/{job}").content
    seen = b"".join([log.encode(), settings, *map(files.read, files.list(""))])
    assert b"studies.cli.job" in settings
    assert not any(secret.encode() in seen for secret in (bed.cluster.token, *bed.s3.keys.values()))


def test_keys_that_may_only_read_can_query_and_cannot_run(bed, undisturbed):
    store = ["--store", undisturbed[0]]
    assert "drift=0.2" in bed.ablata("table", "walk", *store, **bed.s3.reader_keys)[0]
    _, errors = bed.ablata("run", "study.yaml", "--set=seeds=3", *store, status=2, **bed.s3.reader_keys)
    assert re.fullmatch(r"error: .*store.*\n", errors)


def test_stop_checkpoints_and_the_next_submission_goes_on(bed, undisturbed):
    store = bed.s3.uri("stopped")
    bed.begin(pace=2)
    job = bed.submit(store)
    wait_for(bed.starts, "a run")
    bed.ablata("stop", job.id, "--address", bed.cluster.url)
    assert "Stopped; the same command goes on" in job.output()
    stopped = {start["run"] for start in bed.starts()}

    bed.begin(pace=0)
    bed.ablata("submit", "study.yaml", *bed.places(store))
    assert stopped <= {start["run"] for start in bed.starts() if start["step"] > 0}
    assert faults.contents(store) == faults.contents(undisturbed[0])


def test_two_attached_drivers_of_one_study_double_no_row(bed, undisturbed):
    store = str(bed.disk / "two-drivers")
    bed.begin(pace=0.1)
    drivers = [
        bed.start("run", "study.yaml", "--address", bed.cluster.address, "--store", store) for _ in "ab"
    ]
    errors = [driver.communicate()[1] for driver in drivers]
    assert [driver.returncode for driver in drivers] == [0, 0], errors
    assert faults.contents(store) == faults.contents(undisturbed[0])


def test_a_node_that_joins_gets_work_and_one_without_the_store_is_named(bed):
    store = bed.s3.uri("joined")
    bed.begin(pace=1)
    driver = bed.start(
        "run", "study.yaml", "--set=seeds=20", "--address", bed.cluster.address, "--store", store
    )
    wait_for(bed.starts, "a run")
    try:
        bed.cluster.start_node("late")
        wait_for(lambda: "late" in {start["node"] for start in bed.starts()}, "the new node to train")
        driver.send_signal(signal.SIGTERM)
        errors = driver.communicate()[1]
        assert driver.returncode == 130, errors
        assert Results(store).sql("SELECT 1 FROM runs WHERE status = 'failed'").num_rows == 0
    finally:
        driver.kill()
        bed.cluster.kill_node("late")

    bed.begin(pace=0)
    bed.cluster.start_node("keyless", **bed.s3.reader_keys)
    try:
        bed.cluster.await_node("keyless")
        _, errors = bed.ablata("submit", "study.yaml", "--detach", *bed.places(store), status=2)
    finally:
        bed.cluster.kill_node("keyless")
    assert re.fullmatch(r"error: on the node .*keyless.*: can't use the store .*\n", errors)
    assert bed.starts() == []


@pytest.mark.parametrize("command", ["submit", "run"])
@pytest.mark.parametrize(
    ("token", "listens", "cause"),
    [
        ("", True, "there is no token"),
        ("0" * 32, True, "refused the token"),
        (None, False, "no Ray .* answers"),
    ],
)
def test_a_wrong_address_or_token_is_one_line(bed, command, token, listens, cause):
    right = bed.cluster.url if command == "submit" else bed.cluster.address
    address = right if listens else f"127.0.0.1:{free_port()}"
    token = bed.cluster.token if token is None else token
    places = ["--address", address, "--store", str(bed.disk / "refused")]
    _, errors = bed.ablata(command, "study.yaml", *places, status=2, RAY_AUTH_TOKEN=token)
    assert re.fullmatch(f"error: .*{cause}.*\n", errors)


@pytest.mark.parametrize(
    ("store", "change", "cause"),
    [("/proc/results", "seeds=1", "store"), (None, "resources.gpus=2", "the largest node has")],
)
def test_a_job_that_cannot_work_is_refused_before_the_client_leaves(bed, store, change, cause):
    places = bed.places(store or str(bed.disk / "refused"))
    _, errors = bed.ablata("submit", "study.yaml", f"--set={change}", "--detach", *places, status=2)
    assert re.fullmatch(f"error: .*{cause}.*\n", errors)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("kinds", [("worker", "s3", "driver"), ("disk", "node")])
def test_faults_change_no_result_and_repeat_no_finished_run(bed, undisturbed, kinds):
    store = bed.s3.uri("faults") if "s3" in kinds else str(bed.disk / "faults")
    left, tally = [kind for kind in kinds if kind != "disk" or bed.disk.is_mount()], faults.Tally()
    faults.endure(bed, store, undisturbed[0], SEEDS, left, random.Random(0), tally)
    assert tally.faults.total() > 0
    assert (tally.runs, tally.redone, tally.differences) == (RUNS, 0, [])


def test_a_project_is_shipped_without_inputs_and_what_is_left_behind_is_named(bed, tmp_path):
    files = {
        "shared.py": "V = 100",
        "project/conf/a.json": "20",
        "project/table.csv": "3",
        "project/extra.txt": "4000",
        "project/study.yaml": "workload: [python, train.py, '{data}']\nconfig: {data: table.csv}\nseeds: 1",
        "project/train.py": """
import json, os, sys
sys.path.append("..")
from shared import V
V += int(open(os.path.join("conf", "a" + ".json")).read()) + int(open(sys.argv[1]).read())
optional = ".".join(["extra", "txt"])
print(json.dumps({"v": V + (int(open(optional).read()) if os.path.exists(optional) else 0)}))
""",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    study, store = str(tmp_path / "project/study.yaml"), str(bed.disk / "shipped")
    log, _ = bed.ablata("submit", study, *bed.places(store), status=1)
    assert "project/extra.txt wasn't shipped to the cluster; add it to `inputs`" in log

    near = str(tmp_path / "near")
    bed.ablata("run", study, "--store", near)
    bed.ablata("submit", study, *bed.places(store), ABLATA_STORE=near)
    assert Results(store).sql("SELECT v FROM study").to_pylist() == [{"v": 4123}]
    assert "0 to run" in bed.ablata("plan", study, "--store", store)[0]
