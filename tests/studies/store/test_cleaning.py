import json

import pytest
from typer.testing import CliRunner

from studies.cli.main import build_app
from studies.store import cleaning, presence
from studies.store.cache import cached_copy
from studies.store.store import Store

TRAIN = """
from lab_notes import note
def train(config, run):
    note(config, run.seed)
    (run.dir / "weights").write_text(str(config))
    return {"loss": config["x"]}
"""


@pytest.fixture
def narrowed(lab):
    """The study had x = 1, 2 and 3, and has 1 now. Another study has 2."""
    lab.write("train.py", TRAIN)
    lab.study(grid={"x": [1, 2, 3]})
    lab.run()
    lab.study(grid={"x": [1]})
    lab.run()
    lab.run("name=other", "grid.x=[2]")
    lab.calls()
    return lab


def clean(lab, *options, answer=""):
    result = CliRunner().invoke(build_app(), ["clean", *options, "--store", str(lab.store)], input=answer)
    assert result.exit_code == 0, result.output
    return result


def stored_settings(lab):
    return sorted({file.read_text() for file in lab.store.glob("runs/*/*/files/weights")})


@pytest.mark.parametrize(("options", "answer"), [((), ""), ((), "n\n"), (("--dry-run", "--yes"), "y\n")])
def test_it_shows_the_waste_and_removes_nothing_without_a_yes(narrowed, options, answer):
    shown = clean(narrowed, *options, answer=answer).stdout
    assert shown.splitlines()[1].split()[0] == "2"
    assert "runs of earlier versions of study" in shown
    assert len(stored_settings(narrowed)) == 3


def test_it_removes_only_what_no_study_uses(narrowed):
    assert "Remove these?" in clean(narrowed, answer="y\n").stderr
    assert stored_settings(narrowed) == ["{'x': 1}", "{'x': 2}"]
    assert narrowed.sql("SELECT study, sum(value) FROM metrics GROUP BY 1 ORDER BY 1") == [
        ("other", 4),
        ("study", 2),
    ]
    assert "Nothing to remove." in clean(narrowed).stdout
    narrowed.run("grid.x=[1, 2, 3]")
    assert narrowed.calls() == {json.dumps([{"x": 3}, seed]): 1 for seed in (0, 1)}


@pytest.mark.parametrize("searching", [False, True])
def test_it_spares_what_a_driver_has_claimed_since_the_question(narrowed, searching):
    store = Store(narrowed.store)
    agreed = cleaning.find_waste(store).keys()
    with presence.driving(store.disk, None if searching else narrowed.session("grid.x=[1, 2, 3]").plan.tasks):
        assert cleaning.remove(store, agreed) == {}
    assert len(stored_settings(narrowed)) == 3


def test_a_run_that_is_cleaned_away_between_planning_and_running_is_computed(narrowed):
    session = narrowed.session("grid.x=[1, 2, 3]")
    assert not session.has_work
    clean(narrowed, "--yes")
    with session._claims:
        session._claim()
        assert len(session.schedule.open) == 2


def test_a_node_downloads_a_run_once_unless_its_copy_is_damaged(narrowed, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    store = Store(narrowed.store)
    record = store.finished(narrowed.sql("SELECT run_id FROM runs WHERE study = 'other'")[0][0])
    copy = cached_copy(store.disk, record) / "weights"
    written = copy.stat().st_mtime_ns
    assert (cached_copy(store.disk, record) / "weights").stat().st_mtime_ns == written
    copy.write_text("{'x': 9}")
    assert (cached_copy(store.disk, record) / "weights").read_text() == "{'x': 2}"
