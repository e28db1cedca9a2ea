import json

import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from core.errors import InputError
from studies.results import Results
from studies.search.history import optuna_studies
from studies.store.store import Store
from tests.lab import CrashError

BOWL = """
from lab_notes import note

def train(config, run):
    note(config, run.seed)
    x = config["x"]
    return {"loss": float("nan") if x > config.get("cliff", 9) else (x - 1) ** 2 + run.seed % 2, "size": x}
"""
LEARNER = """
from lab_notes import note

def train(config, run):
    state = run.dir / "step"
    for step in range(int(state.read_text()) + 1 if state.exists() else 1, 21):
        note(config["x"], run.seed, step)
        loss = abs(config["x"] - 1) + 1 / step
        run.log(step, loss=float("nan") if config["x"] > config.get("cliff", 9) else loss)
        if config.get("saves", True):
            state.write_text(str(step))
            run.checkpoint()
    return {"loss": abs(config["x"] - 1) + 1 / 20, "size": config["x"]}
"""


def searching(lab, source=BOWL, study=None, **search):
    lab.write("train.py", source)
    defaults = {"trials": 12, "objective": {"loss": "min"}, "space": {"x": {"low": -5.0, "high": 5.0}}}
    lab.study(search=defaults | {"confirm": 0} | search, **(study or {}))


def trials(lab, arm="best"):
    return Store(lab.store).manifest("study").searches[arm].trials


@pytest.mark.parametrize("sampler", ["tpe", "random", "qmc", "NSGA-II"])
def test_a_search_that_is_extended_suggests_what_one_long_search_does(lab, sampler):
    searching(lab, sampler=sampler, study={"seeds": 1})
    lab.run("search.trials=20", workers=1)
    whole = trials(lab)
    assert len({trial.params["x"] for trial in whole[:16]}) == 16
    lab.store = lab.folder / "other"
    for count in (5, 13, 20):
        lab.run(f"search.trials={count}", workers=1)
    assert trials(lab) == whole
    assert not lab.session("search.trials=20").has_work


def test_the_sampler_sees_the_mean_over_the_seeds(lab):
    searching(lab, trials=3)
    lab.run()
    assert [t.values[0] for t in trials(lab)] == pytest.approx(
        [(t.params["x"] - 1) ** 2 + 0.5 for t in trials(lab)]
    )


def test_kinds_of_settings_and_conditions(lab):
    space = {
        "x": {"low": 1, "high": 9, "step": 2},
        "optim.lr": {"low": 1e-5, "high": 1e-1, "log": True},
        "optim.name": ["sgd", "adam"],
        "optim.momentum": {"low": 0.0, "high": 1.0, "when": {"optim.name": "sgd"}},
        "sizes": [[1], [2, 3], None],
    }
    searching(lab, space=space, trials=14, study={"seeds": 1})
    lab.run()
    configs = [json.loads(call)[0] for call in lab.calls()]
    assert {config["optim"]["name"] for config in configs} == {"sgd", "adam"}
    for config in configs:
        assert config["x"] in (1, 3, 5, 7, 9)
        assert config["sizes"] in ([1], [2, 3], None)
        assert ("momentum" in config["optim"]) == (config["optim"]["name"] == "sgd")


def test_a_repeated_suggestion_is_answered_from_the_store(lab):
    searching(lab, space={"x": [0, 1, 2]}, confirm=5)
    lab.run()
    assert len(trials(lab)) == 12
    assert set(lab.calls().values()) == {1}
    assert lab.sql("SELECT DISTINCT x FROM study WHERE arm = 'best'") == [(1,)]


def test_the_reported_figure_comes_from_fresh_seeds(lab):
    searching(lab, confirm=3)
    lab.run()
    ranked = sorted(trials(lab), key=lambda trial: trial.values)
    confirmed = lab.sql("SELECT arm, x FROM study WHERE seed > 1 GROUP BY ALL ORDER BY avg(loss)")
    assert confirmed[0] == ("best", ranked[0].params["x"])
    assert {arm for arm, _ in confirmed[1:]} == {f"finalist-{trial.number}" for trial in ranked[1:3]}
    assert set(Results(lab.store).table()["arm"].to_pylist()) == {"best"}

    lab.ablata("best", "study", "-o", "study.yaml")
    assert lab.session().plan.design.configs == {"default": ranked[0].params}


def test_each_arm_of_an_ablation_gets_its_own_search(lab):
    searching(lab, trials=5, confirm=1, study={"config": {"parts": ["a", "b"]}, "leave_one_out": "parts"})
    lab.run()
    assert [len(trials(lab, arm)) for arm in ("all", "without-a", "without-b")] == [5, 5, 5]
    compared = Results(lab.store).compare(metrics="loss").to_pylist()
    assert [(row["arm"], row["n"]) for row in compared] == [("without-a", 2), ("without-b", 2)]


def test_a_nan_fails_its_trial_and_the_search_goes_on(lab):
    searching(lab, study={"config": {"cliff": 2}})
    assert lab.run().diverged
    assert len(trials(lab)) == 12
    assert all((trial.state == "failed") == (trial.params["x"] > 2) for trial in trials(lab))


def test_an_objective_that_is_never_reported_stops_the_study(lab):
    searching(lab, objective={"lsos": "min"})
    with pytest.raises(InputError, match="'lsos' was not reported by trial-0, which reported: loss, size"):
        lab.run(workers=1)
    assert len(lab.calls()) == 2
    with pytest.raises(InputError, match="lsos"):
        lab.session()


