import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from core.errors import InputError
from studies.results import Results
from studies.store.manifest import Arm
from tests.stores import write_study

DOCS = (Path(__file__).parents[2] / "docs/tables.md").read_text()
LOSSES = {
    "base": [1.013, 2.107, 2.954, 4.021],
    "good": [0.502, 1.611, 2.447, 3.533],
    "bad": [1.921, 2.995, 3.872, 4.904],
    "close": [0.519, 1.583, 2.471, 3.529],
    "same": [1.052, 2.031, 3.017, 4.044],
}


def results(path, values, **manifest):
    scores = {
        arm: {
            seed: {"loss": value} if isinstance(value, float) else value for seed, value in enumerate(seeds)
        }
        for arm, seeds in values.items()
    }
    return Results(write_study(path, "s", scores, **{"directions": {"loss": "min"}} | manifest))


def by_arm(table):
    return {row["arm"]: row for row in table.to_pylist()}


def test_compare_of_two_arms_is_scipys_paired_test(tmp_path):
    [row] = results(tmp_path, {arm: LOSSES[arm] for arm in ("base", "good")}).compare().to_pylist()
    test = stats.ttest_rel(LOSSES["good"], LOSSES["base"])
    assert (row["ci_low"], row["ci_high"], row["p"]) == pytest.approx(
        (*test.confidence_interval(), test.pvalue)
    )


def test_compare_adjusts_over_the_table(tmp_path):
    rows = by_arm(results(tmp_path, LOSSES).compare())
    assert [row["verdict"] for row in rows.values()] == ["better", "worse", "better", "unresolved"]
    adjusted = stats.false_discovery_control([row["p"] for row in rows.values()])
    assert [row["p_adjusted"] for row in rows.values()] == pytest.approx(adjusted)
    assert rows["same"]["seeds_needed"] > 4
    assert rows["good"]["seeds_needed"] is None


def test_the_table_marks_the_best_and_all_that_cant_be_told_from_it(tmp_path):
    extras = {"baselines": {"constant": {"loss": 9.0}}, "published": {"paper": {"loss": 0.1}}}
    rows = by_arm(results(tmp_path, LOSSES, **extras).table())
    assert [arm for arm, row in rows.items() if row["best"]] == ["good", "close"]
    interval = stats.ttest_1samp(LOSSES["bad"], 0).confidence_interval()
    assert (rows["bad"]["ci_low"], rows["bad"]["ci_high"]) == pytest.approx(interval)
    assert [(row["kind"], row["mean"]) for row in rows.values()][-2:] == [
        ("no learning", 9),
        ("published", 0.1),
    ]


def test_a_large_equal_difference_is_not_among_the_best(tmp_path):
    values = {"base": [0.21, 0.223, 0.234], "near": [0.211, 0.224, 0.235], "far": [0.51, 0.523, 0.534]}
    assert results(tmp_path, values).table()["best"].to_pylist() == [True, True, False]


def test_ties_and_single_seeds_are_no_findings(tmp_path):
    values = {"base": [0.97, 0.98, 0.99], "up": [0.98, 0.99, 1.0], "twin": [0.97, 0.98, 0.99], "one": [0.5]}
    rows = by_arm(results(tmp_path, values).compare())
    assert [row["verdict"] for row in rows.values()] == ["unresolved", "unresolved", "no verdict"]
    assert (rows["twin"]["reason"], rows["one"]["reason"]) == ("equal in every seed", "one seed")
    assert rows["up"]["ci_low"] < 0 < rows["up"]["delta"] == pytest.approx(0.01)


def test_failed_and_missing_seeds_are_counted_and_pairs_stay_pairs(tmp_path):
    values = {"base": LOSSES["base"], "gaps": ["crash", 2.2, None, 4.2], "dead": ["crash"] * 4}
    found = results(tmp_path, values)
    for table in (found.compare(), found.table(arms=["gaps", "dead"])):
        counts = [(row["n"], row["failed"], row["missing"]) for row in table.to_pylist()]
        assert counts == [(2, 1, 1), (0, 4, 0)]
    assert by_arm(found.compare())["gaps"]["delta"] == pytest.approx(np.mean([2.2 - 2.107, 4.2 - 4.021]))


