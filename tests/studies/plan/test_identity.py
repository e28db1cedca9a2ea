"""An equal run is computed once, and a changed one is never served an old result."""

import shutil

import pytest

from core.errors import InputError
from tests.lab import Lab

TRAIN = """
from lab_notes import note

def train(config, run):
    from helpers.scale import FACTOR
    note(config, run.seed)
    return {"loss": config["x"] * FACTOR + run.seed}
"""


@pytest.fixture
def finished(lab):
    lab.write("train.py", TRAIN)
    lab.write("helpers/scale.py", "FACTOR = 10")
    lab.write("data.csv", "1")
    lab.study(grid={"x": [1, 2]}, config={"y": 0}, inputs=["data.csv"])
    assert lab.run().computed == 4
    lab.calls()
    return lab


def test_only_new_runs_are_computed(finished):
    assert not finished.session().has_work
    finished.run("seeds=3", "grid.x=[2, 1, 5]")
    assert len(finished.calls()) == 5
    assert finished.sql("SELECT count(*), sum(loss) FROM study") == [(9, 249)]


def test_names_paths_and_resources_stay_out(finished, tmp_path_factory):
    moved = Lab(tmp_path_factory.mktemp("moved"))
    shutil.copytree(finished.folder, moved.folder, dirs_exist_ok=True)
    assert not moved.session("name=other", "resources.cpus=2", "description=new").has_work


def test_equal_arms_share_their_runs(finished):
    finished.run("variants={a: {}, b: {y: 0}}")
    assert not finished.calls()
    assert finished.sql("SELECT count(*), count(DISTINCT run_id) FROM runs") == [(8, 4)]


def test_an_edit_to_an_imported_module_reruns_and_is_named(finished):
    finished.write("helpers/scale.py", "FACTOR = 20")
    assert finished.reasons() == {("stale", "helpers/scale.py changed")}
    assert finished.sql("SELECT sum(loss) FROM study") == [(62,)], "readers go by the manifest"
    assert finished.run().computed == 4
    assert finished.sql("SELECT sum(loss) FROM study") == [(122,)]
    finished.write("helpers/scale.py", "FACTOR = 10")
    assert finished.run().computed == 0, "the earlier results were kept"


def test_other_changes_are_named(finished):
    finished.write("unrelated.py", "x = 1")
    assert finished.reasons() == {("stored", "")}
    assert finished.reasons("config.y=1") == {("stale", "y changed from 0 to 1")}
    assert finished.reasons("packages=[six]") == {("stale", "the packages changed")}
    finished.write("data.csv", "2")
    assert finished.reasons() == {("stale", "the data in data.csv changed")}


def test_folders_are_hashed_and_declared_versions_count(finished, monkeypatch):
    monkeypatch.chdir(finished.folder)
    finished.write("images/a/1.txt", "one")
    inputs = "inputs=[images, {uri: 's3://bucket/set', version: %d}]"
    finished.run(inputs % 1)
    assert finished.reasons(inputs % 2) == {("stale", "the version of s3://bucket/set changed")}
    finished.write("images/a/2.txt", "two")
    assert finished.reasons(inputs % 1) == {("stale", "the data in images changed")}


def test_stale_results_are_kept_only_when_asked_and_until_the_next_edit(finished):
    finished.write("helpers/scale.py", "FACTOR = 5 + 5")
    assert finished.run("seeds=3", accept_stale=True).computed == 2
    assert len(finished.session().plan.store.manifest("study").accepted_stale) == 4
    assert not finished.session("seeds=3").has_work
    assert finished.session("config.y=1", accept_stale=True).has_work
    finished.write("helpers/scale.py", "FACTOR = 11")
    assert finished.run("seeds=3").computed == 6


