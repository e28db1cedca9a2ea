import contextlib
import io
import json
import re
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboardX import SummaryWriter

from studies.board.events import folder_name
from studies.board.mirror import Mirror
from studies.store.manifest import Arm
from studies.store.records import Record, write_record
from studies.store.running import Heartbeat
from studies.store.store import planned_runs
from tests.boards import Board, beat, eventually
from tests.browser import chromium, console_errors
from tests.stores import write_study

DEEP = """const all = (root) => [...root.querySelectorAll('*')].flatMap(
    (node) => node.shadowRoot ? [node, ...all(node.shadowRoot)] : [node]);"""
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
    assert board.curve("plain/seed-1") == [[0, 9], [1, 8], [2, 7], [3, 6]]
    assert board.curve("%2E.%2Fx/mean") == [[0, 8.5], [1, 7.5], [2, 6.5], [3, 5.5]]


def test_it_listens_on_loopback_only(board):
    sockets = [socket for process in board.family for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} <= {"127.0.0.1", "::1"}


def test_hparams_have_one_schema_and_group_seeds(board):
    request = json.dumps(
        {"allowedStatuses": ["STATUS_SUCCESS"], "sliceSize": 10, "aggregationType": "AGGREGATION_AVG"}
    )
    board.curve("<script>/seed-0")
    groups = {
        g["name"]: g for g in board.get("plugin/hparams/session_groups", request=request)["sessionGroups"]
    }
    assert groups["../x"]["hparams"] == {"(status)": "done", "tasks": '["a", "b"]', "model.ff": "8"}
    assert groups["plain"]["hparams"]["tasks"] == "(unset)"
    assert [value["value"] for value in groups["plain"]["metricValues"]] == [1.5]


def test_samples_and_embeddings_are_served(board):
    run = "plain/seed-0"
    html = board.get("plugin/text/text", run=run, tag="samples")[0]["text"]
    assert "2*x*y" in html
    assert html.startswith("<pre>")  # Where no word is broken.
    assert not re.search("<(b|em|li)>", html)
    [embedding] = board.get("plugin/projector/info", run=run)["embeddings"]
    assert embedding["tensorShape"] == [2, 2]
    assert board.read("plugin/projector/metadata", run=run, name=embedding["tensorName"]).split() == [
        "prime",
        "periodic",
    ]


def test_scalars_and_hparams_draw_in_a_browser(board):
    board.curve("plain/mean")
    deep = (
        DEEP
        + """return all(document).filter((node) => node.matches(arguments[0]))
        .map((node) => node.getAttribute('d') || node.textContent.trim());"""
    )
    with chromium() as browser:
        browser.get(board.url + "#scalars")
        eventually(lambda: any("L" in path for path in browser.execute_script(deep, ".line-plot path")))
        browser.get(board.url + "#hparams")
        eventually(lambda: "<script>" in browser.execute_script(deep, "vaadin-grid-cell-content"))
        assert console_errors(browser) == []


def test_curves_appear_while_a_run_goes_on_and_follow_its_retry(board):
    run_id = board.store.study("s")[1]["run_id"][-1].as_py()
    heartbeat = Heartbeat(run_id=run_id, fraction=None, seconds=1, device="cpu", node="test")

    def shows(points):
        beat(board.store, heartbeat, [(step, "loss", value) for step, value in points])
        served = json.loads(board.read("plugin/scalars/scalars", run="<script>/seed-1 running", tag="loss"))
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
    run = EventAccumulator(str(tmp_path / "plain/seed-0"), purge_orphaned_data=False).Reload()
    assert [point.value for point in run.Scalars("loss")] == [8, 7, 6, 5]


