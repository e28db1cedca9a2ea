import numpy as np
import pytest

from core.errors import InputError
from core.integration.corpus.splits import spell
from core.integration.expressions.derivative import differentiate
from core.integration.expressions.functions import from_tree, slope
from core.integration.expressions.normal import normal_form, to_tree
from core.integration.expressions.numeric import float_values
from core.integration.expressions.parser import parse
from core.integration.expressions.printer import to_text
from core.integration.expressions.tree import FUNCTIONS
from tests.trees import random_trees

X = np.array([-2.31, -0.63, -0.17, 0.37, 0.81, 1.43, 3.07])


def assert_equal_where_real(original, changed, domain=None):
    wanted = float_values(original, X)
    real = (abs(wanted) < 1e8) & np.isfinite(float_values(domain or original, X))
    assert float_values(changed, X)[real] == pytest.approx(wanted[real], rel=1e-6, abs=1e-6), to_text(
        original
    )


@pytest.mark.parametrize(
    ("text", "prefix"),
    [
        ("2x + 3x^2", "+ * 3 ^ x 2 * 2 x"),
        ("(x - 1)(x + 1)", "+ ^ x 2 -1"),
        ("5 - x", "+ * -1 x 5"),
        ("4x/2 + x^0", "+ * 2 x 1"),
        ("x^3/x", "^ x 2"),
        ("x/2", "* / 1 2 x"),
        ("x - x", "0"),
    ],
)
def test_polynomials_are_expanded_by_falling_degree(text, prefix):
    assert spell(normal_form(parse(text), "polynomial")) == prefix


@pytest.mark.parametrize(
    "spellings",
    [
        ["x*exp(2*x)", "e^(2x) x", "x (e^x)^2", "x/e^(-2x)", "e^x x e^x"],
        ["tan(x)", "sin x/cos x", "1/cot x", "sin x sec x"],
        ["sec(x)^2", "1/cos^2 x", "cos(-x)^-2"],
        ["1/sqrt(1 - x^2)", "(1 - x^2)^(-1/2)", "2/sqrt(4 - 4x^2)", "((1 - x)(1 + x))^-0.5"],
        ["1/(x*(x + 1))", "1/(x^2 + x)", "1/x/(1 + x)", "2/(2x + 2x^2)"],
        ["1/(x^2 + 2*x + 2)", "1/((x + 1)^2 + 1)"],
        ["(1 - x)^(3/2)", "(1 - x) sqrt(1 - x)", "-(x - 1) sqrt(1 - x)"],
        ["exp(x)/(exp(2*x) + 1)", "1/(e^x + e^-x)"],
        ["2*x + 2", "2(1 + x)", "x + 2 + x"],
        ["2^x", "exp(x ln 2)"],
        ["sqrt(6)*x", "x sqrt(2) sqrt(3)", "x sqrt(24)/2"],
    ],
)
def test_spellings_share_one_elementary_form(spellings):
    assert {to_text(normal_form(parse(text), "elementary")) for text in spellings} == {spellings[0]}


@pytest.mark.parametrize("text", ["sqrt(x^2)", "log(x^2)", "(x + 1)^20", "asin(sin(x))"])
def test_unsafe_or_lengthening_rules_are_not_applied(text):
    assert to_text(normal_form(parse(text), "elementary")) == text


def test_the_normal_form_keeps_values_and_is_stable():
    checked = 0
    for tree in random_trees(700):
        try:
            normal = normal_form(tree, "elementary")
        except InputError:
            continue
        assert_equal_where_real(tree, normal)
        assert normal_form(normal, "elementary") == normal, to_text(tree)
        checked += 1
    assert checked > 600


@pytest.mark.parametrize(
    ("text", "kind", "cause"),
    [
        ("sin x", "polynomial", "only polynomials"),
        ("(x + 1)^3000", "polynomial", "only polynomials"),
        ("1/(x - x)", "polynomial", "undefined"),
        ("1/(x - x)", "elementary", "undefined"),
        ("9^9^9^9", "polynomial", "too large"),
        ("9^9^9^9", "elementary", "too large"),
        ("".join(f"(x + {k}/{k + 7})^9" for k in range(60)), "polynomial", "only polynomials"),
        ("2^400*x", "polynomial", "too large"),
        ("sin(" + "(" * 60 + "x" + ")^(10^90)" * 60 + ")", "elementary", "too large"),
        ("2^(10^50/3)", "elementary", "too large"),
        ("(((x^999)^999)^999)^999 + (2x)^(10^30)", "elementary", "too large"),
    ],
)
def test_refusals(text, kind, cause):
    with pytest.raises(InputError, match=cause):
        normal_form(parse(text), kind)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_derivative_matches_a_difference_quotient(name):
    tree = (name, parse("x/2 + x^3"))
    quotient = (float_values(tree, X + 1e-6) - float_values(tree, X - 1e-6)) / 2e-6
    real = np.isfinite(quotient)
    assert real.any()
    for found in (differentiate(tree), to_tree(slope(from_tree(tree)))):
        assert float_values(found, X)[real] == pytest.approx(quotient[real], rel=1e-4, abs=1e-7)
