from contextlib import suppress
from random import Random

import pytest

from core.integration.corpus.elementary import FAMILIES
from core.integration.corpus.rules_baseline import by_rules
from core.integration.expressions.normal import to_tree
from core.integration.expressions.parser import parse
from core.integration.expressions.printer import to_text
from core.integration.expressions.terms import bare_terms, without_coefficients
from core.integration.solving import solve

DECOYS = ["x^7", "log(x + 11)", "exp(-x)", "x sin(5x)", "atan(x/3)", "1/(x - x)", "sqrt(x + 9)", "17"]


def solved(integrand, *guesses):
    answer = solve(parse(integrand), map(parse, guesses))
    return answer and to_text(answer)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("3x^2 - sin(2x)/2 + 5", ["x^2", "sin(2*x)", "1"]),
        ("2 sqrt(3) atan((2x + 1)/sqrt(3))/3", ["atan((2*x + 1)/sqrt(3))"]),
        ("-4/(3(x + 1)^2) + 2(x + 7x)", ["1/(x + 1)^2", "x"]),
        ("2^x/(5 log(2))", ["2^x/log(2)"]),
    ],
)
def test_only_outer_coefficients_go(text, terms):
    assert list(map(to_text, bare_terms(parse(text)))) == terms


@pytest.mark.parametrize(
    ("integrand", "guesses", "answer"),
    [
        ("x exp(x) + 3cos(2x)", ["x exp(x) + exp(x)", "7sin(2x)"], "3*sin(2*x)/2 + x*exp(x) - exp(x)"),
        ("1/(x^2 + 3)", ["atan(x/sqrt(3))"], "sqrt(3)*atan(sqrt(3)*x/3)/3"),
        ("x exp(2x)", ["(5x + 9) exp(2x)"], "x*exp(2*x)/2 - exp(2*x)/4"),
        ("2^x", ["2^x", "2^x/log(2)"], "2^x/log(2)"),
        ("1/sqrt(1 - 400x^2)", ["asin(20x)"], "asin(20*x)/20"),
        ("0.12345x + 2999x^11", ["x^12 + x^2"], "2999*x^12/12 + 2469*x^2/40000"),
    ],
)
def test_coefficients_are_found_among_decoys(integrand, guesses, answer):
    assert solved(integrand, *DECOYS, *guesses) == answer


@pytest.mark.parametrize(
    ("integrand", "guesses"),
    [
        ("x exp(x)", ["x exp(x)"]),
        ("exp(x)", [f"x^{n}" for n in range(1, 30)]),
        ("cos(x) + exp(-1000)", ["sin(x)"]),
        ("1/sqrt(x^2 - 1)", ["acosh(x)"]),
        ("x", []),
        ("0", ["x"]),
        ("exp(exp(exp(x + 9)))", ["x*9^9^9^9", "exp(exp(exp(x + 9)))"]),
    ],
)
def test_a_close_fit_is_no_answer(integrand, guesses):
    assert solved(integrand, *guesses) is None


def test_the_terms_of_nearly_any_answer_give_it_back():
    random, found = Random(0), []
    for name in [*FAMILIES] * 8:
        with suppress(ArithmeticError):
            integrand = to_tree(FAMILIES[name][1](random)[0])
            if answer := by_rules(integrand):
                found.append(
                    solve(integrand, [*map(parse, DECOYS), without_coefficients(answer)]) is not None
                )
    assert len(found) > 40 and sum(found) >= 0.95 * len(found)