def test_an_arm_that_has_changed_is_written_anew(tmp_path):
    store = write(tmp_path / "store")
    mirror = Mirror(store, None, tmp_path / "log")
    mirror.refresh()
    write_study(store.uri, "s", {"plain": {7: {"loss": 1.0}}})
    mirror.refresh()
    mirror.refresh()
    assert [path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("log/*/seed*")] == [
        "log/plain/seed-7"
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
    assert list((tmp_path / "logs/a").rglob("events.*"))


def sessions(board, *statuses):
    request = {"allowedStatuses": statuses, "sliceSize": 99, "aggregationType": "AGGREGATION_AVG"}
    groups = board.get("plugin/hparams/session_groups", request=json.dumps(request)).get("sessionGroups", [])
    return {group["name"]: group for group in groups}


def test_statuses_are_true_and_a_failed_arm_loses_its_mean(tmp_path):
    curves = {(arm, seed): [(0, "loss", 1.0), (1, "loss", 0.5)] for arm in "ab" for seed in (0, 1)}
    scores = {"a": {0: {"loss": 0.5}, 1: {"loss": 0.5}}, "b": {0: {"loss": 0.5}, 1: None}}
    store = write_study(tmp_path, "s", scores, curves)
    run_id = store.study("s")[1]["run_id"][-1].as_py()
    heartbeat = Heartbeat(run_id=run_id, fraction=None, seconds=1, device="cpu", node="test")
    with Board(store) as board:

        def is_running():
            beat(store, heartbeat, curves["b", 1])
            return {"b/mean", "b/seed-1 running"} <= set(json.loads(board.read("runs")))

        eventually(is_running)
        assert eventually(lambda: list(sessions(board, "STATUS_RUNNING"))) == ["b (running)"]
        store.disk.delete_folder("running")
        write_record(store.disk, Record(run_id=run_id, status="failed", error="crash"), curves["b", 1])
        eventually(lambda: {r for r in board.get("runs") if r[0] == "b"} == {"b/seed-0", "b/seed-1 failed"})
        assert eventually(lambda: list(sessions(board, "STATUS_FAILURE"))) == ["b (failed)"]
        assert list(sessions(board, "STATUS_SUCCESS")) == ["a", "b"]
        assert not sessions(board, "STATUS_UNKNOWN", "STATUS_RUNNING")


def test_with_several_studies_every_set_setting_shows_and_every_line_is_drawn(tmp_path):
    for name, key, other in (("one", "lr", {"depth": 2}), ("two", "depth", {"lr": 0.5, "only": 1})):
        arms = [Arm(name=f"{key}={n}", settings={key: n}, seeds=[0]) for n in (1, 2)]
        scores = {arm.name: {0: {f"own_{name}": at}} for at, arm in enumerate(arms)}
        store = write_study(tmp_path, name, scores, arms=arms)
        manifest, plan = store.study(name)
        store.save_study(manifest, [run._replace(config=json.dumps(other)) for run in planned_runs(plan)])
    with Board(store) as board, chromium() as browser:
        eventually(lambda: len(sessions(board, "STATUS_SUCCESS")) == 4)
        groups = sessions(board, "STATUS_SUCCESS")
        assert groups["one/lr=1"]["hparams"] == {"(status)": "done", "lr": 1, "depth": 2}
        assert groups["two/depth=1"]["hparams"] == {"(status)": "done", "lr": 0.5, "depth": 1}
        browser.get(board.url + "#hparams")
        tab = DEEP + "return all(document).find((node) => node.matches('[view-id=parallel-coords-view]'))"
        eventually(lambda: browser.execute_script(tab)).click()
        lines = (
            DEEP
            + """return all(document).filter((node) => node.matches('.foreground path'))
            .map((path) => path.getTotalLength())"""
        )
        eventually(lambda: len(lengths := browser.execute_script(lines)) == 4 and min(lengths) > 100)


def test_the_projector_never_shows_old_vectors_under_new_labels(tmp_path):
    def write_run(name, labels, vector):
        files = {("a", 0): {"embeddings.parquet": parquet(label=labels, vector=[vector] * 2)}}
        store = write_study(tmp_path, name, {"a": {0: {"loss": 1.0}}}, files=files)
        manifest, plan = store.study(name)
        store.disk.delete_folder(store.study_folder(name))
        store.save_study(manifest.model_copy(update={"name": "s"}), planned_runs(plan))
        return store

    def shown(board):
        [embedding] = json.loads(board.read("plugin/projector/info", run="a/seed-0"))["embeddings"]
        query = {"run": "a/seed-0", "name": embedding["tensorName"]}
        vectors = np.frombuffer(board.read_bytes("plugin/projector/tensor", **query), np.float32)
        return board.read("plugin/projector/metadata", **query).split()[0], vectors[0]

    with Board(write_run("first", ["old", "old"], [1.0, 1.0]), "s") as board:
        assert eventually(lambda: shown(board)) == ("old", 1)
        write_run("second", ["new", "new"], [2.0, 2.0])
        assert eventually(lambda: (now := shown(board))[0] == "new" and now) == ("new", 2)


def test_curves_have_their_clock_times_and_come_before_final_scores(tmp_path):
    store = write_study(tmp_path / "store", "s", {"a": {0: None}})
    run_id = store.study("s")[1]["run_id"][0].as_py()
    record = Record(run_id=run_id, status="done", metrics={"zeta": 1.0}, clock=[(0, 1000.0), (4, 1040.0)])
    write_record(store.disk, record, [(step, "zeta", 1.0) for step in (0, 1, 4)])
    Mirror(store, "s", tmp_path / "log").refresh()
    run = EventAccumulator(str(tmp_path / "log/a/seed-0")).Reload()
    assert [point.wall_time for point in run.Scalars("zeta")] == [1000, 1010, 1040]
    assert sorted(run.Tags()["scalars"]) == ["zeta", "~final/zeta"]


def test_a_scripts_own_images_histograms_and_text_are_there_and_its_scalars_only_once(tmp_path):
    with SummaryWriter(tmp_path / "own") as writer:
        writer.add_image("digit", np.ones((3, 4, 4)), 0)
        writer.add_histogram("weights", np.arange(9), 0)
        writer.add_text("sample", "hello", 0)
        writer.add_scalar("loss", 1.0, 0)
    files = {("a", 0): {path.name: path.read_bytes() for path in (tmp_path / "own").iterdir()}}
    store = write_study(
        tmp_path / "store", "s", {"a": {0: {"loss": 1.0}}}, {("a", 0): [(0, "loss", 1.0)]}, files
    )
    Mirror(store, "s", tmp_path / "log").refresh()
    run = EventAccumulator(str(tmp_path / "log/a/seed-0"), purge_orphaned_data=False).Reload()
    assert (run.Tags()["images"], run.Tags()["histograms"]) == (["digit"], ["weights"])
    assert "sample/text_summary" in run.Tags()["tensors"]
    assert len(run.Scalars("loss")) == 1


def test_past_the_limit_each_study_keeps_some_arms_and_a_warning_says_so(tmp_path, caplog):
    for name in ("one", "two"):
        store = write_study(tmp_path / "store", name, {arm: {0: {"loss": 1.0}} for arm in "abc"})
    Mirror(store, None, tmp_path / "log", most=2).refresh()
    assert sorted(path.parts[-3:-1] for path in tmp_path.glob("log/*/*/seed-0")) == [
        ("one", "a"),
        ("two", "a"),
    ]
    assert "2 of 6 arms" in caplog.text
