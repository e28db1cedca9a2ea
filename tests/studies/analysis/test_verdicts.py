from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from benchmarks.seed_noise import ADAPTIVE, KINDS, drawn, judged, scores_of
from studies.analysis import comparison, scores, summary
from studies.analysis.scores import Selection
from studies.results import Results
from studies.store.divergence import DIVERGED
from studies.store.manifest import Arm
from tests.stores import write_study

NOISE = np.random.default_rng(0).normal(0, 0.01, (12, 10))


def study(path, values, **manifest):
    runs = {
        arm: {seed: {"acc": value} if isinstance(value, float) else value for seed, value in enumerate(seeds)}
        for arm, seeds in values.items()
    }
    return Results(write_study(path, "s", runs, **{"directions": {"acc": "max"}} | manifest))


def column(table, name):
    return dict(zip(table["arm"].to_pylist(), table[name].to_pylist(), strict=True))


def cautions(results):
    return " ".join(scores.read(results.store, "s").cautions)


def finished(values, seeds, margin):
    """The part of its values [M, A, S] that a study would come to."""
    looks = [] if isinstance(seeds, int) else seeds.rounds
    whole = scores_of(values, looks=looks, margins={f"metric-{at}": margin for at in range(2) if margin})
    counts = np.full(values.shape[1], looks[0] if looks else seeds)
    while True:
        planned = np.arange(values.shape[2]) < counts[:, None]
        found = replace(whole, values=np.where(planned, values, np.nan), planned=planned)
        if not (wanted := comparison.seeds_wanted(found)):
            return found
        counts[[int(arm) for arm in wanted]] = list(wanted.values())


def compared(values, **fields):
    return comparison.compare(scores_of(np.array(values, float)[None], **fields), Selection()).rows


@pytest.mark.parametrize("lost", [f"{DIVERGED}the metric acc is NaN", "crash", {"other": 1.0}])
def test_no_arm_wins_on_its_survivors(tmp_path, lost):
    values = {
        "base": list(0.8 + NOISE[0]),
        "lucky": [*(0.95 + NOISE[1, :3]), *[lost] * 7],
        "poor": [*(0.5 + NOISE[2, :3]), *[lost] * 7],
    }
    found = study(tmp_path, values, margins={"acc": 0.2}, primary=["acc"])
    assert not column(found.table(metrics="acc"), "best")["lucky"]
    assert column(found.compare(), "verdict") == {"lucky": "no verdict", "poor": "worse"}
    assert column(found.compare(baseline="lucky"), "verdict")["base"] == "no verdict"
    assert column(found.compare(), "diverged")["lucky"] == (7 if DIVERGED in lost else 0)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from(sorted(KINDS)),
    st.sampled_from([2, 3, 6, ADAPTIVE]),
    st.integers(0, 20),
    st.integers(0, 4),
)
def test_intervals_and_verdicts_agree(kind, seeds, draw, margin):
    values = drawn(KINDS[kind], [0, 0, 1, 3, 6], 2, seeds, 1 + draw)[-1]
    found = finished(values, seeds, margin * KINDS[kind].noise)
    for row in comparison.compare(found, Selection()).rows:
        assert row["significant"] == (row["ci_low"] is not None and row["ci_low"] * row["ci_high"] > 0)
        if row["verdict"] == "equivalent":
            assert max(-row["ci_low"], row["ci_high"]) <= found.margin(row["metric"])
        assert not row["open"]


@pytest.mark.parametrize("seeds", [3, ADAPTIVE], ids=["fixed", "adaptive"])
@pytest.mark.parametrize("kind", ["99% of 1,000", "one arm 10×"])
def test_the_benchmarks_judge_as_compare_does(kind, seeds):
    values, margin = drawn(KINDS[kind], [0, 0, 0, 1, 3, 6, 30], 2, seeds, 5), 2 * KINDS[kind].noise
    batch = judged(values, seeds, margin)
    for at, own in enumerate(values):
        table = comparison.compare(finished(own, seeds, margin), Selection()).arrow()
        assert table["ci_low"].to_pylist() == pytest.approx(batch.rows.ci_low[at].ravel())


def test_an_arm_that_stalls_in_every_seed_by_chance_is_no_finding():
    stalls = [[0, 0, 0], [1, 1, 1], [0, 1, 0], [0, 0, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]]
    assert not any(row["significant"] for row in compared(NOISE[:7, :3] - stalls))


def test_wild_arms_dont_hide_what_the_steady_ones_show():
    scales, means = np.array([[1, 1, 1, 1, 1e4, 1e5, 1e6, 1e12], [0, 0, 0, 0.1, -1e2, -1e3, -1e4, -1e10]])[
        ..., None
    ]
    rows = compared(NOISE[:8, :3] * scales + means)
    assert [row["verdict"] for row in rows[:3]] == ["unresolved", "unresolved", "better"]


