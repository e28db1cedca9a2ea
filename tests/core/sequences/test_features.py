import math

import numpy as np
import pytest
import torch

from core.sequences.arithmetic import differences, interpolated_logs
from core.sequences.batch import Question
from core.sequences.features import GROUPS, PaperFeatures
from core.sequences.tasks.unmasking import true_norms
from tests.sequence_models import batch_of, view_of


def test_the_papers_worked_example():
    rows = PaperFeatures().unscaled(view_of([302, -604, 1208, None]))[0]
    paper = [
        [0, 0, 0.25, 2.48, 2, 0, 3, 0, 0],
        [1, 1, 0.50, 2.78, 4, 0, 6, 0, 0],
        [2, 0, 1.00, 3.08, 8, 0, 2, 1, 0],
        [0, 0, 0.00, 0.00, 0, 0, 0, 0, 1],
    ]
    assert rows.shape == (50, 20)
    np.testing.assert_allclose(rows[:4, [*range(8), 19]], paper, atol=0.005)
    assert not rows[:4, 8:19].any() and not rows[4:].any()


def test_fifteen_digits_are_exact_under_bf16():
    view = view_of([-987_654_321_098_765, 999_999_999_999_999])
    with torch.autocast("cpu", torch.bfloat16):
        rows = PaperFeatures().unscaled(view)[0]
    assert "".join(str(int(digit)) for digit in rows[0, 4:19].flip(0)) == "987654321098765"
    assert rows[1, 4:19].tolist() == [9] * 15
    assert rows[0, 3].item() == pytest.approx(math.log10(987_654_321_098_766), abs=1e-5)


def test_inputs_are_normed_by_the_visible_terms_and_targets_by_all():
    question = Question.hiding(batch_of([1, 2, -8]), torch.arange(50)[None] == 2)
    assert PaperFeatures().unscaled(question.view)[0, :3, 2].tolist() == [0.5, 1, 0]
    assert true_norms(question)[0, :3].tolist() == [0.125, 0.25, 1]


@pytest.mark.parametrize("group", [PaperFeatures, *GROUPS.values()])
def test_features_are_finite_and_as_many_as_declared(group):
    features = group()
    rows = features(view_of([0] * 50, [None] * 5, [10**15 - 1, 1 - 10**15, None, 7] * 12))
    assert rows.shape == (3, 50, features.size) and rows.dtype == torch.float32
    assert rows.abs().max() < 20


def test_residues_of_a_large_negative_term():
    term = -(10**15) + 7
    residues = GROUPS["residues"]()
    angles = [math.tau * (term % modulus) / modulus for modulus in residues.moduli.tolist()]
    expected = [*map(math.sin, angles), *map(math.cos, angles)]
    np.testing.assert_allclose(2 * residues(view_of([term]))[0, 0], expected, atol=1e-5)


def test_repeats_mark_the_period():
    lags = GROUPS["repeats"]()(view_of([5, 1, 7] * 16))[0, 40, :24].flip(0)
    assert ((lags > 0).nonzero()[:, 0] + 1).tolist() == list(range(3, 25, 3))


def test_differences_are_known_only_between_visible_terms():
    values, known = differences(view_of([1, 4, 9, None, 25, 36, 49]), 2)
    assert values[0, 1][known[0, 1]].tolist() == [3, 5, 11, 13]
    assert values[0, 2][known[0, 2]].tolist() == [2, 2]


def test_interpolation_is_numpys():
    rng = np.random.default_rng(0)
    for _ in range(30):
        terms = rng.integers(-(10**9), 10**9, rng.integers(2, 51))
        seen = np.union1d(np.flatnonzero(rng.random(len(terms)) < 0.5), rng.integers(len(terms)))
        view = view_of([int(term) if place in seen else None for place, term in enumerate(terms)])
        expected = np.interp(range(len(terms)), seen, np.log10(1 + np.abs(terms[seen])))
        np.testing.assert_allclose(interpolated_logs(view)[0, : len(terms)], expected, atol=1e-5)
