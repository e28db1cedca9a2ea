from itertools import combinations, permutations, product

import numpy as np
import optuna
import pytest

from studies.analysis import designs, searches
from studies.results import Results
from studies.store.manifest import Arm
from tests.stores import write_study

SEEDS = [0, 1, 2]
WORTH = {"a": 1.0, "b": 3.0, "c": 0.0}


def effects(path, arms, loss, failed=(), **manifest):
    rng = np.random.default_rng(0)
    scores = {
        arm.name: {
            seed: "crash" if (arm.name, seed) in failed else {"loss": loss(arm) + seed + rng.normal(0, 0.01)}
            for seed in SEEDS
        }
        for arm in arms
    }
    store = write_study(path, "s", scores, arms=arms, directions={"loss": "min"}, **manifest)
    return {row["term"]: row for row in Results(store).effects().to_pylist()}


def grid_effects(path, failed=()):
    grid = {"x": [0, 1, 2], "y": [0, 1], "z": ["p", "q"]}
    cells = [dict(zip(grid, cell, strict=True)) for cell in product(*grid.values())]
    arms = [Arm(name="{x}{y}{z}".format(**cell), grid=cell, seeds=SEEDS) for cell in cells]
    return effects(path, arms, lambda arm: arm.grid["x"] * (2 * arm.grid["y"] - 3), failed, grid=grid)


def test_a_grids_main_effects_and_interactions(tmp_path):
    rows = grid_effects(tmp_path)
    planted = {"x: 2 vs 0": -4, "x: 1 vs 0": -2, "y: 1 vs 0": 2, "x=2 × y=1": 4, "x=1 × y=1": 2}
    found = {term: row["delta"] for term, row in rows.items() if row["significant"]}
    assert found == pytest.approx(planted, abs=0.03)
    assert (rows["x: 2 vs 0"]["rank"], rows["x: 2 vs 0"]["verdict"]) == (1, "better")
    assert rows["z: q vs p"]["seed_noise"] == pytest.approx(1, abs=0.02)


def test_a_failed_cell_costs_only_the_comparisons_that_it_is_in(tmp_path):
    row = grid_effects(tmp_path, failed=[("21q", seed) for seed in SEEDS])["z: q vs p"]
    assert row["n"] == 3
    assert row["delta"] == pytest.approx(0, abs=0.03)
    assert "over 5 of 6 settings" in row["reason"]


def component_effects(path, design, subsets):
    arms = [
        Arm(name=variant + "".join(kept), variant=variant, components=list(kept), seeds=SEEDS)
        for variant in "VW"
        for kept in subsets
    ]
    manifest = {"design": design, "components": list(WORTH)}
    rows = effects(path, arms, lambda arm: 9 - sum(map(WORTH.get, arm.components)), **manifest)
    assert rows["variant: W vs V"]["delta"] == pytest.approx(0, abs=0.03)
    return {term: row["delta"] for term, row in rows.items() if term in WORTH}


@pytest.mark.parametrize(
    ("design", "subsets", "expected"),
    [
        ("leave_one_out", ["abc", "bc", "ac", "ab"], {"b": 3, "a": 1, "c": 0}),
        ("only_one", ["abc", "a", "b", "c"], {"b": 1, "a": 3, "c": 4}),
        ("factorial", ["abc", "bc", "ac", "ab", "a", "b", "c"], {"b": -3, "a": -1, "c": 0}),
    ],
)
def test_components_are_ranked_by_their_worth(tmp_path, design, subsets, expected):
    found = component_effects(tmp_path, design, subsets)
    assert list(found) == list(expected)
    assert found == pytest.approx(expected, abs=0.03)


def test_shapley_weights_give_the_average_over_all_orders():
    names, rng = list("abcd"), np.random.default_rng(0)
    v = {frozenset(kept): rng.random() for size in range(1, 5) for kept in combinations(names, size)}
    pairs = combinations(names, 2)
    v[frozenset()] = np.mean([v[frozenset(a)] + v[frozenset(b)] - v[frozenset(a + b)] for a, b in pairs])
    for name in names:
        before = [frozenset(order[: order.index(name)]) for order in permutations(names)]
        found = sum(weight * v[kept] for kept, weight in designs.shapley_weights(name, names).items())
        assert found == pytest.approx(np.mean([v[kept | {name}] - v[kept] for kept in before]))


def test_a_search_gives_each_objectives_importances_and_its_front():
    def objectives(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return x + y / 50, y + x / 50

    study = optuna.create_study(directions=["minimize", "maximize"], sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objectives, n_trials=60)
    search = searches.describe("best", study)
    assert [row["term"] for row in search.importance_rows() if row["rank"] == 1] == ["x", "y"]
    assert search.improvements(1)[-1].values[1] == max(trial.values[1] for trial in study.trials)
    assert len(searches.trial_sheet(search).rows) == len(study.best_trials)
