"""What users have stored must open in every later version. A new format gets a new folder."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from studies.cli.main import build_app
from studies.store.store import Store

FIXTURES = Path(__file__).parent / "fixtures"
CASES = [
    pytest.param(listing.parent, command, rows, id=f"{listing.parent.name}: {command}")
    for listing in sorted(FIXTURES.glob("format-*/answers.json"))
    for command, rows in json.loads(listing.read_text()).items()
]


def ablata(*words, status=0):
    result = CliRunner().invoke(build_app(), words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


@pytest.fixture
def in_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ABLATA_STORE", raising=False)
    return lambda folder: shutil.copytree(folder, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("compacted", [True, False])
@pytest.mark.parametrize(("folder", "command", "rows"), CASES)
def test_it_answers_as_when_it_was_written(folder, command, rows, compacted, in_copy):
    in_copy(folder)
    if not compacted:
        shutil.rmtree("results/compacted")
    found = json.loads(ablata(*command.split("|"), "--format", "json"))
    assert len(found) == len(rows) > 0
    for row, expected in zip(found, rows, strict=True):
        for key, value in expected.items():
            assert row[key] == (pytest.approx(value, rel=1e-3) if isinstance(value, float) else value), key


def test_a_stored_model_exports_to_what_it_did_and_its_store_gives_a_report(in_copy):
    in_copy(FIXTURES / "format-1")
    ablata("export", "integrator", "-o", "again")
    weights = "train/model.safetensors"
    assert Path("again", weights).read_bytes() == Path("integrator-model", weights).read_bytes()
    assert not list(Path("again").rglob("training-state*"))
    ablata("export", "integrator", "-o", "whole", "--training-state")
    assert Path("whole/train/training-state.safetensors").exists()
    ablata("report", "tuned", "-o", "report.html")
    assert "trial-" in Path("report.html").read_text()


@pytest.mark.parametrize("name", ["staged", "tuned", "integrator"])
def test_runs_of_the_first_release_are_not_computed_again_unannounced_and_can_be_kept(name, lab):
    shutil.copytree(FIXTURES / "format-1/results", lab.store)
    spec = Store(lab.store).manifest(name).spec
    lab.write("study.yaml", json.dumps(spec))
    for entry in [stage["workload"] for stage in spec.get("stages", [spec]) if ":" in stage["workload"]]:
        file, function = entry.split(":")
        with (lab.folder / file).open("a") as source:
            print(f"def {function}(config, run): raise ValueError", file=source)
    rows = f"SELECT arm, stage, run_id FROM runs WHERE study = '{name}' AND status <> 'failed' ORDER BY ALL"
    before = lab.sql(rows)
    assert "Ablata 0.1 didn't record what it read" in lab.ablata("plan", "study.yaml").out
    assert lab.run(accept_stale=True).computed == 0
    assert lab.sql(rows) == before
    assert {state for state, _ in lab.reasons()} <= {"stored", "pruned", "failed"}
    if name == "staged":
        lab.write(file, (lab.folder / file).read_text() + "EDITED = True")
        assert ("stale", f"{file} changed") in lab.reasons()
