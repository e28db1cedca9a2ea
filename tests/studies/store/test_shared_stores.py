"""A store that many machines use at once, each with its own clock and its own view."""

import threading
import time
from types import SimpleNamespace

import pytest

from studies.execution import beating
from studies.store import compacting, files
from studies.store.files import Files
from studies.store.index import Index
from studies.store.records import Record, write_record
from studies.store.running import Heartbeat, read_running


@pytest.fixture
def disk(tmp_path):
    return Files(str(tmp_path))


def add_results(index, count):
    for number in range(len(index.results), len(index.results) + count):
        record = Record(run_id=f"{number:08x}", status="done", metrics={"loss": number})
        index.results[record.run_id] = write_record(index.files, record, [(1, "loss", number)])


def reading(disk, monkeypatch):
    """Gives the paths that are opened from now on."""
    opened, real = [], disk.fs

    def open_input_file(path):
        opened.append(path.removeprefix(disk.root))
        return real.open_input_file(path)

    monkeypatch.setattr(
        disk, "fs", SimpleNamespace(open_input_file=open_input_file, get_file_info=real.get_file_info)
    )
    return opened


def test_a_reader_in_mid_study_opens_few_files(disk, monkeypatch):
    monkeypatch.setattr(compacting, "LEAST_RESULTS", 3)
    index = Index(disk)
    compactor = compacting.Compactor(index)
    for _ in range(2 * 23):
        add_results(index, 2)
        compactor.round()
    add_results(index, 1)
    opened = reading(disk, monkeypatch)
    found = Index(disk)
    assert sorted(found.curves(found.table)["value"].to_pylist()) == list(range(93))
    assert len(found.segments) == 1 + 1 + 3
    assert len(opened) == 2 * 5 + 3


@pytest.mark.parametrize("moment", ["after the listing", "before the curves"])
def test_a_reader_follows_a_merge_that_overtakes_it(disk, monkeypatch, moment):
    writer = Index(Files(disk.root))
    for _ in range(2):
        add_results(writer, 5)
        writer.compact()
    opened, listed = reading(disk, monkeypatch), disk.list

    def overtaken(folder):
        names = listed(folder)
        if folder == "compacted" and moment == "after the listing" and len(writer.segments) == 2:
            writer.compact(merge=True)
        return names

    monkeypatch.setattr(disk, "list", overtaken)
    reader = Index(disk)
    writer.compact(merge=True)
    assert sorted(reader.curves(reader.table)["value"].to_pylist()) == list(range(10))
    assert all(path.startswith("/compacted/") for path in opened)


def test_a_bucket_is_read_in_parallel_and_in_order(disk):
    disk.is_local, together = False, threading.Barrier(8, timeout=60)
    assert disk.each(lambda number: (together.wait(), number)[1], range(16)) == list(range(16))


def test_a_pack_has_one_heartbeat_which_goes_when_it_ends(disk, monkeypatch):
    monkeypatch.setattr(beating, "FOLDER_SECONDS", 0.01)
    attempts = [
        SimpleNamespace(
            outcome=None,
            stop_requested=False,
            points=[(step, "loss", 1.0) for step in range(number)],
            heartbeat=Heartbeat(
                run_id=str(number), fraction=None, seconds=1, device=None, node=None
            ).model_copy,
        )
        for number in range(3)
    ]
    with beating.beating(SimpleNamespace(tasks=[SimpleNamespace(run_id="0")], driver="d"), disk, attempts):
        while not (running := read_running(disk)):
            time.sleep(0.01)
        assert len(disk.list("running")) == 1
    assert {run_id: len(live.curves) for run_id, live in running.items()} == {"0": 0, "1": 1, "2": 2}
    assert not disk.list("running")


def test_on_a_bucket_a_worker_waits_five_seconds_before_each_request(disk, monkeypatch):
    events = []

    class Ending(threading.Event):
        def wait(self, seconds):
            events.extend([seconds] * (seconds > beating.LOOK_SECONDS))
            return len(events) > 5 or seconds == beating.LOOK_SECONDS

    bucket = SimpleNamespace(is_local=False, write=lambda *_: events.append("PUT"), delete=lambda path: None)
    beat = Heartbeat(run_id="0", fraction=None, seconds=1, device=None, node=None)
    pack = [SimpleNamespace(outcome=None, points=[], heartbeat=beat.model_copy)] * 8
    monkeypatch.setattr(beating, "threading", SimpleNamespace(Event=Ending, Thread=threading.Thread))
    with beating.beating(SimpleNamespace(tasks=[beat], driver="d"), bucket, pack):
        pass
    assert events[1::2] == ["PUT"] * 3
    assert min(events[::2]) >= 5


@pytest.mark.parametrize("wrong", [600, -600])
def test_stamps_keep_their_order_when_a_clock_is_wrong_or_is_set(disk, monkeypatch, wrong):
    clock = SimpleNamespace(
        time=lambda: time.time() + wrong,
        time_ns=lambda: time.time_ns() + wrong * 10**9,
        monotonic=time.monotonic,
    )
    right = int(disk.stamp()[:16], 16)
    monkeypatch.setattr(files, "time", clock)
    for machine in (disk, Files(disk.root)):
        assert abs(int(machine.stamp()[:16], 16) - right) < 60e9


STAGES = """
def first(config, run):
    (run.dir / "model").write_text("5")
def second(config, run):
    return {"v": int((run.upstream / "model").read_text())}
"""


def test_a_listing_that_is_out_of_date_costs_no_result(lab, monkeypatch, caplog):
    """As on NFS: the worker's shows no result yet, and later the planner's shows none of a run's files."""
    lab.write("train.py", STAGES)
    lab.study(
        seeds=1, stages=[{"name": name, "workload": f"train.py:{name}"} for name in ("first", "second")]
    )
    listed = Files.list

    def out_of_date(self, folder, *rest, **options):
        return {} if folder.startswith(("results/", "runs")) else listed(self, folder, *rest, **options)

    monkeypatch.setattr(Files, "list", out_of_date)
    assert lab.run().computed == 2
    assert lab.run().computed == 0
    assert lab.values() == [5]
    assert "damaged" not in caplog.text
