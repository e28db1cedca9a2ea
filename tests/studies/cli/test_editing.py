from pathlib import Path

import pytest

from core.errors import InputError
from studies.results import Results
from studies.store import presence
from tests.commands import ablata
from tests.stores import write_study

KEY = "sk-Zq81mPw0aL5xT7vB2nR4"


def test_a_renamed_study_keeps_its_results_and_is_not_computed_again(lab):
    lab.write("train.py", "def train(config, run):\n    return {'v': run.seed}")
    lab.study()
    lab.run()
    assert "study.yaml" in ablata(lab.store, "rename", "study", "new name").stderr
    assert Results(lab.store).studies() == ["new name"]
    assert lab.values(study="new name") == [0, 1]
    assert "Nothing to remove" in ablata(lab.store, "clean").stdout
    assert lab.run("name=new name").computed == 0


@pytest.mark.parametrize(("new", "message"), [("b", "already"), ("runs", "SQL view"), ("", "name")])
def test_a_name_that_is_taken_or_unusable_is_refused(tmp_path, new, message):
    for name in "ab":
        store = write_study(tmp_path, name, {"arm": {0: {"v": 1.0}}})
    with pytest.raises(InputError, match=message):
        ablata(store, "rename", "a", new)
    assert store.studies() == ["a", "b"]


def test_a_removed_studys_results_stay_until_clean(tmp_path):
    store = write_study(tmp_path, "s", {"a": {0: {"v": 1.0}}}, files={("a", 0): {"model.pt": b"weights"}})
    [run] = Results(store).sql("SELECT run_id, folder FROM runs").to_pylist()
    model = Path(run["folder"], "files/model.pt")
    with presence.driving(store.disk, [run["run_id"]]), pytest.raises(InputError, match="running"):
        ablata(store, "remove", "s")
    ablata(store, "remove", "s")
    assert (store.studies(), model.read_bytes()) == ([], b"weights")
    ablata(store, "clean", "--yes")
    assert not model.exists()


@pytest.mark.parametrize("name", ["学習率と重み減衰の比較実験" * 3, "😀" * 80])
def test_a_long_name_in_any_script_can_be_stored(tmp_path, name):
    for own in (name, name[:-1]):
        store = write_study(tmp_path, own, {"a": {0: {"v": float(len(own))}}})
    assert store.studies() == [name[:-1], name]
    assert Results(store).table(name)["mean"].to_pylist() == [len(name)]
    ablata(store, "board", "-o", tmp_path / "log")


def test_a_run_gets_a_secret_and_the_store_and_the_report_do_not(lab):
    lab.write(
        "train.py",
        """
        def train(config, run):
            print(config)
            assert run.seed == 0, config
            return {"v": len(config["api_key"]) + len(config["hub"]["token"])}
        """,
    )
    variants = {"a": {"hub.token": KEY + "a"}, "b": {"hub.token": KEY + "bb"}}
    lab.study(config={"api_key": KEY}, variants=variants)
    lab.run()
    assert lab.values()[::2] == [2 * len(KEY) + 1, 2 * len(KEY) + 2]
    ablata(lab.store, "report", "study", "-o", lab.store / "report.html")
    assert "(hidden)" in (lab.store / "report.html").read_text()
    manifest, plan = Results(lab.store).store.study("study")
    assert KEY not in manifest.model_dump_json() + str(plan.to_pylist()) + str(lab.sql("FROM runs"))
    assert not [path for path in lab.store.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_a_secret_that_an_earlier_release_stored_stays_out_of_the_report(tmp_path):
    store = write_study(tmp_path, "s", {"a": {0: {"v": 1.0}}}, spec={"config": {"api_key": KEY}})
    ablata(store, "report", "s", "-o", tmp_path / "report.html")
    assert KEY not in (tmp_path / "report.html").read_text()