def test_a_noisy_arm_borrows_nothing_and_copies_of_an_arm_count_once():
    values = NOISE[:6, :4] * np.array([1, 1, 1, 1, 1, 50])[:, None]
    rows = compared(values)
    assert rows[-1]["df"] == pytest.approx(3, abs=0.01)
    assert max(row["df"] for row in rows) > 6
    assert [row["se"] for row in compared([*values, *[values[0]] * 5])[:5]] == pytest.approx(
        [r["se"] for r in rows]
    )


def test_a_difference_within_the_margin_is_equivalent(tmp_path):
    values = {
        arm: list(mean + NOISE[at])
        for at, (arm, mean) in enumerate(zip("abcd", [0.8, 0.8, 0.77, 0.6], strict=True))
    }
    assert column(study(tmp_path, values, margins={"acc": 0.06}).compare(), "verdict") == {
        "b": "equivalent",
        "c": "equivalent",
        "d": "worse",
    }


def test_a_deterministic_metric_gets_exact_differences_and_one_best(tmp_path):
    values = {
        arm: [{"acc": 0.8 + e, "size": size} for e in NOISE[int(size)]]
        for arm, size in (("a", 3.0), ("b", 1.0))
    }
    found = study(tmp_path, values, directions={"size": "min"})
    [row] = found.compare(metrics="size").to_pylist()
    assert (row["verdict"], row["delta"], row["ci_high"], row["p"]) == ("exact", -2, None, None)
    assert column(found.table(metrics="size"), "best") == {"a": False, "b": True}
    assert not cautions(found)


def test_equal_arms_name_the_setting_that_changed_nothing(tmp_path):
    cells = [{"lr": lr, "drop": drop} for lr in (1, 2) for drop in (0, 1)]
    arms = [Arm(name="lr={lr},drop={drop}".format(**cell), settings=cell, seeds=[0, 1, 2]) for cell in cells]
    found = study(tmp_path, {arm.name: list(NOISE[arm.settings["lr"], :3]) for arm in arms}, arms=arms)
    assert cautions(found).count("so drop changed nothing") == 1


def test_a_misspelt_metric_is_named(tmp_path):
    found = study(tmp_path, {"a": [{"loss": 1.5}]}, directions={"los": "min"})
    assert "names 'los', which no run reported; did you mean 'loss'?" in cautions(found)


def test_unlike_losses_have_no_winner(tmp_path):
    arms = [Arm(name=name, settings={"encoding": name}, seeds=[0, 1, 2]) for name in ("digits", "float")]
    values = {
        arm.name: [{"valid/loss": at + e, "valid/accuracy@1": at + e} for e in NOISE[at, :3]]
        for at, arm in enumerate(arms)
    }
    found = study(tmp_path, values, arms=arms, workload="integration", directions={})
    assert found.table(metrics="valid/loss")["best"].to_pylist() == [False, False]
    assert found.table(metrics="valid/acc*")["best"].to_pylist() == [False, True]
    assert found.compare()["verdict"].to_pylist() == ["better", "no verdict"]


def test_columns_that_differ_only_in_case_each_give_their_own_value(tmp_path):
    found = study(tmp_path, {"a": [{"Loss": 1.0, "loss": 2.0, "LOSS": 3.0, "loss_1": 4.0, "Seed": 5.0}]})
    [row] = found.sql("""SELECT 'é Loss', loss, Loss, s."LOSS", loss_1, Seed, seed FROM s""").to_pylist()
    assert list(row.values()) == ["é Loss", 2, 1, 3, 4, 5, 0]


def test_across_compares_within_each_problem_and_over_all(tmp_path):
    means = {("easy", "a"): 0.9, ("easy", "b"): 0.8, ("hard", "a"): 0.2, ("hard", "b"): 0.6}
    arms = [Arm(name=f"data={d},m={m}", grid={"data": d, "m": m}, seeds=list(range(10))) for d, m in means]
    values = {
        arm.name: list(mean + NOISE[at])
        for at, (arm, mean) in enumerate(zip(arms, means.values(), strict=True))
    }
    found = study(
        tmp_path, values, arms=arms, across="data", grid={"data": ["easy", "hard"], "m": ["a", "b"]}
    )
    rows = found.compare().to_pylist()
    assert [(row["arm"], row["across"], row["verdict"]) for row in rows] == [
        ("m=b", "easy", "worse"),
        ("m=b", "hard", "better"),
        ("m=b", None, "better"),
    ]
    table = found.table().to_pylist()
    assert [row["best"] for row in table] == [True, False, False, False, True, True]
    interval = stats.ttest_1samp(0.55 + (NOISE[0] + NOISE[2]) / 2, 0).confidence_interval()
    assert (table[2]["ci_low"], table[2]["ci_high"], table[2]["mean_rank"]) == pytest.approx((*interval, 1.5))
    assert found.effects()["term"].to_pylist() == ["m: b vs a"]
    assert len(found.table(arms="m=a")) == 3


