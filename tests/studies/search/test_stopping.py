"""Early stopping from any curve, and searches that it can't work for."""

import pytest

from core.errors import InputError
from studies.store.store import Store

SPACE = {"x": {"low": 0.0, "high": 1.0}}


def search(after, trials=6, metric="loss", **more):
    keys = {"trials": trials, "objective": {metric: "min"}, "space": SPACE, "confirm": 0}
    return keys | {"early_stopping": {"after": after}} | more


def trials_of(lab):
    return Store(lab.store).manifest("study").searches["best"].trials


@pytest.mark.parametrize(
    "logging",
    ["print({'epoch': epoch, 'loss': x})", "writer.add_scalar('loss', x, epoch); writer.flush()"],
)
def test_a_script_is_stopped_early_by_what_it_logs(lab, logging):
    lab.write(
        "train.py",
        f"""
        import sys, time
        from tensorboard.summary import Writer
        from lab_notes import note
        x, writer = float(sys.argv[1]), Writer("runs")
        for epoch in range(1, 6):
            {logging}
            time.sleep(0.4 if epoch == 3 else 0)
        note("ended")
        """,
    )
    lab.study(workload=["python", "train.py", "{x}"], seeds=1, search=search(2, trials=3))
    lab.run()
    ranked = sorted(trials_of(lab), key=lambda trial: trial.params["x"])
    assert [trial.state for trial in ranked] == ["done", "pruned", "pruned"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("print('epoch 1: val loss 0.5')", r"logs no curve of 'loss'(?s:.*)read: \[\"epoch {epoch}: val"),
        ("run.log(3, loss=1)", "ends at step 3, before the first rung"),
    ],
)
def test_a_search_whose_curve_reaches_no_rung_stops_after_the_first_trial(lab, body, cause):
    lab.write(
        "train.py", f"from lab_notes import note\ndef train(c, run):\n note(); {body}\n return {{'loss': 1}}"
    )
    lab.study(seeds=1, search=search(10))
    with pytest.raises(InputError, match=cause):
        lab.run(workers=1)
    assert lab.calls().total() == 1


CHECKPOINTING = """
def train(config, run):
    saved = run.dir / "step"
    for step in range(int(saved.read_text()) + 1 if saved.exists() else 1, 4):
        run.log(step, loss=config["x"] + (run.upstream is not None))
        if run.wants_checkpoint:
            saved.write_text(str(step))
            run.checkpoint()
    return {"loss": config["x"], "other": -config["x"]}
"""


def test_a_trial_that_pauses_on_its_last_step_is_done(lab):
    lab.write("train.py", CHECKPOINTING)
    lab.study(seeds=1, search=search(3))
    lab.run()
    assert [trial.state for trial in trials_of(lab)] == ["done"] * 6


def test_the_first_of_two_stages_that_log_one_name_can_decide(lab):
    lab.write("train.py", CHECKPOINTING)
    stages = [{"name": name, "workload": "train.py:train"} for name in ("pretrain", "finetune")]
    lab.study(stages=stages, seeds=1, search=search(2, metric="pretrain/loss"))
    lab.run()
    assert [trial.state for trial in trials_of(lab)].count("pruned") >= 3


def test_nsga2_evolves_although_most_trials_are_pruned(lab):
    lab.write("train.py", CHECKPOINTING)
    lab.study(seeds=1, search=search(2, trials=22, sampler="nsga2", parallel=1))
    lab.run()
    trials = trials_of(lab)
    assert sum(trial.state == "done" for trial in trials) < 16
    assert [*trials[-1].sampler_notes.values()] == [1]


def test_a_search_whose_first_corner_is_invalid_goes_on(lab):
    space = {"model.heads": [7, 2, 4], "optim.lr": {"low": 1e-4, "high": 1e-3}}
    lab.study(workload="sequences", search={"trials": 2, "objective": {"valid/loss": "min"}, "space": space})
    assert lab.session().has_work


def test_stepped_values_are_as_one_would_write_them(lab):
    lab.write("train.py", "def train(config, run): return {'loss': 1}")
    space = {"x": {"low": 0.1, "high": 0.7, "step": 0.1}}
    lab.study(seeds=1, search={"trials": 12, "objective": {"loss": "min"}, "space": space, "confirm": 0})
    lab.run()
    assert {trial.params["x"] for trial in trials_of(lab)} <= {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7}
