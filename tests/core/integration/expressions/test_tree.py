from random import Random

import pytest

from core.errors import InputError
from core.integration.corpus import polynomials
from core.integration.expressions.tree import (
    from_prefix,
    read_tokens,
    same_structure,
    to_prefix,
    write_tokens,
)
from tests.trees import random_trees


def test_prefix_of_the_papers_figure():
    assert to_prefix(("+", "x", ("sin", ("*", 3, "x")))) == ["+", "x", "sin", "*", 3, "x"]


def test_prefix_round_trips():
    random = Random(0)
    for tree in random_trees(500, depth=6) + [polynomials.random_tree(random) for _ in range(500)]:
        assert from_prefix(read_tokens(write_tokens(to_prefix(tree)))) == tree


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "0 expressions"),
        ("+ x", "lacks an operand"),
        ("x 2", "2 expressions"),
        ("+ x y", "unknown token 'y'"),
        ("9" * 5000, "unknown token"),
        ("sin " * 200 + "x", "nested"),
    ],
)
def test_malformed_prefix_is_refused(line, cause):
    with pytest.raises(InputError, match=cause):
        from_prefix(read_tokens(line))


@pytest.mark.parametrize(
    ("other", "same"),
    [("* -7 ^ x 9", True), ("* 3 ^ x x", False), ("+ 3 ^ x 2", False), ("^ x 2", False)],
)
def test_structure_ignores_only_the_values_of_numbers(other, same):
    assert same_structure(read_tokens("* 3 ^ x 2"), read_tokens(other)) is same