def test_changed_code_starts_a_new_search_unless_it_is_accepted(lab):
    searching(lab, trials=3)
    lab.run()
    lab.write("train.py", BOWL + "HARMLESS = True")
    assert not lab.session().searches[0].trials
    assert lab.run(accept_stale=True).computed == 0
    assert not lab.session().has_work


@pytest.mark.parametrize("objective", ["test/unmasking/log_mae", "oeis/nspp/accuracy", "pretrain/joint/loss"])
def test_a_built_in_workload_refuses_a_test_metric(lab, objective):
    lab.study(
        workload="sequences",
        search={"trials": 2, "objective": {objective: "min"}, "space": {"optim.lr": [1e-3]}},
    )
    with pytest.raises(InputError, match="isn't a validation metric"):
        lab.session()


@pytest.mark.parametrize("saves", [True, False])
def test_halving_finds_the_best_trial_in_fewer_steps(lab, saves):
    searching(
        lab, LEARNER, {"config": {"saves": saves}}, trials=18, sampler="random", early_stopping={"after": 1}
    )
    lab.run()
    found, calls = trials(lab), lab.calls()
    assert min(found, key=lambda trial: abs(trial.params["x"] - 1)).state == "done"
    assert {trial.state for trial in found} == {"done", "pruned"}
    assert calls.total() < 18 * 2 * 20 / (3 if saves else 2)
    assert max(calls.values()) == 1 or not saves, "a run with checkpoints does no step twice"
    assert lab.sql("SELECT count(*) FROM curves GROUP BY run_id, step HAVING count(*) > 1") == []
    pruned = {f"trial-{trial.number}" for trial in found if trial.state == "pruned"}
    assert {arm for (arm,) in lab.sql("SELECT arm FROM runs WHERE status = 'pruned'")} == pruned
    assert pruned.isdisjoint(arm for (arm,) in lab.sql("SELECT arm FROM metrics"))
    assert not lab.session().has_work


def test_a_pruned_run_is_finished_by_a_study_that_needs_it(lab):
    searching(lab, LEARNER, trials=6, early_stopping={"after": 2})
    lab.run()
    x = next(trial.params["x"] for trial in trials(lab) if trial.state == "pruned")
    lab.study(name="plain", config={"x": x})
    assert lab.run().computed == 2
    assert lab.sql("SELECT count(*) FROM curves WHERE study = 'plain'") == [(40,)]
    assert set(lab.calls().values()) == {1}


def test_crashes_cost_a_halving_search_no_step(lab):
    searching(lab, LEARNER, trials=9, confirm=1, early_stopping={"after": 2})
    for _ in range(4):
        with pytest.raises(CrashError):
            lab.run(crash_after=5)
    lab.run()
    assert len(trials(lab)) == 9
    assert set(lab.calls().values()) == {1}
    assert lab.sql("SELECT DISTINCT status FROM runs ORDER BY 1") == [("done",), ("pruned",)]


def test_later_stages_wait_for_the_objectives_stage_to_survive(lab):
    lab.write("later.py", "def train(config, run): return {'score': 1}")
    stages = [{"name": "fit", "workload": "train.py:train"}, {"name": "score", "workload": "later.py:train"}]
    searching(
        lab, LEARNER, {"stages": stages}, trials=6, objective={"fit/loss": "min"}, early_stopping={"after": 2}
    )
    lab.run()
    by_stage = "SELECT arm, seed, status FROM runs WHERE stage = '%s' ORDER BY ALL"
    assert lab.sql(by_stage % "fit") == lab.sql(by_stage % "score")
    assert {status for *_, status in lab.sql(by_stage % "fit")} == {"done", "pruned"}


def test_an_objective_may_begin_with_the_name_of_its_stage(lab):
    source = LEARNER.replace("run.log(step, loss=", "run.log(step, train=dict(loss=").replace(
        "else loss)", "else loss))"
    )
    searching(
        lab,
        source.replace('{"loss"', '{"train/loss"'),
        objective={"train/loss": "min"},
        trials=6,
        early_stopping={"after": 2},
    )
    lab.run()
    assert {trial.state for trial in trials(lab)} == {"done", "pruned"}


def test_several_objectives_and_all_three_states_reach_optuna_and_its_journal(lab):
    objective, rule = {"loss": "min", "size": "min"}, {"after": 2, "metric": "loss"}
    searching(lab, LEARNER, {"config": {"cliff": 3}}, objective=objective, early_stopping=rule, sampler="qmc")
    lab.run()
    store = Store(lab.store)
    study = optuna_studies(store.manifest("study"))["best"]
    names = {"done": "COMPLETE", "pruned": "PRUNED", "failed": "FAIL"}
    assert [trial.state.name for trial in study.trials] == [names[trial.state] for trial in trials(lab)]
    assert {trial.state.name for trial in study.trials} == set(names.values())
    assert study.best_trials
    assert lab.sql("SELECT DISTINCT status FROM runs ORDER BY 1") == [("done",), ("failed",), ("pruned",)]

    lab.ablata("journal", "study", "-o", "journal.log")
    storage = JournalStorage(JournalFileBackend(str(lab.folder / "journal.log")))
    opened = optuna.load_study(study_name="study/best", storage=storage)
    assert [(t.state, t.params, t.values) for t in opened.trials] == [
        (t.state, t.params, t.values) for t in study.trials
    ]
