import numpy as np
import pytest
from scipy import stats

from benchmarks import calibration
from benchmarks.seed_noise import ADAPTIVE, KINDS
from studies.analysis import statistics, stopping


def estimate(samples, step=0.0):
    samples = np.array(samples, float)
    return statistics.estimate(samples, step, np.ones(len(samples)))


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_an_arms_interval_is_scipys(seeds):
    samples = np.random.default_rng(seeds).normal(0.5, 1, (50, seeds + 1))
    samples[::2, 0] = np.nan
    found, expected = estimate(samples), stats.ttest_1samp(samples, 0, axis=1, nan_policy="omit")
    assert found.mean + found.margin == pytest.approx(expected.confidence_interval().high)


def test_the_adjustment_is_scipys_over_the_rows_with_a_test():
    p = np.random.default_rng(0).random(40) ** 3
    adjusted = statistics.adjust(np.insert(p, 7, np.nan))
    assert np.isnan(adjusted[7])
    assert np.delete(adjusted, 7) == pytest.approx(stats.false_discovery_control(p))


@pytest.mark.parametrize(
    "store_as",
    [float, np.float32, lambda x: 100 * float(np.float32(x)), lambda x: round(x, 4)],
    ids=["float64", "float32", "per cent", "rounded"],
)
def test_one_more_item_right_in_every_seed_is_a_tie(store_as):
    values = np.array(
        [[store_as(right / 300) for right in arm] for arm in ([297, 298, 299], [298, 299, 300])]
    )
    values = values.astype(float)
    found = statistics.estimate(
        values[1:] - values[:1], statistics.resolution(values), values.max(axis=1)[1:]
    )
    assert found.tied[0]
    assert found.margin[0] > found.mean[0] > 0


def test_a_continuous_or_seedless_metric_has_no_step():
    assert statistics.resolution(np.random.default_rng(0).random((4, 5))) == 0
    assert statistics.resolution(np.array([[1200.0] * 3, [4800.0] * 3])) == 0
    assert statistics.resolution(np.full((2, 3), np.nan)) == 0


def test_the_seeds_asked_for_find_the_effect_about_four_times_in_five():
    needed = int(statistics.seeds_needed(np.array([0.8]), 0, 0.05, None)[0])
    again = np.random.default_rng(0).normal(0.8, 1, (4000, needed))
    assert 0.78 < np.mean(stats.ttest_1samp(again, 0, axis=1).pvalue < 0.05) < 0.87


@pytest.mark.parametrize(
    ("looks", "alpha", "level"), [(2, 0.05, 0.0294), (5, 0.05, 0.0158), (5, 0.01, 0.0028)]
)
def test_the_level_of_each_look_is_pococks(looks, alpha, level):
    counts = range(1, looks + 1)
    assert stopping.nominal(alpha, counts) == pytest.approx(level, abs=1e-4)
    assert stopping.repeated(np.array([stopping.nominal(alpha, counts)]), counts) == pytest.approx([alpha])


def test_uneven_looks_together_have_the_level_asked_for():
    looks = np.array(ADAPTIVE.rounds)
    z = np.random.default_rng(0).normal(size=(40_000, looks[-1])).cumsum(axis=1)[:, looks - 1] / np.sqrt(
        looks
    )
    p = stopping.repeated(2 * stats.norm.sf(np.abs(z).max(axis=1)), ADAPTIVE.rounds)
    assert np.mean(p <= 0.05) == pytest.approx(0.05, abs=0.004)


@pytest.mark.parametrize("kind", ["normal", "99.5% of 200", "two modes", "1 in 5 stalls", "one arm 10×"])
def test_three_seeds_rarely_give_a_false_finding_among_eighty_rows(kind):
    """Here and below, the bounds leave three standard errors for so few studies."""
    assert calibration.false_alarms(KINDS[kind], 3, arms=11, metrics=8, studies=400) <= 0.083


@pytest.mark.parametrize("seeds", [3, ADAPTIVE], ids=["fixed", "adaptive"])
def test_simulated_effects_are_found_and_covered(seeds):
    shares = calibration.planted(KINDS["normal"], seeds, studies=400)
    assert shares["found"] >= 0.8
    assert min(shares["covers difference"], shares["covers mean"]) >= 0.93
    assert calibration.false_equivalence(KINDS["normal"], seeds, studies=400) <= 0.083
