"""Each metric, against values worked out by hand or by other code."""

import dataclasses
import math

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

from core.sequences.batch import Question
from core.sequences.data.arrays import CLASSES
from core.sequences.evaluation import reported, score
from core.sequences.heads import Guess
from core.sequences.tasks.contrastive import top_rmse
from core.sequences.tasks.nspp import splice
from core.sequences.tasks.similarity import draw_candidates
from tests.sequence_models import batch_of


def metrics(task, solve, items):
    return {
        name.rpartition("/")[2]: found.value
        for name, found in reported("x", task, score(task, solve, items)).items()
    }


def labelled(labels):
    """Each sequence's terms are its row number."""
    items = batch_of(*([row] * 50 for row in range(len(labels))))
    return dataclasses.replace(items, labels=torch.tensor(labels, dtype=torch.int8))


def test_unmasking():
    lists = [[(-1) ** n * (n % 7) * 10**row for n in range(30 + 5 * row)] for row in range(5)]
    views = []

    def solve(view):
        views.append(view)
        return Guess.rounded(
            torch.zeros(5, 50, dtype=torch.bool), torch.full((5, 50), math.log10(3)), torch.full((5, 50), 0.4)
        )

    found = metrics("unmasking", solve, batch_of(*lists))
    hidden = [(lists[row][at], max(map(abs, lists[row]))) for row, at in views[0].hidden.nonzero().tolist()]
    terms, largest = np.array(hidden).T
    logs, norms, nonzero = np.log10(1 + abs(terms)), abs(terms) / largest, terms != 0
    assert 0.15 < len(terms) / sum(map(len, lists)) < 0.35 and not nonzero.all()
    assert found == pytest.approx(
        {
            "sign_accuracy": np.mean(terms >= 0),
            "exact": np.mean(terms == 2),
            "log_mae": abs(logs - math.log10(3)).mean(),
            "norm_mae": abs(norms - 0.4).mean(),
            "log_re": (abs(logs - math.log10(3))[nonzero] / logs[nonzero]).mean(),
            "norm_re": (abs(norms - 0.4)[nonzero] / norms[nonzero]).mean(),
        },
        rel=1e-5,
    )


def test_continuation():
    items = batch_of([9] * 50, [9] * 47 + [99, -9, 999])
    found = metrics("continuation", lambda view: Guess.of(torch.full_like(view.terms, 9)), items)
    assert found == pytest.approx({"log_mse": 4 / 2, "exact": 1 / 2, "log_mse_5": 5 / 10, "exact_5": 7 / 10})


def test_f1_is_scikit_learns():
    rng = np.random.default_rng(0)
    labels, chances = (rng.random((200, 10)) < 0.3).astype(int), rng.random((200, 10)).astype(np.float32)
    labels[:, 2], chances[:, 2] = 0, 0
    found = metrics("classification", lambda view: torch.from_numpy(chances), labelled(labels))
    predicted = chances > 0.55
    each = f1_score(labels, predicted, average=None, zero_division=0)
    assert [found[f"f1_{name}"] for name in CLASSES] == pytest.approx(each)
    assert found["macro_f1"] == pytest.approx(f1_score(labels, predicted, average="macro", zero_division=0))
    assert found["micro_f1"] == pytest.approx(f1_score(labels, predicted, average="micro"))
    assert found["grammar_macro_f1"] == pytest.approx(each[:7].mean())


def test_unknown_labels_are_skipped():
    rng = np.random.default_rng(1)
    labels, chances = rng.integers(-1, 2, (200, 10)), torch.from_numpy(rng.random((200, 10)))
    labels[:, 0] = -1
    found = metrics("classification", lambda view: chances, labelled(labels))
    known, predicted = labels >= 0, chances.numpy() > 0.55
    assert found["micro_f1"] == pytest.approx(f1_score(labels[known], predicted[known]))
    assert found["f1_prime"] == pytest.approx(f1_score(labels[known[:, 3], 3], predicted[known[:, 3], 3]))
    assert not {"f1_polynomial", "macro_f1", "grammar_macro_f1"} & set(found)


def test_complexity_counts_only_sequences_with_a_formula():
    items = batch_of([1] * 10, [2] * 10, [3] * 10)
    assert metrics("complexity", None, items) == {}
    items.complexity[:2] = torch.tensor([[10, 2, 3], [14, 5, 3]])
    found = metrics("complexity", lambda view: torch.tensor([[11.0, 2, 5]]).expand(len(view), 3), items)
    assert found == {"length_mse": 5, "depth_mse": 4.5, "leaves_mse": 4}


def test_next_part():
    items = batch_of(*([3**row] * 50 for row in range(30)), [1] * 20)
    assert metrics("nspp", lambda view: view.terms[:, 0] == view.terms[:, 49], items) == {
        "accuracy": 1,
        "matched_accuracy": 1,
    }
    items = batch_of(*([1000 + row] * 50 for row in range(1000)))
    by_jump = metrics("nspp", lambda view: (view.terms[:, 24] - view.terms[:, 25]).abs() < 5, items)
    assert by_jump["accuracy"] > 0.98 and by_jump["matched_accuracy"] == pytest.approx(0.5, abs=0.05)


def test_a_false_half_never_equals_the_true_one():
    torch.manual_seed(0)
    items = batch_of(*([row] * 25 + [row // 2] * 25 for row in range(400)))
    question = splice(items)
    assert torch.equal(question.terms[:, :25], items.terms[:, :25])
    assert torch.equal(question.target, (question.terms == items.terms).all(1))
    assert 0.15 < (~question.target).float().mean() < 0.35


def test_top_k_rmse_is_the_least_error_on_hidden_terms():
    question = Question.hiding(batch_of([7, 9, 99], [1, 1, 1]), torch.zeros(2, 50, dtype=torch.bool))
    question.hidden[0, 1:3] = True
    nearest = batch_of([0, 999, 9999], [7, 0, 0], [5, 99, 99], [0, 0, 0], [12345, -9, 99]).terms.expand(
        2, 5, 50
    )
    found = top_rmse(lambda view: nearest, question)
    assert [part.value for part in found.values()] == pytest.approx([2, math.sqrt(0.5), 0])
    assert found["top1_rmse"].items == 1


def test_similarity_at_chance_and_at_best():
    items = labelled(np.eye(10)[np.arange(4000) % 10])
    points = torch.rand(4000, 8, generator=torch.Generator().manual_seed(0))
    chance = [1 - math.comb(9 * k, k) / math.comb(10 * k, k) for k in (1, 3, 5)]
    assert list(metrics("similarity", lambda view: points, items).values()) == pytest.approx(
        chance, abs=0.025
    )
    assert list(metrics("similarity", lambda view: points * 0, items).values()) == pytest.approx(
        chance, abs=0.025
    )
    assert set(metrics("similarity", lambda view: items.labels.float(), items).values()) == {1}


def test_candidates_are_of_their_class_and_never_the_query():
    member = torch.tensor([[1, 0], [1, 1], [0, 1], [1, 0]], dtype=torch.bool)
    for row, drawn in enumerate(draw_candidates(member, 100)):
        assert (set(drawn[:100].tolist()), set(drawn[100:].tolist())) == ({0, 1, 3} - {row}, {1, 2} - {row})