def test_primary_metrics_narrow_the_comparison_and_lead_the_table(tmp_path):
    values = {arm: [{"a": value, "loss": value} for value in seeds] for arm, seeds in LOSSES.items()}
    found = results(tmp_path, values, primary=["loss", "absent"])
    assert set(found.compare()["metric"].to_pylist()) == {"loss"}
    assert found.table()["metric"].to_pylist()[:2] == ["loss", "a"]
    row = found.compare(metrics="a", arms="base", baseline="good").to_pylist()[0]
    assert (row["baseline"], row["verdict"]) == ("good", "higher")


def test_an_arm_that_never_reports_a_metric_has_no_row_for_it(tmp_path):
    found = results(tmp_path, {"base": [1.0, 2.0], "other": [{"x": 1.0}, {"x": 2.0}]})
    assert [(row["arm"], row["metric"]) for row in found.table().to_pylist()] == [
        ("base", "loss"),
        ("other", "x"),
    ]
    assert len(found.compare()) == 0


def test_trials_are_shown_on_request(tmp_path):
    arms = [Arm(name="best", seeds=[0]), Arm(name="trial-0", seeds=[0], role="trial")]
    found = results(tmp_path, {"best": [1.0], "trial-0": [2.0]}, arms=arms)
    assert (len(found.table()), len(found.table(trials=True))) == (1, 2)


@pytest.fixture(scope="module")
def two_studies(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("store"), np.random.default_rng(0)
    arms = [Arm(name=f"model.layers={n}", settings={"model.layers": n}, seeds=[0, 1, 2]) for n in (2, 4)]
    scores = {arm.name: {seed: {"valid/loss": rng.random()} for seed in arm.seeds} for arm in arms}
    curves = {(a, s): [(t, "valid/loss", 1 / t) for t in range(1, 9)] for a in scores for s in range(3)}
    write_study(path, "quickstart", scores, curves, arms=arms, baselines={"constant": {"valid/loss": 2.0}})
    return Results(write_study(path, "other", {"a": {0: "crash", 1: None}}))


QUERIES = re.findall(r"```sql\n(.*?)```", DOCS, re.S)


@pytest.mark.parametrize("number", range(10))
def test_each_query_in_the_manual_finds_rows(two_studies, number):
    assert len(QUERIES) == 10
    assert len(two_studies.sql(QUERIES[number])) > 0


def test_the_manuals_python_runs(two_studies, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results").symlink_to(two_studies.store.uri)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", DOCS, re.S):
        exec(code, names)
    expected = sorted(two_studies.sql("SELECT value FROM metrics")["value"].to_pylist())
    assert sorted(names["with_pandas"]["value"]) == expected
    assert sorted(names["with_duckdb"].df()["value"]) == expected


@pytest.mark.parametrize(
    "sql",
    [
        "DROP VIEW runs",
        "SELECT 1; SELECT 2",
        "",
        "COPY runs TO '{}/out.csv'",
        "FROM '{}/ablata.json'",
        "SELEC 1",
    ],
)
def test_a_query_only_reads_the_views(two_studies, sql):
    with pytest.raises(InputError):
        two_studies.sql(sql.format(two_studies.store.uri))
    assert not Path(two_studies.store.uri, "out.csv").exists()


def test_a_store_of_several_studies_needs_a_name(two_studies):
    with pytest.raises(InputError, match="other, quickstart"):
        two_studies.table()
    assert Results(two_studies.store, "quickstart").table() == two_studies.table("quickstart")


def test_a_direction_holds_behind_the_name_of_a_stage_or_a_task(tmp_path):
    values = {
        arm: [{"a/loss": value, "loss/scale": value} for value in LOSSES[arm]] for arm in ("base", "good")
    }
    verdicts = {row["metric"]: row["verdict"] for row in results(tmp_path, values).compare().to_pylist()}
    assert verdicts == {"a/loss": "better", "loss/scale": "lower"}
