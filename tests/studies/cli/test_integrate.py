import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from core.errors import InputError
from studies.cli.main import build_app
from studies.models import Model, export
from tests.integrators import train


def without_model(*words):
    return CliRunner().invoke(build_app(), words, catch_exceptions=False)


@pytest.fixture(scope="module")
def ablata(tmp_path_factory):
    folder = tmp_path_factory.mktemp("integrator")
    export(Model("integration", {"train": train(folder)[0].dir}, {}), folder / "exported")
    return lambda *words: without_model(*words, "--model", str(folder / "exported"))


@pytest.mark.parametrize(("integrand", "answer"), [("3x^2 + 2x", "x^3 + x^2"), ("-17", "-17*x")])
def test_one_integrand_prints_its_answer_alone(ablata, integrand, answer):
    result = ablata("integrate", integrand)
    assert (result.exit_code, result.stdout) == (0, f"{answer}\n")
    assert result.stderr == "found by the network, and verified\n"


def test_each_row_names_the_first_method_that_answered(ablata):
    result = ablata(
        "integrate",
        "2x",
        "x/7",
        "sin(x)",
        "x^x (1 + log(x)) + 1/(x^3 + x^x - x^x)",
        "x^x",
        "--format",
        "json",
    )
    rows = json.loads(result.stdout)
    assert rows[:3] == [
        {"integrand": "2x", "antiderivative": "x^2", "verified": True, "method": "network"},
        {"integrand": "x/7", "antiderivative": "x^2/14", "verified": True, "method": "solved"},
        {"integrand": "sin(x)", "antiderivative": "-cos(x)", "verified": True, "method": "rules"},
    ]
    assert rows[4] == {"integrand": "x^x", "antiderivative": None, "verified": False, "method": None}
    assert result.exit_code == 1 and "found no antiderivative of x^x (tried the network," in result.stderr


def test_methods_can_be_chosen(ablata):
    assert ablata("integrate", "sin(x)", "--method", "network").exit_code == 1
    result = ablata("integrate", "2x", "--method", "sympy", "--method", "network")
    assert (result.stdout, result.stderr) == ("x^2\n", "found by SymPy, and verified\n")
    with pytest.raises(InputError, match="needs --model"):
        without_model("integrate", "2x", "--method", "network")


def test_it_needs_no_model_and_then_no_pytorch():
    code = (
        "import sys; from studies.cli.main import build_app\n"
        "build_app()(['integrate', 'x*exp(x) + 3*cos(2x)'], standalone_mode=False)\n"
        "print({'torch', 'sympy'} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed == "3*sin(2*x)/2 + x*exp(x) - exp(x)\nset()\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2y", "variable"),
        ("gamma(x)", "function"),
        ("x/0", "undefined"),
        ("__import__('os')", "can't integrate"),
    ],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        without_model("integrate", text)


def test_evaluate_scores_a_file(ablata, tmp_path):
    (tmp_path / "mine.tsv").write_text("source\tintegrand\na\t2x\nb\tx^2\n")
    result = ablata("evaluate", "--data", str(tmp_path / "mine.tsv"), "--format", "json")
    assert {"metric": "data/accuracy@3", "value": 0.5, "n": 2} in json.loads(result.stdout)
