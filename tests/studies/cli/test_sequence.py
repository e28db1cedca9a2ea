import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from core.errors import InputError
from core.sequences import predict
from studies.cli.main import build_app
from studies.models import Model, export
from tests.sequence_models import model_folders


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    def ask(terms, *options, stages=None):
        folder = tmp_path_factory.mktemp("export")
        export(
            Model("sequences", {name: model_folders()[name] for name in stages or model_folders()}, {}),
            folder,
        )
        arguments = ["sequence", terms, "--model", str(folder), "--format", "json", *options]
        return json.loads(CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stdout)

    return ask


def values(rows, source):
    return {
        row["name"]: int(row["value"])
        for row in rows
        if row["source"] == source and row["kind"] in ("gap", "next")
    }


def test_gaps_next_terms_classes_and_complexity(ask):
    rows = ask("1, 4, 9, ?, 25")
    assert list(values(rows, "network")) == ["4", "6", "7", "8"] and not values(rows, "recurrence")
    assert [row["kind"] for row in rows] == ["gap"] + ["next"] * 3 + ["class"] * 9 + ["complexity"] * 3


def test_a_recurrence_is_shown_beside_the_network(ask):
    rows = ask("1, 1, 2, 3, 5, 8, ?, 21", "--next", "2")
    assert values(rows, "recurrence") == {"7": 13, "9": 34, "10": 55}
    assert list(values(rows, "network")) == ["7", "9", "10"]
    assert [row["value"] for row in rows if row["kind"] == "rule"] == ["a(n) = a(n-1) + a(n-2)"]


def test_a_sequence_may_start_with_a_minus_sign_and_be_longer_than_the_model(ask):
    rows = ask(", ".join("?" if n in (30, 90) else str(-n) for n in range(1, 121)), "--next", "1")
    assert values(rows, "recurrence") == {"30": -30, "90": -90, "121": -121}
    assert list(values(rows, "network")) == ["30", "90", "121"]


def test_a_model_answers_with_the_tasks_that_it_has(ask):
    assert list(values(ask("2 3 5 7 ? 13", stages=["pretrain"]), "network")) == ["5", "7", "8", "9"]
    assert {row["kind"] for row in ask("2 3 6 7 ? 13", stages=["finetune-complexity"])} == {"complexity"}
    with pytest.raises(InputError, match="its tasks are nspp"):
        ask("2 3 5 7", stages=["finetune-nspp"])


@pytest.mark.parametrize(("terms", "cause"), [("1 2 3", "at 15 digits"), ("1 ? 3 4", "trained on unmasking")])
def test_terms_left_open_come_with_their_cause(tmp_path, monkeypatch, terms, cause):
    monkeypatch.setattr(predict, "TERM_LIMIT", 0)
    export(Model("sequences", {"only": model_folders()["finetune-continuation"]}, {}), tmp_path)
    assert cause in CliRunner().invoke(build_app(), ["sequence", terms, "--model", str(tmp_path)]).stderr


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("1, ?, ?", "at least 3"),
        ("1, 2.5, 3", "whole number"),
        ("", "no terms"),
        ("1," * 1001, "at most 1,000"),
    ],
)
def test_bad_terms_are_refused(ask, terms, message):
    with pytest.raises(InputError, match=message):
        ask(terms, stages=["pretrain"])


def test_it_needs_no_model_and_then_no_pytorch(tmp_path):
    (tmp_path / "stripped").write_text("A000142 ,1,1,2,6,24,120,720,5040,\n")
    words = ["sequence", "1 1 2 6 24 120 720", "--oeis", str(tmp_path / "stripped"), "--next", "1"]
    code = (
        "import sys; from studies.cli.main import build_app\n"
        f"build_app()({[*words, '--format', 'json']}, standalone_mode=False)\n"
        "sys.exit('torch' in sys.modules)"
    )
    rows = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert [(row["kind"], row["value"], row["source"]) for row in rows] == [
        ("next", "5040", "recurrence"),
        ("next", "5040", "A000142"),
        ("rule", "a(n) = n*a(n-1)", "recurrence"),
        ("match", "5040", "oeis"),
    ]


def test_without_a_model_or_a_rule_it_says_what_to_try():
    result = CliRunner().invoke(build_app(), ["sequence", "3 1 4 1 5"])
    assert (result.exit_code, result.stdout) == (1, "") and "--oeis or --model" in result.stderr
