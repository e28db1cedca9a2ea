import numpy as np
import pytest
import torch

from core.sequences.data.arrays import Sequences, load_splits
from core.sequences.evaluation import evaluate, lookup_pool
from core.sequences.heads import Guess
from tests.sequence_models import data_folder


def nines(task, training):
    return lambda view: Guess.of(torch.full_like(view.terms, 9))


@pytest.mark.parametrize("items", [10, 1000])
def test_joint_mixes_the_test_splits_by_their_whole_sizes(items):
    splits = {
        "test": Sequences.from_lists([[9] * 50] * 90),
        "oeis_test": Sequences.from_lists([[99] * 50] * 10),
    }
    found = evaluate(splits, items, ["continuation"], nines)
    assert [found[f"{split}/continuation/exact"] for split in ("test", "oeis", "joint")] == [1, 0, 0.9]


def test_continuation_is_scored_on_fifty_term_sequences():
    found = evaluate({"test": Sequences.from_lists([[9] * 50, [1] * 49])}, 10, ["continuation"], nines)
    assert found["test/continuation/exact"] == 1 and not any(name.startswith("joint") for name in found)


def test_every_solver_is_asked_the_same_whatever_the_random_state():
    asked = []

    def solver(task, training):
        return lambda view: asked.append(view.hidden) or Guess.of(view.terms)

    for seed in 1, 2:
        torch.manual_seed(seed)
        evaluate({"test": load_splits(data_folder())["test"]}, 30, ["unmasking"], solver)
    assert torch.equal(*asked)


def test_the_pool_is_whole_training_sequences():
    splits = load_splits(data_folder())
    train = splits["train"]
    np.testing.assert_array_equal(lookup_pool(splits, 25), train.terms[train.lengths == 50][:25])
