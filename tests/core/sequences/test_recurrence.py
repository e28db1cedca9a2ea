import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from core.sequences.recurrence import Recurrence, fill_gaps, find_recurrence


@pytest.mark.parametrize(
    ("terms", "rule", "following"),
    [
        ([1, 1, 2, 3, 5, 8], "a(n) = a(n-1) + a(n-2)", [13, 21]),
        ([n * n for n in range(8)], "a(n) = 3*a(n-1) - 3*a(n-2) + a(n-3)", [64, 81]),
        ([1, -2, 4, -8], "a(n) = -2*a(n-1)", [16, -32]),
        ([7, 1, 1, 1, 1, 1], "a(n) = a(n-1) for n >= 2", [1, 1]),
        ([0, 0, 0], "a(n) = 0", [0, 0]),
        ([1, 10**7, 10**14, 10**21], "a(n) = 10000000*a(n-1)", [10**28, 10**35]),
    ],
)
def test_known_recurrences(terms, rule, following):
    found = find_recurrence(terms)
    assert (str(found), found.extend(terms, 2)) == (rule, following)


@pytest.mark.parametrize(
    "terms", [[], [5], [1, 1, 2, 3, 5], list(sympy.primerange(230)), [64, 32, 16, 8, 4, 2], [1] * 300 + [2]]
)
def test_nothing_is_claimed_without_an_exact_fit_and_spare_terms(terms):
    assert find_recurrence(terms) is None


SMALL = st.integers(-4, 4)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(SMALL, SMALL), min_size=1, max_size=6))
def test_the_order_is_the_rank_of_the_hankel_matrix(pairs):
    coefficients, terms = map(list, zip(*pairs, strict=True))
    terms += Recurrence(tuple(coefficients)).extend(terms, 20)
    found = find_recurrence(terms[:14])
    assert found.order == sympy.Matrix(7, 7, lambda i, j: terms[i + j]).rank()
    assert found.extend(terms[:14], len(terms) - 14) == terms[14:]


def test_fewer_spare_terms_can_be_asked_for():
    assert fill_gaps([1, 1, 2, 3, 5, None]) is None
    assert fill_gaps([1, 1, 2, 3, 5, None], spare=1)[1][-1] == 8


@pytest.mark.parametrize(
    ("terms", "whole"),
    [
        ([1, 2, 4, None, 16, None], [1, 2, 4, 8, 16, 32]),
        ([1, None, 2, 3, 5, 8, 13], [1, 1, 2, 3, 5, 8, 13]),
        ([None, 0, 0, 0], [0, 0, 0, 0]),
        ([1, 2, 4, 8, None, 31], None),
        ([None, 1, 2, 4, 8, 16], None),
        ([1, 4, 9, None, 25], None),
        ([None, None], None),
    ],
)
def test_gaps_are_filled_only_if_every_known_term_agrees(terms, whole):
    filled = fill_gaps(terms)
    assert (filled and filled[1]) == whole
