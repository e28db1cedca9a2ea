import contextlib
import io
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from studies.board.events import folder_name
from studies.board.mirror import Mirror
from studies.store.manifest import Arm
from studies.store.running import Heartbeat, write_heartbeat
from tests.browser import chromium, console_errors
from tests.stores import write_study

ARMS = [
    Arm(name="plain", seeds=[0, 1]),
    Arm(name="../x", settings={"tasks": ["a", "b"], "model": {"ff": 8}}, seeds=[0, 1]),
    Arm(name="<script>", settings={"model.ff": 16}, seeds=[0, 1]),
]


def parquet(**columns):
    pq.write_table(pa.table(columns), sink := io.BytesIO())
    return sink.getvalue()


def write(path):
    scores = {arm.name: {seed: {"loss": 1.0 + seed} for seed in arm.seeds} for arm in ARMS}
    curves = {
        (arm, seed): [(step, "loss", 8.0 + seed - step) for step in range(4)]
        for arm in scores
        for seed in (0, 1)
    }
    scores["<script>"][1] = None
    files = {
        "samples.parquet": parquet(given=["2*x*y <b>"], answer=["- 1"]),
        "embeddings.parquet": parquet(label=["prime", "periodic"], vector=[[0.0, 1.0], [1.0, 0.5]]),
    }
    return write_study(path, "s", scores, curves, {("plain", 0): files}, arms=ARMS)


