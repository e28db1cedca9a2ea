import pytest

from core.integration.corpus.calculus.integrator import THOROUGH, integrate
from core.integration.corpus.rules_baseline import by_rules
from core.integration.expressions.functions import from_tree
from core.integration.expressions.normal import to_tree
from core.integration.expressions.parser import parse
from core.integration.verification import verify

EXERCISES = {
    "powers": ["x^3 - 2/x", "(2x + 1)^5", "x(x + 1)^9", "(sqrt x + 1)^2/x^5", "x^e", "2^x exp x"],
    "fractions": ["1/(x^3 + 1)", "(x^2 + 1)/(x^3 - x)", "x^3/(x^2 + 2x + 5)^2", "(x - 1)/(x^4 + 1)"],
    "quadratic radicals": [
        f"x^{m} ({q})^({p}/2)"
        for m in (-3, -1, 0, 2)
        for p in (-3, 1)
        for q in ("3 - x^2", "x^2 + x + 1", "x^2 - 2x")
    ],
    "other radicals": [
        "sqrt(x + 1)/x",
        "sqrt((1 - x)/(1 + x))",
        "1/(sqrt(x + 1) + sqrt x)",
        "sqrt(x^3 + x^2)",
        "1/((x^2 + 2) sqrt(x^2 + 1))",
    ],
    "powers of waves": [
        f"sin{h}(x)^{m} cos{h}(x)^{n}" for h in ("", "h") for m in (-3, 0, 2, 3) for n in (-2, -1, 2)
    ],
    "other waves": [
        "sin 2x cos 5x",
        "1/(2 + cos x)",
        "sin(2x)/(1 + cos^2 x)",
        "sqrt(1 - cos x)",
        "exp(x) cosh^2 x",
    ],
    "parts": [
        "x^2 cos 2x",
        "x exp(x) sin 3x",
        "x ln^2 x",
        "asin^2 x",
        "x atan x",
        "sin(ln x)",
        "exp(sqrt x)",
    ],
}


@pytest.mark.parametrize("technique", EXERCISES)
def test_the_rules_answer_each_technique(technique):
    for text in EXERCISES[technique]:
        assert verify(parse(text), to_tree(integrate(from_tree(parse(text))))), text


@pytest.mark.parametrize("text", ["exp(x^2)", "sin(x)/x", "sqrt(x^3 + 1)"])
def test_the_search_ends_where_there_is_no_elementary_answer(text):
    with pytest.raises(ArithmeticError):
        integrate(from_tree(parse(text)))


@pytest.mark.parametrize(
    "text",
    [
        "(1 - 2x)^3 (2 + 3x)^6/(3 + 5x)^2",
        "1/(x^2 (1 - x^8))",
        "1/(x^3 + 2)",
        "(x^2 + 5)/(3x^4 + x^2 + 2)",
        "1/(x^4 - x^2 - 1)",
        "x^2/(x^4 + 2x^2 + 3)^3",
        "(x + sqrt(x^2 + 1))^(1/3)",
        "1/(1 + sqrt(1 - 2x - x^2))",
    ],
)
def test_further_rules_reach_what_the_corpus_leaves_out(text):
    with pytest.raises(ArithmeticError):
        integrate(from_tree(parse(text)))
    assert verify(parse(text), to_tree(integrate(from_tree(parse(text)), THOROUGH)))


@pytest.mark.parametrize(
    ("text", "answer"),
    [("x exp(x)/(x + 1)^2", "exp(x)/(x + 1)"), ("(2x^2 + 1) exp(x^2)", "x exp(x^2)"), ("exp(x^2)", None)],
)
def test_terms_are_guessed_where_no_rule_applies(text, answer):
    assert by_rules(parse(text)) == (answer and parse(answer))
