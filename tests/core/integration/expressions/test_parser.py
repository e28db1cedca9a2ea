from random import Random

import numpy as np
import pytest

from core.errors import InputError
from core.integration.expressions.numeric import float_values
from core.integration.expressions.parser import parse
from core.integration.expressions.printer import to_text
from tests.trees import random_trees


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("3x^2 + 2x", "3*x^2+2*x"),
        ("3x² − 2x¹⁰", "3*x^2-2*x^10"),
        ("x⁻¹", "x^(-1)"),
        ("x**2**3", "x^(2^3)"),
        ("-x^2", "-(x^2)"),
        ("2^-x", "2^(-x)"),
        ("1/2x", "(1/2)*x"),
        ("2(x+1)(x−1)", "2*(x+1)*(x-1)"),
        ("2·x × 3 ÷ 4", "2*x*3/4"),
        ("LN X", "log(x)"),
        ("xsinx", "x*sin(x)"),
        ("sin 2x cos x", "sin(2*x)*cos(x)"),
        ("sin x / x", "sin(x)/x"),
        ("sin x^2", "sin(x^2)"),
        ("sin(x)^2", "(sin(x))^2"),
        ("sin^2 x", "(sin(x))^2"),
        ("sin²(x)", "(sin(x))^2"),
        ("sin⁻¹ x", "asin(x)"),
        ("tan^-1(x)", "atan(x)"),
        ("arctan x + arsinh x", "atan(x)+asinh(x)"),
        ("xe^x", "x*e^x"),
        ("eˣ", "e^x"),
        ("e^{2x}", "e^(2*x)"),
        ("2E**x", "2*e^x"),
        ("2exp(x)", "2*exp(x)"),
        ("0.25x", "(1/4)*x"),
        (".5", "1/2"),
        ("1.5e3", "1500"),
        ("1e-3", "1/1000"),
        ("½x", "(1/2)*x"),
        ("√x + π", "sqrt(x)+pi"),
        ("ln|x|", "log(sqrt(x^2))"),
        ("log10(x)", "log(x)/log(10)"),
        ("log10 x", "log(x)/log(10)"),
        ("log₂x", "log(x)/log(2)"),
        ("xlog10(x)", "x*(log(x)/log(10))"),
        ("log2x", "log(2*x)"),
        ("x log2 + 1", "x*log(2) + 1"),
        ("∫ x² dx", "x^2"),
        ("\u00a0２𝑥\t", "2*x"),
    ],
)
def test_typed_forms(typed, plain):
    assert parse(typed) == parse(plain)


def test_precedence():
    assert parse("1 - 2*x^3/4 - x") == ("-", ("-", 1, ("/", ("*", 2, ("^", "x", 3)), 4)), "x")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "empty"),
        ("2y", "unknown variable 'y'"),
        ("ax + 1", "unknown variable 'a'"),
        ("t^2 dt", "unknown variable 't'"),
        ("erf(x)", "unknown function 'erf'"),
        ("gamma x", "unknown function 'gamma'"),
        ("f(x)", "unknown function 'f'"),
        ("∫f(x) dx", "unknown function 'f'"),
        ("log3(x)", "unknown function 'log3'"),
        ("log₃ x", "unknown function 'log3'"),
        ("(x + 1", "never closed"),
        ("x + 1)", r"unexpected '\)'"),
        ("x +", "ends too early"),
        ("x2", r"put \* or \^"),
        ("1,5x", "unexpected ','"),
        ("1.2.3", "unexpected"),
        ("x!", "unexpected '!'"),
        ("e^2x", "ambiguous"),
        ("(" * 2000 + "x" + ")" * 2000, "nested"),
        ("-" * 5000 + "x", "nested"),
        ("sin " * 2000 + "x", "nested"),
        ("sin^(" * 1000 + "x", "nested"),
        ("x+" * 4000 + "x", "nested"),
        ("x" * 20_000, "too long"),
        ("9" * 5000, "too long"),
        ("1e999999999", "too long"),
        ("__import__('os')", "unknown"),
    ],
)
def test_bad_text_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        parse(text)
    assert len(str(refusal.value)) < 120


def test_any_text_gives_a_tree_or_a_refusal():
    random = Random(0)
    pieces = [*"x2e.+-*/^()|[] ²⁻½√∫٣_\0", "sin", "ln", "dx", "**", "10"]
    read = 0
    for _ in range(3000):
        try:
            tree = parse("".join(random.choices(pieces, k=random.randint(1, 6))))
        except InputError:
            continue
        read += 1
        assert to_text(tree)
    assert read > 100


def test_printed_text_keeps_its_value():
    x = np.array([0.3 + 0.1j, 1.7 - 0.2j])
    for tree in random_trees(600):
        wanted = float_values(tree, x)
        if np.isfinite(wanted).all():
            assert float_values(parse(to_text(tree)), x) == pytest.approx(wanted, rel=1e-6), to_text(tree)


@pytest.mark.parametrize("text", ["-x^2 - 3*x + 1", "x - (x + 1)", "1/(2*x)", "(-2)^x", "x^(-1)", "x^3/3"])
def test_printing_adds_no_needless_brackets(text):
    assert to_text(parse(text)) == text