def eventually(ask, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if answer := ask():
                return answer
        time.sleep(0.3)
    pytest.fail("it never came")


class Board:
    def __init__(self, store):
        self.store = store
        command = [Path(sys.executable).with_name("ablata"), "board", "--port", "0", "--store", store.uri]
        self.process = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
        self.url = re.search(r"http\S+", self.process.stdout.readline())[0]
        self.family = [self.process, *self.process.children(recursive=True)]

    def read(self, path, **query):
        with build_opener(ProxyHandler({})).open(f"{self.url}data/{path}?{urlencode(query)}") as reply:
            return reply.read().decode()

    def get(self, path, **query):
        return eventually(lambda: json.loads(self.read(path, **query)))

    def curve(self, run):
        return [point[1:] for point in self.get("plugin/scalars/scalars", run=run, tag="loss")]


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    board = Board(write(tmp_path_factory.mktemp("store")))
    folder = Path(board.get("environment")["data_location"])
    yield board
    board.process.terminate()
    board.process.wait(60)
    assert not [process for process in board.family if process.is_running()]
    assert not folder.exists()


def test_curves_are_served_under_readable_names(board):
    assert board.curve("s/plain/seed-1/train") == [[0, 9], [1, 8], [2, 7], [3, 6]]
    assert board.curve("s/%2E.%2Fx/mean/train") == [[0, 8.5], [1, 7.5], [2, 6.5], [3, 5.5]]


def test_it_listens_on_loopback_only(board):
    sockets = [socket for process in board.family for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} <= {"127.0.0.1", "::1"}


def test_hparams_have_one_schema_and_group_seeds(board):
    request = json.dumps(
        {"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 10, "aggregationType": "AGGREGATION_AVG"}
    )
    board.curve("s/<script>/seed-0/train")
    groups = {
        g["name"]: g for g in board.get("plugin/hparams/session_groups", request=request)["sessionGroups"]
    }
    assert groups["s/../x"]["hparams"] == {"(arm)": "../x", "tasks": '["a", "b"]', "model.ff": 8}
    assert groups["s/plain"]["hparams"] == {"(arm)": "plain", "tasks": "(unset)"}
    assert [value["value"] for value in groups["s/plain"]["metricValues"]] == [1.5]


def test_samples_and_embeddings_are_served(board):
    run = "s/plain/seed-0/train"
    html = board.get("plugin/text/text", run=run, tag="samples")[0]["text"].replace("&#42;", "*")
    assert "2*x*y" in html
    assert not re.search("<(b|em|li)>", html)
    assert board.get("plugin/projector/info", run=run)["embeddings"][0]["tensorShape"] == [2, 2]
    assert board.read("plugin/projector/metadata", run=run, name="embeddings").split() == [
        "prime",
        "periodic",
    ]


def test_scalars_and_hparams_draw_in_a_browser(board):
    board.curve("s/plain/mean/train")
    deep = """const all = (root) => [...root.querySelectorAll('*')].flatMap(
        (node) => node.shadowRoot ? [node, ...all(node.shadowRoot)] : [node]);
        return all(document).filter((node) => node.matches(arguments[0]))
        .map((node) => node.getAttribute('d') || node.textContent.trim());"""
    with chromium() as browser:
        browser.get(board.url + "#scalars")
        eventually(lambda: any("L" in path for path in browser.execute_script(deep, ".line-plot path")))
        browser.get(board.url + "#hparams")
        eventually(lambda: "s/<script>" in browser.execute_script(deep, "vaadin-grid-cell-content"))
        assert console_errors(browser) == []


def test_curves_appear_while_a_run_goes_on_and_follow_its_retry(board):
    run_id = board.store.study("s")[1]["run_id"][-1].as_py()
    beat = Heartbeat(run_id=run_id, fraction=None, seconds=1, device="cpu", node="test")

    def shows(points):
        write_heartbeat(board.store.disk, "driver", beat, [(step, "loss", value) for step, value in points])
        served = json.loads(board.read("plugin/scalars/scalars", run="s/<script>/seed-1/train", tag="loss"))
        return [point[1:] for point in served] == points

    for points in ([[0, 5]], [[0, 5], [1, 4], [2, 3]], [[0, 5], [1, 2]]):
        eventually(lambda points=points: shows(points))


def test_a_killed_board_leaves_no_process(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    board = Board(write(tmp_path / "store"))
    board.process.kill()
    board.process.wait()

    def alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    eventually(lambda: not any(map(alive, board.family)))


def test_a_refresh_repeats_no_point(tmp_path):
    mirror = Mirror(write(tmp_path / "store"), "s", tmp_path)
    mirror.refresh()
    mirror.refresh()
    run = EventAccumulator(str(tmp_path / "s/plain/seed-0/train"), purge_orphaned_data=False).Reload()
    assert [point.value for point in run.Scalars("loss")] == [8, 7, 6, 5]


def test_an_arm_that_has_changed_is_written_anew(tmp_path):
    store = write(tmp_path / "store")
    mirror = Mirror(store, None, tmp_path / "log")
    mirror.refresh()
    write_study(store.uri, "s", {"plain": {7: {"loss": 1.0}}})
    mirror.refresh()
    mirror.refresh()
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("log/s/*/*")] == [
        "log/s/plain/seed-7"
    ]


@settings(max_examples=100, derandomize=True)
@given(st.sets(st.text("./\\%2EF\0é", min_size=1, max_size=5) | st.text("é/", min_size=150, max_size=160)))
def test_each_name_is_one_folder_of_its_own(names):
    folders = set(map(folder_name, names))
    assert len(folders - {"", ".", ".."}) == len(names)
    assert all(len(folder.encode()) < 256 and not {"/", "\0"} & set(folder) for folder in folders)


def test_files_that_cannot_be_shown_are_left_out(tmp_path, caplog):
    pq.write_table(pa.table({"label": ["a", "b"], "vector": [[1.0], [1.0, 2.0]]}), tmp_path / "ragged")
    files = {"embeddings.parquet": (tmp_path / "ragged").read_bytes(), "samples.parquet": b"text"}
    store = write_study(tmp_path / "store", "s", {"a": {0: {"loss": 1.0}}}, files={("a", 0): files})
    Mirror(store, "s", tmp_path / "logs").refresh()
    assert caplog.text.count("is left out") == 2
    assert list((tmp_path / "logs/s/a").rglob("events.*"))
