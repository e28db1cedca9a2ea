import math

import pytest
import sympy
import torch

from core.sequences.encoder import Encoded
from core.sequences.exact import LOSS_WEIGHT, OFFSET_WAYS, Belief, ExactHead, ways
from core.sequences.ratios import ratio_ways
from tests.sequence_models import batch_of, view_of

FIBONACCI = [1, 1]
while len(FIBONACCI) < 50:
    FIBONACCI.append(sum(FIBONACCI[-2:]))


def offered(terms, place, pointers=True, ratios=False):
    view = view_of([None if at == place else term for at, term in enumerate(terms)])
    values, usable = ways(view, torch.tensor([[place]]), pointers, ratios)
    return values[usable].tolist()


@pytest.mark.parametrize(
    "terms",
    [
        FIBONACCI,
        [2**n for n in range(50)],
        [1009 * n**5 - 7 for n in range(50)],
        [(10**14, -30000, 77777)[n % 3] for n in range(50)],
        [n * n * (1000, 35000)[n % 2] for n in range(50)],
    ],
)
def test_rules_write_large_terms_exactly(terms):
    assert terms[49] in offered(terms, 49)
    assert terms[49] not in offered(terms, 49, pointers=False)


@pytest.mark.parametrize(
    "terms",
    [
        [(-7) ** n for n in range(18)],
        [math.factorial(n) for n in range(18)],
        [math.comb(2 * n, n) // (n + 1) for n in range(28)],
        [math.comb(3 * n, n) for n in range(19)],
        [n * 5**n - 3**n + n for n in range(20)],
        [int(sympy.subfactorial(n)) for n in range(18)],
    ],
)
def test_ratios_write_fast_growing_terms_exactly(terms):
    last = len(terms) - 1
    plain, more = (offered(terms, last, ratios=ratios) for ratios in (False, True))
    assert terms[last] not in plain and set(more[len(plain) :]) == {terms[last]}


def test_a_ratio_needs_visible_terms_that_confirm_it():
    view = view_of(
        [3, 9, 27, None], [9, 27, None], [3, None, 9, 27, None], [5, 9, 27, None], [3, 9, 27, None, None]
    )
    values, usable = ratio_ways(view, torch.tensor([[3], [2], [4], [3], [4]]))
    assert [row[applies].tolist() for row, applies in zip(values, usable, strict=True)] == [
        [81] * 3,
        [],
        [],
        [],
        [],
    ]


def test_a_ratio_that_gives_no_whole_number_is_not_offered():
    assert not ratio_ways(view_of([4, 6, 9, None]), torch.tensor([[3]]))[1].any()


def test_the_first_term_is_written_from_those_after_it():
    assert 10**12 in offered([10**12 + 5000 * n * n + 999 * n for n in range(50)], 0)


def test_no_way_uses_a_hidden_place_or_padding():
    # A way that read one of those as 0 would not move when all the terms do.
    base = [None, 5, None, 9, 14, None, None, 30, 31, 37, 50, 52, 58, 59, None, 70, 71, None]
    views = [view_of([term and term + shift for term in base]) for shift in (0, 10**9)]
    (low, usable), (high, _) = (ways(view, torch.tensor([[0, 2, 5, 6, 14, 17]])) for view in views)
    moved = (high - low)[..., OFFSET_WAYS:].unflatten(-1, (-1, 50))
    for rule, applies in zip(
        moved.unbind(2), usable[..., OFFSET_WAYS:].unflatten(-1, (-1, 50)).unbind(2), strict=True
    ):
        assert len(rule[applies].unique()) == 1


def test_a_belief_adds_up_the_ways_to_a_value():
    belief = Belief(torch.tensor([[9, 99, 9, -999, 0]]), torch.tensor([[0.2, 0.35, 0.2, 0.2, 0.05]]))
    value, chance = belief.mode()
    assert (value.item(), chance.item()) == (9, pytest.approx(0.4))
    assert belief.median_log().item() == pytest.approx(2)
    assert belief.mean_log().item() == pytest.approx(0.4 + 0.7 + 0.6)


def test_where_no_way_is_believed_the_regression_answers():
    value, chance = Belief(torch.tensor([[1, 2, 5040]]), torch.tensor([[0.1, 0.1, 0.8]])).mode()
    assert value.item() == 5040 and chance.isnan().item()


@pytest.mark.parametrize("last", [36, 10**9])
def test_the_loss_is_the_surprise_at_the_true_value(last):
    torch.manual_seed(0)
    terms = [[1, 4, 9, 16, 25, last], [3, 1, 4, 1, 5, 9, 2]]
    view = view_of([1, 4, None, 16, 25, None], [None, 1, 4, 1, 5, 9, 2])
    states = torch.randn(2, 50, 8)
    head, encoded = ExactHead(8, 4, pointers=True), Encoded(view, states, states)
    belief = head.belief(encoded, torch.full((2, 50), 10**9))
    chances = (belief.chances * (belief.values == torch.tensor([[9], [last], [3]]))).sum(1)
    expected = -sum(map(math.log, chances.tolist())) / 3
    assert head.loss(encoded, batch_of(*terms).terms).item() == pytest.approx(
        LOSS_WEIGHT * expected, rel=1e-4
    )