@pytest.mark.parametrize("place", ["plugins", "../library"])
def test_a_module_that_is_imported_by_name_counts_too(tmp_path, place):
    (tmp_path / "project").mkdir()
    lab = Lab(tmp_path / "project")
    name = f"late_{len(place)}"
    lab.write(f"{place}/{name}.py", "VALUE = 1")
    lab.write(
        "train.py",
        f"""
        import importlib, sys
        def train(config, run):
            sys.path.insert(0, "{place}")
            return {{"value": importlib.import_module("{name}").VALUE}}
        """,
    )
    lab.study()
    lab.run()
    assert not lab.session().has_work
    lab.write(f"{place}/{name}.py", "VALUE = 22")
    assert lab.reasons() == {("stale", f"{place}/{name}.py changed")}


def test_edits_while_a_study_runs_do_not_reach_it(finished):
    summary = finished.run(
        "seeds=[9]", before_each=lambda _: finished.write("helpers/scale.py", "FACTOR = 1000")
    )
    assert not summary.failed
    assert finished.sql("SELECT max(loss) FROM study") == [(29,)]
    assert finished.reasons("seeds=[9]") == {("stale", "helpers/scale.py changed")}


def test_declared_data_that_changes_after_planning_fails_the_run(finished):
    finished.write("train.py", "def train(config, run): return {'v': int(open('data.csv').read())}")
    summary = finished.run(before_each=lambda _: finished.write("data.csv", "2"))
    assert set(summary.failed.values()) == {"data.csv changed while the study was running; run it again"}
    assert finished.sql("SELECT count(*) FROM metrics") == [(0,)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("workload=trian.py:train", "there is no file"),
        ("workload=train.py:trian", "did you mean 'train'"),
        ("workload=sequence", "did you mean 'sequences'"),
        ("inputs=[absent.csv]", "can't read absent.csv"),
        ("seeds=50001", "100,002 runs"),
        ("seeds=10000000000000", "the limit is 100,000"),
    ],
)
def test_bad_input_is_refused_while_planning(finished, change, message):
    with pytest.raises(InputError, match=message):
        finished.session(change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("config.model.heads=5", "heads"),
        ("config.model.layer=2", "unknown key 'config.model.layer'; did you mean 'layers'"),
        ("grid.model.hedas=[2]", "did you mean 'heads'"),
        ("config.data.oeis=absent.gz", "can't read absent.gz"),
    ],
)
def test_bad_built_in_settings_are_refused_while_planning(lab, change, message):
    lab.write("study.yaml", "extends: quickstart")
    with pytest.raises(InputError, match=message):
        lab.session(change)


@pytest.mark.parametrize("words", [["{FULL}/tools/fit.py"], ["tools/{which}.py"], ["-m", "tools.fit"]])
@pytest.mark.parametrize("edited", ["tools/fit.py", "tools/helper.py"])
def test_a_commands_script_counts_however_it_is_named(lab, words, edited):
    lab.write("tools/fit.py", "import sys; sys.path.append('tools'); import helper; print({'v': 1})")
    lab.write("tools/helper.py", "")
    command = ["python", *(word.replace("{FULL}", str(lab.folder)) for word in words)]
    lab.study(workload=command, config={"which": "fit"}, seeds=1)
    assert not lab.run().failed
    assert not lab.session().has_work
    lab.write(edited, "EDITED = True")
    assert lab.session().has_work


def test_two_scripts_of_one_name_are_two_workloads(lab):
    for folder, value in (("a", 1), ("b", 2)):
        lab.write(f"{folder}/train.py", f"def train(config, run): return {{'v': {value}}}")
    for folder, value in (("a", 1), ("b", 2)):
        lab.study(workload=f"{folder}/train.py:train", seeds=1)
        lab.run()
        assert lab.sql("SELECT v FROM study") == [(value,)]


def test_a_name_that_differs_from_a_stored_one_only_in_case_is_refused(lab):
    lab.write("train.py", "def train(config, run): return {'v': 1}")
    lab.study()
    lab.run()
    with pytest.raises(InputError, match="can't tell from 'Study'"):
        lab.session("name=Study")