def test_cumulative_effects_are_each_arm_minus_the_one_before(tmp_path):
    kept = {"none": [], "+a": ["a"], "+b": ["a", "b"]}
    arms = [Arm(name=name, components=parts, seeds=list(range(10))) for name, parts in kept.items()]
    values = {
        name: list(mean + NOISE[at])
        for at, (name, mean) in enumerate(zip(kept, [0.1, 0.2, 0.5], strict=True))
    }
    rows = (
        study(tmp_path, values, arms=arms, design="cumulative", components=["a", "b"]).effects().to_pylist()
    )
    assert [(row["term"], round(row["delta"], 1)) for row in rows] == [("a", 0.1), ("b", 0.3)]


def test_folds_get_nadeau_and_bengios_correction():
    [row] = compared(NOISE[:2], folds=5)
    differences = NOISE[1] - NOISE[0]
    error = np.sqrt(differences.var(ddof=1) * (1 / 10 + 1 / 4))
    assert (row["se"], row["p"]) == pytest.approx((error, 2 * stats.t.sf(abs(differences.mean()) / error, 9)))


def test_folds_that_repeat_with_an_ignored_seed_count_once(tmp_path):
    found = study(tmp_path, {"a": list(NOISE[0, :5]) * 3, "b": list(NOISE[1, :5]) * 3}, folds=5)
    assert found.compare()["n"].to_pylist() == [5]
    assert "seed is ignored" in cautions(found)


def test_arms_without_shared_seeds_are_compared_unpaired(tmp_path):
    first, second = NOISE[0], 0.05 + 8 * NOISE[1, :6]
    runs = {"a": dict(enumerate(first)), "b": dict(enumerate(second, 100))}
    runs = {arm: {seed: {"acc": value} for seed, value in own.items()} for arm, own in runs.items()}
    [row] = Results(write_study(tmp_path, "s", runs, paired=False)).compare().to_pylist()
    welch = stats.ttest_ind(second, first, equal_var=False)
    assert (row["p"], row["df"]) == pytest.approx((welch.pvalue, welch.df), rel=1e-3)


def test_an_arm_that_stopped_early_stays_in_a_main_effect(tmp_path):
    cells = [{"x": x, "y": y} for x in (0, 1) for y in (0, 1)]
    arms = [
        Arm(name=str(at), grid=cell, seeds=list(range(2 if at == 3 else 10))) for at, cell in enumerate(cells)
    ]
    values = {arm.name: list((at == 3) + NOISE[at, arm.seeds]) for at, arm in enumerate(arms)}
    rows = (
        study(tmp_path, values, arms=arms, grid={"x": [0, 1], "y": [0, 1]}, looks=[2, 10])
        .effects()
        .to_pylist()
    )
    assert [(row["n"], round(row["delta"], 1)) for row in rows if row["kind"] == "main"] == [(2, 0.5)] * 2


def test_the_notes_name_the_method_and_the_line_that_adds_seeds():
    found = scores_of(NOISE[None, :4, :3])
    [sheet] = comparison.compare(found, Selection()).sheets()
    assert sheet.notes[0].startswith("Moderated t-tests (Smyth 2004), paired by seed")
    assert "`seeds: {min: 3, max: " in " ".join(sheet.notes)
    assert "Smyth" in summary.notes(found, Selection(), summary.rows(found, Selection()))[0]


@pytest.mark.filterwarnings("error")
@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    arrays(
        float,
        st.tuples(st.integers(1, 2), st.integers(1, 5), st.integers(1, 4)),
        elements=st.sampled_from([np.nan, 0, 1, 0.5, 0.123, -7.7, 1e-200, 1e200]),
        fill=st.nothing(),
    ),
    st.booleans(),
    st.sampled_from([[], [2, 3, 4]]),
)
def test_any_values_and_gaps_give_sound_rows(values, paired, looks):
    found = scores_of(values, paired=paired, looks=looks, margins={"metric-0": 1})
    for row in comparison.compare(found, Selection()).rows:
        assert row["significant"] == (row["ci_low"] is not None and (row["ci_low"] > 0 or row["ci_high"] < 0))
        if row["verdict"] in ("better", "equivalent"):
            assert np.isfinite(found.of(row["metric"])[int(row["arm"])]).all()
    for row in summary.rows(found, Selection()):
        assert not row["best"] or row["n"] == values.shape[2] > 1
