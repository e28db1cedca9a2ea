"""What was written for Ray Tune and for Optuna."""

import importlib.util
import json
from pathlib import Path

import pytest

from cluster.work import Resources
from core.errors import InputError
from studies.search.history import best_study
from studies.spec import yaml
from studies.store.store import Store
from tests.lab import CrashError

TUNE = """
from ray import tune
from lab_notes import note

def until_done(config):
    for step in range(1, 100):
        tune.report({"v": step, "done": step == 3})

class Counter(tune.Trainable):
    def setup(self, config):
        self.total = 0
    def step(self):
        note(self.iteration)
        self.total += self.config["x"]
        return {"v": self.total, "done": self.iteration == 8}
    def save_checkpoint(self, folder):
        return {"total": self.total}
    def load_checkpoint(self, saved):
        self.total = saved["total"]

def cores(config, scale=1):
    return {"v": scale * tune.get_context().get_trial_resources().head_cpus}

stated = tune.with_resources(tune.with_parameters(cores, scale=10), {"cpu": 2})
computed = tune.with_resources(tune.with_parameters(cores), lambda config: {"cpu": config["x"]})
"""


def test_done_ends_a_function_and_with_resources_is_heeded(lab):
    lab.write("train.py", TUNE)
    for name, value in (("until_done", 3), ("stated", 20)):
        lab.study(workload=f"train.py:{name}", seeds=1)
        lab.run(node=Resources(4))
        assert lab.sql("SELECT metric, value FROM metrics") == [("v", value)]
    lab.study(workload="train.py:computed", config={"x": 8}, seeds=1)
    (error,) = lab.run(node=Resources(4)).failed.values()
    assert "add `resources: {cpus: 8, gpus: 0}`" in error


def test_a_class_pauses_at_a_rung_and_goes_on_from_its_checkpoint(lab):
    lab.write("train.py", TUNE)
    search = {"trials": 3, "objective": {"v": "max"}, "space": {"x": {"low": 1, "high": 1000}}, "confirm": 0}
    lab.study(workload="train.py:Counter", seeds=1, search=search | {"early_stopping": {"after": 4}})
    lab.run()
    assert lab.calls() == {f"[{step}]": 3 if step < 4 else 1 for step in range(9)}
    ((x, v),) = lab.sql("SELECT x, v FROM study WHERE v IS NOT NULL")
    assert (v, x) == (9 * x, lab.sql("SELECT max(x) FROM study")[0][0])


OBJECTIVE = """
import os, optuna
from lab_notes import note

def objective(trial):
    assert isinstance(trial, optuna.Trial)
    kind = trial.suggest_categorical("kind", ["flat", "bowl"])
    x = trial.suggest_float("x", -5, 5)
    cost = x * x + (trial.suggest_int("depth", 1, int(abs(x)) + 2) if kind == "bowl" else 9)
    assert trial.suggest_categorical("shape", [(1, 2), abs]) in ((1, 2), abs)
    note(trial.number, {key: str(value) for key, value in trial.params.items()})
    trial.set_user_attr("size", 3)
    for step in range(4):
        trial.report(cost + 3 - step, step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return cost + int(os.environ["ABLATA_SEED"]) % 2
"""


def trials_of(lab):
    return Store(lab.store).manifest("study").searches["best"].trials


def test_an_optuna_objective_is_searched_through_crashes_with_the_same_values_for_all_seeds(lab):
    lab.write("train.py", OBJECTIVE)
    search = {"trials": 18, "objective": {"value": "min"}, "confirm": 1, "parallel": 2}
    lab.study(workload="train.py:objective", search=search)
    for crash_after in (3, 8):
        with pytest.raises(CrashError):
            lab.run(crash_after=crash_after)
    assert not lab.run().failed
    calls, trials = lab.calls(), trials_of(lab)
    assert calls.total() == 2 * 19
    assert all(count % 2 == 0 for count in calls.values())
    assert {trial.state for trial in trials} == {"done", "pruned"}
    for trial in trials:
        x, depth = trial.params["x"], trial.params.get("depth", 9)
        assert ("depth" in trial.params) == (trial.params["kind"] == "bowl")
        assert [trial.number, str(x)] in [[n, params["x"]] for n, params in map(json.loads, calls)]
        assert trial.values in (None, [pytest.approx(x * x + depth + 0.5)])
    assert ("pruned",) in lab.sql("SELECT status FROM runs")
    assert "kind" in lab.ablata("effects", "study").out

    figures = lab.sql("SELECT value, size FROM study WHERE arm = 'best' ORDER BY seed")
    lab.write("study.yaml", yaml.dump(best_study(Store(lab.store).manifest("study"))))
    lab.run()
    assert lab.sql('SELECT value, size FROM "study-best" ORDER BY seed') == figures


def test_an_objective_takes_a_grids_values_and_may_prune_itself(lab):
    lab.write(
        "train.py",
        """
        import optuna
        def train(trial):
            if (x := trial.suggest_float("x", 0, 9)) > 1:
                raise optuna.TrialPruned("too large")
            return x, -x
        """,
    )
    lab.study(grid={"x": [1, 2]}, seeds=1)
    summary = lab.run()
    assert (summary.computed, summary.pruned, summary.failed) == (1, 1, {})
    assert lab.sql("SELECT status FROM runs ORDER BY arm") == [("done",), ("pruned",)]
    assert lab.sql("SELECT value_0, value_1 FROM study WHERE x = 1") == [(1, -1)]
    (error,) = lab.run("grid={y: [1]}").failed.values()
    assert "asks for 'x'; give it in `config`" in error


def test_a_search_without_a_space_needs_an_objective(lab):
    lab.write("train.py", "def train(config, run): return {'v': 1}")
    lab.study(search={"trials": 3, "objective": {"v": "min"}})
    with pytest.raises(InputError, match=r"search\.space is empty"):
        lab.run()


@pytest.mark.parametrize(
    ("workload", "config"),
    [
        ("pbt_example.py:PBTBenchmarkExample", {"lr": 0.01}),
        ("xgboost_example.py:train_breast_cancer", {"objective": "binary:logistic"}),
    ],
)
def test_one_of_rays_own_examples_runs(lab, workload, config):
    folder = Path(importlib.util.find_spec("ray").origin).parent / "tune/examples"
    lab.study(workload=f"{folder}/{workload}", config=config, seeds=1, stop={"training_iteration": 2})
    assert lab.run().failed == {}
    assert lab.sql("SELECT DISTINCT step FROM curves ORDER BY 1") == [(1,), (2,)]
