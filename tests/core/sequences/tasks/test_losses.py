"""Each loss, with the head's outputs given, against values worked out by hand."""

import math

import pytest
import torch

from core.sequences.batch import Question
from core.sequences.settings import TASK_NAMES, ModelSettings
from core.sequences.tasks.contrastive import contrastive_loss, distances, with_whole_copies
from core.sequences.tasks.table import TASKS
from tests.sequence_models import batch_of

LN2 = math.log(2)


def loss(name, outputs, question, **model):
    task = TASKS[name](ModelSettings(head_cap=2, **model), finetuning=False)
    task.head.forward = lambda encoded: outputs
    return task.loss(None, question).item()


def hiding(lists, places):
    hidden = torch.zeros(len(lists), 50, dtype=torch.bool)
    hidden[:, places] = True
    return Question.hiding(batch_of(*lists), hidden)


def test_the_table_and_the_settings_name_the_same_tasks():
    assert tuple(TASKS) == TASK_NAMES


@pytest.mark.parametrize(
    ("distance", "similarity", "margin", "expected"),
    [(3, 1, 10, 9), (3, 0, 10, 49), (12, 0, 10, 0), (3, 0.75, 10, 19), (0.5, 0.9, 1, 0.25), (2, 0.5, 1, 2)],
)
def test_appendix_c3(distance, similarity, margin, expected):
    assert contrastive_loss(torch.tensor(distance), torch.tensor(similarity), margin).item() == pytest.approx(
        expected
    )


def test_equal_embeddings_have_a_finite_gradient():
    points = torch.ones(2, 3, requires_grad=True)
    distances(points, points).sum().backward()
    assert points.grad.isfinite().all()


def test_unmasking_sums_sign_log_and_norm_over_hidden_terms():
    outputs = torch.zeros(1, 50), torch.full((1, 50), 0.5), torch.ones(1, 50)
    found = loss("unmasking", outputs, hiding([[5, -99, 990, 0]], [1, 3]))
    assert found == pytest.approx(LN2 + (1 + 1) / 2 + (0.4 + 0.5) / 2)


def test_continuation_squares_the_log_error():
    outputs = torch.zeros(1, 50), None, torch.ones(1, 50)
    assert loss("continuation", outputs, hiding([[5, 6, 999]], [2])) == pytest.approx(LN2 + 4)


def test_classification_skips_unknown_labels():
    question = Question.about(batch_of([1]), torch.tensor([[1, 0, -1]]))
    found = loss("classification", torch.tensor([[math.log(3), 0, 50]]), question)
    assert found == pytest.approx((math.log(4 / 3) + LN2) / 2)


def test_complexity_sums_three_squared_errors():
    question = Question.about(batch_of([1], [2]), torch.tensor([[26, 4, 3.5], [math.nan] * 3]))
    assert loss("complexity", torch.zeros(2, 3), question) == pytest.approx(4 + 1 + 9)


def test_contrastive_unmasking_weighs_by_the_share_kept():
    question = with_whole_copies(hiding([[1, 2, 3, 4], [5, 6, 7, 8]], [2]))
    points = torch.tensor([[0.0], [9], [3], [8]])
    own = (0.25 * 49 + 0.75 * 9) + (0.25 * 81 + 0.75 * 1)
    assert loss("contrastive_unmasking", points, question) == pytest.approx(own / 2 + (4 + 16) / 2)


def test_a_graded_distance_aims_at_the_error_on_the_hidden_terms():
    question = with_whole_copies(hiding([[1, 2, 9, 4], [5, 6, 9999, 8]], [2]))
    for far, expected in (3, 0), (7, LN2**2):
        points = torch.tensor([[0.0], [far], [0], [far]])
        found = loss("contrastive_unmasking", points, question, lookup="graded")
        assert found == pytest.approx(expected, abs=1e-3)


def test_a_query_weighs_the_places_of_a_per_term_embedding():
    task = TASKS["contrastive_unmasking"](ModelSettings(lookup="per_term"), finetuning=False)
    query, whole = torch.zeros(1, 100), torch.zeros(2, 100)
    query[0, 50:52] = torch.tensor([0.75, 0.25])
    whole[0, 1:3], whole[1, :2] = 4, 3
    torch.testing.assert_close(task.distances(query, whole), torch.tensor([[2.0, 3]]))


def test_contrastive_continuation_weighs_by_the_common_start():
    question = hiding([[1] * 50, [1] * 10 + [2] + [1] * 39], list(range(45, 50)))
    found = TASKS["contrastive_continuation"].similarity(question)
    torch.testing.assert_close(found, torch.tensor([[0.9, 0.2], [0.2, 0.9]]))


def test_similarity_draws_shared_classes_together():
    question = Question.about(batch_of([1], [2], [3], [4]), torch.tensor([[1, 0], [1, 1], [0, 1], [1, -1]]))
    points = torch.tensor([[0.0], [2], [0.5], [7]])
    assert loss("similarity", points, question) == pytest.approx((0.5 * 4 + 0.25 + 0.5 * 2.25) / 3)
