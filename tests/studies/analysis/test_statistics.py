import numpy as np
import pytest
from scipy import stats

from benchmarks import calibration
from studies.analysis import statistics


def estimate(samples, step=0.0):
    samples = np.array(samples, float)
    return statistics.estimate(samples, step, np.ones(len(samples)))


@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_intervals_and_p_values_are_scipys(seeds):
    samples = np.random.default_rng(seeds).normal(0.5, 1, (50, seeds + 1))
    samples[::2, 0] = np.nan
    found, expected = estimate(samples), stats.ttest_1samp(samples, 0, axis=1, nan_policy="omit")
    assert found.p == pytest.approx(expected.pvalue)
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
    assert np.isnan(found.p[0])
    assert found.margin[0] > found.mean[0] > 0


def test_a_continuous_or_seedless_metric_has_no_step():
    assert statistics.resolution(np.random.default_rng(0).random((4, 5))) == 0
    assert statistics.resolution(np.array([[1200.0] * 3, [4800.0] * 3])) == 0
    assert statistics.resolution(np.full((2, 3), np.nan)) == 0


def test_the_seeds_asked_for_find_the_effect_about_four_times_in_five():
    found = estimate([[-0.2, 0.8, 1.8]])
    needed = int(statistics.seeds_needed(found, statistics.adjust(found.p))[0])
    again = np.random.default_rng(0).normal(0.8, 1, (4000, needed))
    assert 0.78 < np.mean(estimate(again).p < 0.05) < 0.87


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("kind", ["normal", "99% of 300, rounded", "99.5% of 200"])
def test_simulated_studies_are_judged_as_promised(kind, seeds):
    """The bounds leave three standard errors for so few studies."""
    kind = calibration.KINDS[kind]
    assert calibration.false_alarms(kind, seeds, arms=11, metrics=2, studies=200) <= 0.096
    difference, mean, _ = calibration.coverage(kind, seeds, studies=100)
    assert min(difference, mean) >= 0.92
    found, in_order = calibration.recovery(kind, seeds, studies=50)
    assert found >= 0.75
    assert in_order >= 0.95
