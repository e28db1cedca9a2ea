import pytest
import sympy

from core.integration.corpus.splits import Row, spell, write_splits
from core.integration.corpus.sympy_baseline import baseline_stage, is_right
from core.integration.expressions.parser import parse
from tests.fakes import FakeRun

x = sympy.Symbol("x")
ENDLESS = "9^9^9^9*x"


def test_a_stuck_item_is_a_miss_and_the_rest_are_scored(tmp_path):
    def rows(*texts):
        return [Row(text and spell(parse(text)), "", "") for text in texts]

    splits = {
        "train": rows(ENDLESS),
        "valid": rows("3x^2", "1"),
        "textbook": rows("x", ENDLESS, "", "cos x", "x"),
    }
    write_splits(tmp_path, splits)
    metrics = baseline_stage({"seconds": 1, "items": 4}, FakeRun(tmp_path / "run", inputs={"data": tmp_path}))
    assert metrics["valid/accuracy@1"] == 1
    assert [metrics[f"textbook/{name}"] for name in ("accuracy@1", "timeouts", "items")] == [0.5, 0.25, 4]
    assert metrics["textbook/seconds_per_item"] >= 0.25
    assert not any(name.startswith("train") for name in metrics)


@pytest.mark.parametrize(
    ("integrand", "answer", "right"),
    [
        ("2x", x**2, True),
        ("2x", x**3, False),
        ("x^x", sympy.Integral(x**x, x), False),
        ("exp(-x^2)", sympy.sqrt(sympy.pi) * sympy.erf(x) / 2, True),
        ("exp(-x^2)", sympy.erf(x), False),
        ("|x|", sympy.Piecewise((x**2 / 2, x > 0), (-(x**2) / 2, True)), True),
        ("1", sympy.atan(sympy.tan(x)) + sympy.pi * sympy.floor(x / sympy.pi), True),
        ("1/x", sympy.log(x) + sympy.I * sympy.pi, True),
    ],
)
def test_answers_outside_our_notation_get_their_due(integrand, answer, right):
    assert is_right(parse(integrand), answer) is right
