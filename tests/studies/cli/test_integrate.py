import json

import pytest
from typer.testing import CliRunner

from studies.cli.main import build_app
from studies.models import Model, export
from tests.integrators import train


@pytest.fixture(scope="module")
def ablata(tmp_path_factory):
    folder = tmp_path_factory.mktemp("integrator")
    export(Model("integration", {"train": train(folder)[0].dir}, {}), folder / "exported")
    return lambda *words: CliRunner().invoke(build_app(), [*words, "--model", str(folder / "exported")])


@pytest.mark.parametrize(("integrand", "answer"), [("3x^2 + 2x", "x^3 + x^2"), ("-17", "-17*x")])
def test_one_integrand_prints_its_answer_alone(ablata, integrand, answer):
    result = ablata("integrate", integrand)
    assert (result.exit_code, result.stdout, result.stderr) == (0, f"{answer}\n", "")


def test_without_a_verified_answer_it_says_so_and_exits_with_1(ablata):
    result = ablata("integrate", "x^2")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "found no antiderivative of x^2" in result.stderr


def test_json_has_a_row_for_each_integrand(ablata):
    result = ablata("integrate", "2x", "x^2", "--format", "json")
    assert result.exit_code == 1
    assert json.loads(result.stdout) == [
        {"integrand": "2x", "antiderivative": "x^2", "verified": True},
        {"integrand": "x^2", "antiderivative": None, "verified": False},
    ]


def test_evaluate_scores_a_file(ablata, tmp_path):
    (tmp_path / "mine.tsv").write_text("source\tintegrand\na\t2x\nb\tx^2\n")
    result = ablata("evaluate", "--data", str(tmp_path / "mine.tsv"), "--format", "json")
    assert {"metric": "data/accuracy@3", "value": 0.5, "n": 2} in json.loads(result.stdout)
