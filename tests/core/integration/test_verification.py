import os
from pathlib import Path
from random import Random

import numpy as np
import pytest

from core.files import read_table
from core.integration.expressions.numeric import float_values
from core.integration.expressions.parser import parse
from core.integration.expressions.tree import from_prefix, to_prefix
from core.integration.verification import verify
from tests.trees import random_trees

TEXTBOOK = Path(__file__).parents[4] / "shared/data/integrals/textbook.tsv"
EVERY = int(os.environ.get("ABLATA_TEXTBOOK_EVERY", 40))


@pytest.mark.parametrize(
    ("integrand", "answer"),
    [
        ("3x^2 + 2x", "x^2 (x + 1) + 7"),
        ("x", "x^2/2"),
        ("0", "5"),
        ("0", "sin^2 x + cos^2 x"),
        ("sin x cos x", "-cos(2x)/4"),
        ("1/x", "ln x"),
        ("1/x", "ln|x|"),
        ("1/(1 - x^2)", "atanh x"),
        ("sec x", "ln(sec x + tan x)"),
        ("|x|", "x|x|/2"),
        ("sqrt(x - 1000)", "2(x - 1000)^(3/2)/3"),
        ("1/sqrt(1 - (1000x - 5000)^2)", "asin(1000x - 5000)/1000"),
        ("sqrt(x/(1 - x))", "asin(sqrt x) - sqrt(x) sqrt(1 - x)"),
        ("x/sqrt(-1 - x^2)", "-sqrt(-1 - x^2)"),
        ("sinh(x)/sqrt(-cosh x)", "-2 sqrt(-cosh x)"),
        ("x^x (1 + ln x)", "x^x"),
        ("cos x", "sin x + sin(pi)"),
        ("exp(x) sech(exp x)", "atan(sinh(exp x))"),
        ("(1 - x) exp(x)/(exp(x) + x)^2", "x/(exp(x) + x)"),
        ("(x + 1)^500", "(x + 1)^501/501"),
    ],
)
def test_right_answers_are_accepted(integrand, answer):
    assert verify(parse(integrand), parse(answer))


WRONG = {
    "plainly": [("3x^2", "x^3 + x"), ("sin x", "cos x"), ("x", "0"), ("3000x^11", "251x^12")],
    "by a tiny amount": [
        ("2x", "x^2 + x/10^90"),
        ("cos x", "sin x + x/10^90"),
        ("cos x", "sin x + x exp(-1000)"),
        ("cos x", "sin x + x exp(-10^6)"),
        ("cos x", "sin(x) tanh(200)"),
        ("cos x", "sin(x) cos(1/10^40)"),
        ("cos x", "sin x + x^1000/10^90"),
        ("cos x", "sin x + exp(-1000(x - 9)^2)"),
        ("pi", "3.14159265358979323846264338327950288419716939937510x"),
        ("exp(-900) cos x", "0"),
    ],
    "on part of the domain": [
        ("sqrt(x^2)", "x^2/2"),
        ("x", "x sqrt(x^2)/2"),
        ("1/sqrt(x^2 - 1)", "acosh x"),
        ("1/(x sqrt(x^2 - 1))", "asec x"),
        ("sqrt(1 + cos x)", "2 sqrt(2) sin(x/2)"),
        ("1", "asin(sin x)"),
        ("1", "100 asin(sin(x/100))"),
        ("1", "-sqrt((x - 10^12)^2)"),
        ("1", "-sqrt(x^2 - 2000x + 10^6)"),
        ("1/x", "-sqrt((ln(x) - 10)^2)"),
        ("2x - 10.0001", "|(x - 5)(x - 5.0001)|"),
        ("cos x", "sin x + (x - |x|)/10^40"),
        ("cos x", "sin x + (|exp(x) - 5| + exp(x) - 5)/10^40"),
        ("exp(x)", "-|exp(x) - 10^60|"),
    ],
    "as it is undefined": [
        ("2x", "x^2 + 1/0"),
        ("2x", "x^2 + 0/0"),
        ("2x", "x^2 + 0^0"),
        ("2x", "x^2 + 0 ln(0)"),
        ("2x", "x^2 + 1/(x - x)"),
        ("2x", "x^2 + tan(pi/2)"),
        ("2x", "x^2 + 1/sin(pi)"),
        ("2x", "x^2 + atanh(1)"),
        ("2x", "x^2 + ln(sin^2 x + cos^2 x - 1)"),
        ("2x", "x^2 + 0/(x + |x|)"),
        ("1/0", "x/0"),
    ],
    "or wild": [
        ("x", "9^9^9^9"),
        ("x", "x^9^9^9^9"),
        ("x", "(x + 1)^9^9"),
        ("x", "(1/9)^9^9^9"),
        ("x", "sin(9^9^9*x)"),
        ("x", "exp(" * 30 + "9x" + ")" * 30),
        ("x", "((((x + 9)^99)^99)^99)^99"),
        ("9^9^9^9", "9^9^9^9*x"),
    ],
}


@pytest.mark.parametrize(("integrand", "answer"), [pair for pairs in WRONG.values() for pair in pairs])
def test_wrong_answers_are_rejected(integrand, answer):
    assert not verify(parse(integrand), parse(answer))


def test_any_tree_gets_a_verdict():
    assert not any(verify(parse("exp(x^2)"), tree) for tree in random_trees(400, depth=5))


def changes(answer):
    """The answer with one number raised by 1, or one sign turned."""
    tokens = to_prefix(answer)
    for place, token in enumerate(tokens):
        others = [token + 1, -token] if isinstance(token, int) else {"+": "-", "-": "+"}.get(token, "")
        for other in others:
            yield [*tokens[:place], other, *tokens[place + 1 :]]


def matters(integrand, answer, changed):
    """Whether the slope changes where the integrand is real, judged without `verify` or its derivatives."""
    x = np.linspace(-4.03, 4.11, 60)
    real = np.isfinite(float_values(integrand, x))
    x = (x[real] if real.any() else x).astype(complex)
    with np.errstate(all="ignore"):
        before, after = (
            (float_values(tree, x + 1e-5) - float_values(tree, x - 1e-5)) / 2e-5 for tree in (answer, changed)
        )
        trusted = abs(before - float_values(integrand, x)) < 1e-6 * abs(before)
        return np.count_nonzero(trusted & (abs(after - before) > 1e-3 * abs(before) + 1e-5)) >= 2


@pytest.mark.skipif(not TEXTBOOK.exists(), reason="needs the table of textbook integrals")
def test_the_textbook_table():
    """ABLATA_TEXTBOOK_EVERY=1 checks every row, and -s shows the counts."""
    rows = read_table(TEXTBOOK, ("integrand", "antiderivative"))[::EVERY]
    random = Random(0)
    refused, fooled = [], []
    for row in rows:
        integrand, answer = parse(row.cells["integrand"]), parse(row.cells["antiderivative"])
        if not verify(integrand, answer):
            refused.append(row.line)
        options = list(changes(answer))
        random.shuffle(options)
        changed = (tree for tree in map(from_prefix, options) if matters(integrand, answer, tree))
        if verify(integrand, next(changed, ("+", answer, "x"))):
            fooled.append(row.line)
    print(f"{len(rows)} rows; refused lines {refused}; accepted after a change {fooled}")
    assert len(refused) <= 0.005 * len(rows)
    assert not fooled
