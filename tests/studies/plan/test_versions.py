"""No table mixes versions of a library, or precisions, unasked."""

import shutil

import pytest

from core.errors import InputError

STORED = {("stored", "")}


@pytest.fixture
def upgrade(lab, monkeypatch):
    """Installs a release of `kit`, which the study imports, or of another library."""
    site = lab.folder / "environment/site-packages"
    lab.environment["PYTHONPATH"] = str(site)
    site.mkdir(parents=True)
    monkeypatch.syspath_prepend(site)

    def install(version, name="kit"):
        for old in site.glob(f"{name}*"):
            shutil.rmtree(old)
        lab.write(f"{site}/{name}/__init__.py", f"V = {version}")
        lab.write(f"{site}/{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n")
        lab.write(f"{site}/{name}-{version}.dist-info/RECORD", f"{name}/__init__.py,,\n")

    install(1), install(1, "unused")
    lab.write("train.py", "import kit\ndef train(config, run): return {'v': kit.V}")
    lab.study()
    lab.run()
    return install


def test_a_finished_study_stays_finished_and_an_unused_library_never_counts(lab, upgrade):
    upgrade(2, "unused")
    assert lab.run("seeds=3").computed == 1
    upgrade(2)
    assert lab.run("seeds=3").computed == 0


def test_extending_a_study_after_an_upgrade_stops_and_can_compute_it_again(lab, upgrade):
    upgrade(2)
    with pytest.raises(InputError, match=r"mix kit 1 \(2 stored runs\) with 2.*--recompute.*--accept-stale"):
        lab.run("seeds=3")
    assert lab.values() == [1, 1]
    assert (
        "`run` would stop: the table would mix kit 1" in lab.ablata("plan", "study.yaml", "--set=seeds=3").out
    )
    assert lab.run("seeds=3", recompute=True).computed == 3
    assert lab.run("seeds=4").computed == 1
    assert lab.values() == [2] * 4


def test_a_mix_that_is_accepted_holds_until_the_next_upgrade_and_tables_say_so(lab, upgrade):
    upgrade(2)
    assert lab.run("seeds=3", accept_stale=True).computed == 1
    assert lab.run("seeds=4", "name=renamed").computed == 1
    assert lab.run("seeds=4").computed == 0
    assert "kit 1 and 2" in lab.ablata("table", "study").out
    upgrade(3)
    with pytest.raises(InputError, match="kit 1"):
        lab.run("seeds=5")


def test_stored_runs_of_two_versions_are_not_put_into_one_table(lab, upgrade):
    upgrade(2)
    lab.run("seeds=[2]", "name=later")
    with pytest.raises(InputError, match="mix kit"):
        lab.run("seeds=3")
    assert lab.run("seeds=3", recompute=True).computed == 2


def test_a_precision_that_only_the_run_can_know_stops_the_study_and_its_result_is_kept(lab):
    source = (
        "import os\ndef train(config, run): run.uses(precision=os.environ['ABLATA_CARD']); return {'v': 1}"
    )
    lab.write("train.py", source)
    lab.study()
    lab.environment["ABLATA_CARD"] = "float32"
    lab.run()
    lab.environment["ABLATA_CARD"] = "bf16"
    with pytest.raises(InputError, match=r"mix precision float32 \(2 stored runs\) with bf16"):
        lab.run("seeds=4", workers=1)
    assert lab.values() == [1, 1, None, None]
    assert lab.run("seeds=4", recompute=True).computed == 3
    assert lab.sql("SELECT DISTINCT versions->>'precision' FROM runs") == [("bf16",)]
