import math

import numpy as np
import pytest

from core.sequences import baselines
from core.sequences.data.arrays import SPLITS, Sequences, array_paths
from tests.fakes import FakeRun


@pytest.fixture
def scored(tmp_path):
    def score(baseline, train, test=None):
        for split in SPLITS:
            part = train if split == "train" or test is None else test
            for path, array in zip(array_paths(tmp_path, split), vars(part).values(), strict=True):
                np.save(path, array)
        metrics = baseline({"items": 1000, "pool": 100}, FakeRun(tmp_path / "run", inputs={"data": tmp_path}))
        return {name.removeprefix("test/"): value for name, value in metrics.items()}

    return score


def test_constants_come_from_the_training_split(scored):
    train, test = Sequences.from_lists([[9] * 50] * 3 + [[999] * 50]), Sequences.from_lists([[-99] * 50] * 2)
    train.complexity[:3], test.complexity[:] = [[1, 1, 1], [2, 2, 2], [6, 6, 6]], [5, 3, 0]
    found = scored(baselines.constant, train, test)
    assert (found["unmasking/log_mae"], found["unmasking/sign_accuracy"]) == (1, 0)
    assert [found[f"complexity/{name}_mse"] for name in ("length", "depth", "leaves")] == [4, 0, 9]
    assert (found["classification/f1_increasing"], found["classification/f1_bounded"]) == (1, 0)


def test_interpolation_is_exact_on_constants(scored):
    found = scored(baselines.interpolation, Sequences.from_lists([[7] * 50, [12345] * 20]))
    assert found["unmasking/exact"] == 1 and found["unmasking/norm_mae"] == pytest.approx(0, abs=1e-5)


def test_the_length_gives_a_finite_sequence_away(scored):
    items = Sequences.from_lists([[1] * 20] * 3 + [[1] * 50] * 9)
    items.labels[:, 6] = items.lengths < 50
    assert scored(baselines.length_only, items)["classification/f1_finite"] == 1


def test_the_jump_threshold_is_fitted(scored):
    items = Sequences.from_lists([[5**row] * 25 + [2 * 5**row] * 25 for row in range(2, 20)])
    assert scored(baselines.jump_threshold, items)["nspp/accuracy"] == 1


def test_continuations(scored):
    primes = [n for n in range(2, 230) if all(n % d for d in range(2, n))]
    items = Sequences.from_lists([[n**3 for n in range(50)], [4] * 50, [2**n for n in range(50)], primes])
    assert scored(baselines.repeat_last, items)["continuation/exact"] == 0.25
    found = scored(baselines.linear_recurrence, items)
    assert found["continuation/exact"] == found["continuation/exact_5"] == 0.75
    assert 0.5 <= scored(baselines.equal_votes, items)["continuation/exact"] <= 0.75


def test_short_sequences_are_continued_at_their_own_ends(scored, tmp_path):
    short = Sequences.from_lists([[3**n for n in range(30)], [math.factorial(n) for n in range(17)]])
    for split in SPLITS:
        for path, array in zip(
            array_paths(tmp_path, f"oeis_short_{split}"), vars(short).values(), strict=True
        ):
            np.save(path, array)
    long = Sequences.from_lists([range(50)])
    for baseline, share in (
        (baselines.repeat_last, 0),
        (baselines.linear_recurrence, 0.5),
        (baselines.polynomial_recurrence, 1),
    ):
        found = scored(baseline, long)
        assert (
            found["oeis_short/continuation/exact"] == found["valid_oeis_short/continuation/exact_5"] == share
        )


def test_nearest_guess_looks_only_at_hidden_terms(scored):
    train = Sequences.from_lists([[9] * 49 + [99999], *([10**row - 1] * 49 + [9] for row in range(2, 8))])
    found = scored(baselines.nearest_guess, train, Sequences.from_lists([[9] * 50] * 2))
    assert found["contrastive_continuation/top1_rmse"] == 0


def test_nearest_logs_looks_only_at_visible_terms(scored):
    train = Sequences.from_lists([[9] * 49 + [99999], *([10**row - 1] * 49 + [9] for row in range(2, 8))])
    found = scored(baselines.nearest_logs, train, Sequences.from_lists([[9] * 50] * 2))
    assert (found["contrastive_continuation/top1_rmse"], found["contrastive_continuation/top3_rmse"]) == (
        4,
        0,
    )
