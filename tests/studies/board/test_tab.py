import json
from urllib.error import HTTPError

import pytest

from benchmarks.loopback import s3
from benchmarks.loopback.bed import serving_s3
from benchmarks.loopback.hosts import Host
from studies.board.progress import Overview, as_shown
from studies.store.manifest import Arm
from studies.store.records import Record, write_record
from studies.store.running import Heartbeat
from studies.store.store import Store
from tests import papers
from tests.boards import Board, beat, eventually, open_tab, text_of
from tests.browser import chromium, console_errors, hidden_sideways, set_width
from tests.stores import write_study

NAME = "<img src=x onerror=alert(1)>"
TRACEBACK = 'ValueError: <b>no</b>\nTraceback (most recent call last):\n  File "train.py", line 7'


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    """One that doesn't exist yet."""
    if request.param == "folder":
        yield Store(tmp_path / "store")
        return
    if not s3.is_installed():
        pytest.skip("needs SeaweedFS's `weed`")
    with serving_s3(Host(tmp_path)) as server:
        yield Store(server.uri("store"))


def test_a_board_that_starts_first_follows_a_study_to_its_failure_with_no_reload(store, tmp_path):
    with Board(store, "s") as board, chromium() as browser:
        open_tab(browser, board.url)
        eventually(lambda: "Waiting for 's'" in text_of(browser, "#message"))
        assert not Store(store.uri).exists
        browser.execute_script("window.kept = true")

        arms = [Arm(name=name, settings={"lr": 0.25}, seeds=[0, 1]) for name in ("base", NAME)]
        scores = {"base": {0: {"loss": 1.0}, 1: {"loss": 1.1}}, NAME: {0: {"loss": 2.0}, 1: None}}
        run_id = write_study(store.uri, "s", scores, arms=arms).study("s")[1]["run_id"][-1].as_py()
        known = {"run_id": run_id, "seconds": 30, "command": ["python", "train.py", "a b"]}
        heartbeat = Heartbeat(fraction=0.25, device="cpu", node="test", output="step 1\n", **known)

        def shows(selector, text):
            beat(store, heartbeat, [(1, "loss", 3.0)])
            return text in text_of(browser, selector)

        eventually(lambda: shows("#progress", "About 90.0 s left"))
        browser.execute_script("document.querySelector('#runs .running').click()")
        eventually(lambda: shows("#run", "step 1") and shows("#results", "provisional"))
        assert all(text in text_of(browser, "#run") for text in (NAME, "python train.py 'a b'", "0.25"))

        (output := tmp_path / "output").write_text("step 1\nstep 2\n")
        write_record(store.disk, Record(status="failed", error=TRACEBACK, **known), output=output)
        store.disk.delete_folder("running")
        eventually(
            lambda: TRACEBACK in text_of(browser, "#failures") and TRACEBACK in text_of(browser, "#run")
        )
        assert "step 2" in text_of(browser, "#run")
        assert text_of(browser, "#runs .failed.chosen") == "1"
        eventually(
            lambda: "(1 failed)" in (text := text_of(browser, "#results")) and "provisional" not in text
        )
        assert browser.execute_script("return window.kept && !document.querySelector('img, pre b')")
        assert console_errors(browser) == []


def test_the_tab_shows_each_study_whole_at_any_width_and_only_reads(tmp_path):
    papers.write_search(tmp_path)
    store = papers.write_ablation(tmp_path)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    with Board(store) as board, chromium() as browser:
        open_tab(browser, board.url)
        eventually(lambda: "test_acc" in text_of(browser, "#curves"))
        assert "worse" in text_of(browser, "#differences")
        for width in (1280, 390):
            set_width(browser, width)
            eventually(lambda width=width: browser.execute_script("return innerWidth") <= width)
            assert hidden_sideways(browser) == []
        browser.find_element("css selector", "option[value=search]").click()
        eventually(lambda: text_of(browser, "#search-1").count("pruned at") == 16)
        assert "16 pruned" in text_of(browser, "#progress")
        assert hidden_sideways(browser) == []
        loaded = browser.execute_script("return performance.getEntriesByType('resource').map((r) => r.name)")
        assert all(address.startswith(board.url) for address in loaded)
        assert console_errors(browser) == []
        assert json.loads(board.read("plugin/study/studies"))["studies"] == ["ablation", "search"]
        with pytest.raises(HTTPError):
            board.read("plugin/study/part", study="other", name="progress")
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_a_study_that_was_stopped_promises_no_end(tmp_path):
    store = write_study(tmp_path, "s", {"a": {0: {"loss": 1.0}, 1: None}})
    assert "Nothing is running" in Overview(store, "s").html


def test_output_reads_as_a_terminal_left_it():
    assert as_shown("10%\r\x1b[32m100%\x1b[0m\r\ndone\n") == "100%\ndone\n"
