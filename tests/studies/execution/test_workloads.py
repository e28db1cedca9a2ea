"""Users' functions, stages and commands, with this process as their worker."""

from unittest import mock

import pytest

from cluster.work import Resources
from core.errors import InputError
from studies.store.store import Store

STAGES = """
from lab_notes import note

def pretrain(config, run):
    note("pretrain", config, run.seed)
    if config["width"] < 0:
        raise ValueError("too narrow")
    (run.dir / "weights").write_text(str(config["width"] + run.seed))
    return {"loss": 100}

def finetune(config, run):
    note("finetune", config, run.seed)
    run.log(1, loss=5)
    return {"loss": int((run.upstream / "weights").read_text()) * config["head"]}
"""


def two_stages(lab, **keys):
    lab.write("train.py", STAGES)
    stages = [
        {"name": "pretrain", "workload": "train.py:pretrain", "uses": ["width"]},
        {"name": "finetune", "workload": "train.py:finetune", "uses": ["head"], "each": {"task": ["a", "b"]}},
    ]
    lab.study(stages=stages, config={"width": 10, "head": 1}, **keys)


def test_a_stage_sees_only_what_it_uses_and_serves_all_after_it(lab):
    two_stages(lab, grid={"head": [1, 2]})
    lab.run()
    calls = lab.calls()
    assert sorted(call for call in calls.elements() if "pretrain" in call) == [
        '["pretrain", {"width": 10}, 0]',
        '["pretrain", {"width": 10}, 1]',
    ]
    assert calls['["finetune", {"head": 2, "task": "b"}, 1]'] == 1
    assert lab.sql('SELECT head, seed, loss, "a/loss", "b/loss" FROM study ORDER BY ALL')[-1] == (
        2,
        1,
        100,
        22,
        22,
    )
    assert lab.sql("SELECT DISTINCT metric FROM curves ORDER BY 1") == [("a/loss",), ("b/loss",)]


def test_a_failure_reaches_the_runs_that_need_it_and_no_others(lab):
    two_stages(lab, grid={"width": [-1, 10]}, seeds=1)
    assert len(lab.run().failed) == 3
    errors = lab.sql("SELECT DISTINCT error FROM runs WHERE stage = 'finetune' AND status = 'failed'")
    assert errors == [("it needs a run that failed, width=-1/seed-0/pretrain: ValueError: too narrow",)]
    assert lab.sql("SELECT count(*) FROM runs WHERE status = 'done'") == [(3,)]


def test_a_varied_setting_that_no_stage_uses_is_refused(lab):
    two_stages(lab, grid={"depth": [1, 2]})
    with pytest.raises(InputError, match="varies 'depth', but no stage uses it"):
        lab.run()


def test_a_damaged_upstream_file_is_computed_again(lab):
    two_stages(lab, seeds=1)
    lab.run()
    (weights,) = lab.store.rglob("weights")
    weights.write_text("99")
    lab.calls()
    lab.run("config.head=3")
    assert lab.calls()['["pretrain", {"width": 10}, 0]'] == 1
    assert lab.sql('SELECT "a/loss" FROM study') == [(30,)]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("raise KeyError('lr')", "KeyError: 'lr'"),
        ("return {'loss': [1, 2]}", "the metric 'loss' should be one number, not [1, 2]"),
        ("return 0.5", "the function should return a dict of metrics, not 0.5"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("open('absent.csv')", "FileNotFoundError: [Errno 2] No such file or directory: 'absent.csv'"),
    ],
)
def test_a_bad_run_fails_with_its_cause_and_is_tried_by_the_next_run_only(lab, body, cause):
    source = (
        "from lab_notes import note\ndef train(c, run):\n note(run.seed)\n if run.seed: %s\n return {0: 1}"
    )
    lab.write("train.py", source % body)
    lab.study()
    lab.run()
    rows = lab.sql("SELECT status, split_part(error, chr(10), 1) FROM runs ORDER BY seed")
    assert rows == [("done", None), ("failed", cause)]
    assert lab.calls() == {"[0]": 1, "[1]": 1}
    lab.run()
    assert lab.calls() == {"[1]": 1}


def test_the_traceback_is_the_users_own_and_what_they_print_is_kept(lab):
    lab.write(
        "train.py",
        "import os\ndef train(config, run):\n    print('hello')\n    os.system('echo child')\n    1 / 0",
    )
    lab.study(seeds=1)
    summary = str(lab.run())
    assert 'train.py", line 5, in train' in summary
    assert "studies/" not in summary
    assert "hello\nchild\nZeroDivisionError" in lab.ablata("output", "study").out
    assert "default/seed-0/train failed: ZeroDivisionError" in lab.ablata("status", "study").out


def test_numpy_and_torch_scalars_are_metrics(lab):
    lab.write(
        "train.py",
        """
        import numpy as np, torch
        def train(config, run):
            run.log(np.int64(3), a=torch.tensor(0.5, requires_grad=True))
            return {"a": np.float32(0.25), "b": torch.ones(1), "c": {"d": np.bool_(True)}}
        """,
    )
    lab.study(seeds=1)
    lab.run()
    assert lab.sql("SELECT metric, value FROM metrics ORDER BY 1") == [("a", 0.25), ("b", 1), ("c/d", 1)]
    assert lab.sql("SELECT step, value FROM curves") == [(3, 0.5)]


def test_a_retry_starts_from_the_checkpoint_and_has_no_step_twice(lab):
    lab.write(
        "train.py",
        """
        import os
        from lab_notes import note
        def train(config, run):
            state = run.dir / "step"
            for step in range(int(state.read_text()) if state.exists() else 0, 6):
                note(step)
                run.log(step, loss=step)
                if step == 4 and os.path.exists("fault"):
                    raise OSError("power cut")
                state.write_text(str(step + 1))
                if step in (0, 2):
                    run.checkpoint()
        """,
    )
    lab.study(seeds=1)
    fault = lab.write("fault", "")
    lab.run()
    assert len(list(lab.store.glob("unfinished/*/*.json"))) == 1, "checkpoints don't pile up"
    fault.unlink()
    lab.calls()
    lab.run()
    assert list(lab.calls()) == ["[3]", "[4]", "[5]"]
    assert lab.sql("SELECT list(step ORDER BY step) FROM curves") == [([0, 1, 2, 3, 4, 5],)]
    assert lab.sql("SELECT loss FROM study") == [(5,)], (
        "with nothing returned, the last values are the result"
    )
    assert not list(lab.store.glob("unfinished/*"))


def test_a_worker_carries_nothing_from_one_run_into_the_next(lab):
    lab.write("state.py", "CALLS = []")
    lab.write(
        "train.py",
        """
        import os, random, sys, numpy as np, torch, state
        from lab_notes import note
        def train(config, run):
            note(run.seed, str(torch.get_default_dtype()), torch.get_num_threads(), torch.is_grad_enabled(),
                 os.path.exists("state.py"), os.environ.get("LEAK"), len(sys.path), state.CALLS,
                 random.random(), np.random.rand(), torch.rand(1).item())
            torch.set_default_dtype(torch.float64); torch.set_num_threads(3); torch.set_grad_enabled(False)
            os.chdir("/"); os.environ["LEAK"] = "1"; sys.path.append("x"); state.CALLS.append(1)
            return {"v": 1}
        """,
    )
    lab.study(grid={"x": [1, 2, 3]})
    lab.run()
    calls = lab.calls()
    assert list(calls.values()) == [3, 3]
    assert all('"torch.float32", 1, true, true, null' in call for call in calls)


@pytest.mark.parametrize("file", ["core.py", "core/__init__.py", "cluster.py"])
def test_a_users_module_may_have_the_name_of_ours(lab, file):
    name = file.removesuffix(".py").removesuffix("/__init__")
    lab.write(file, "VALUE = 7")
    lab.write(
        "train.py", f"import {name}, studies\ndef train(c, run: studies.Run): return {{'v': {name}.VALUE}}"
    )
    lab.study()
    assert not lab.run().failed
    assert lab.sql("SELECT DISTINCT v FROM study") == [(7,)]


def test_a_function_in_a_package_can_import_relatively(lab):
    lab.write("pkg/__init__.py", "")
    lab.write("pkg/parts/sizes.py", "WIDTH = 3")
    lab.write("pkg/train.py", "from .parts import sizes\ndef train(config, run): return {'v': sizes.WIDTH}")
    lab.study(workload="pkg/train.py:train", seeds=1)
    lab.run()
    assert lab.sql("SELECT v FROM study") == [(3,)]
    lab.write("pkg/parts/sizes.py", "WIDTH = 4")
    assert lab.session().has_work


TUNE_FUNCTION = """
import os, tempfile, torch
from ray import tune
from lab_notes import note

def train(config):
    model = torch.nn.Linear(2, 1, bias="bias" in config["parts"])
    optimiser = torch.optim.SGD(model.parameters(), lr=0.2)
    inputs, start = torch.randn(64, 2), 0
    if checkpoint := tune.get_checkpoint():
        with checkpoint.as_directory() as folder:
            state = torch.load(os.path.join(folder, "state.pt"))
        model.load_state_dict(state["model"])
        start = state["epoch"] + 1
    note(start, bool(tune.get_context().get_trial_id()))
    for epoch in range(start, 20):
        if epoch == 10 and os.path.exists("fault"):
            raise RuntimeError("power cut")
        loss = (model(inputs) - 3).pow(2).mean()
        optimiser.zero_grad(); loss.backward(); optimiser.step()
        with tempfile.TemporaryDirectory() as folder:
            torch.save({"model": model.state_dict(), "epoch": epoch}, os.path.join(folder, "state.pt"))
            checkpoint = tune.Checkpoint.from_directory(folder)
            tune.report({"loss": loss.item(), "phase": "fit"}, checkpoint=checkpoint)
"""


def test_a_function_written_for_ray_tune_runs_unchanged(lab):
    lab.write("train.py", TUNE_FUNCTION)
    lab.study(config={"parts": ["bias", "other"]}, leave_one_out="parts", seeds=1)
    fault = lab.write("fault", "")
    assert len(lab.run().failed) == 3
    fault.unlink()
    lab.run()
    assert lab.calls() == {"[0, true]": 3, "[10, true]": 3}
    losses = dict(lab.sql("SELECT arm, loss FROM study"))
    assert losses["all"] == losses["without-other"] < 0.01 < 5 < losses["without-bias"]
    assert lab.sql("SELECT count(*), min(step), max(step) FROM curves") == [(60, 1, 20)]


SCRIPT = """
import argparse, json, pathlib
from offsets import OFFSET
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float); parser.add_argument("--seed", type=int); parser.add_argument("--out")
parser.add_argument("--note"); parser.add_argument("--sizes", nargs="+", type=int)
args = parser.parse_args()
assert args.lr > 0, "the rate must be positive"
pathlib.Path(args.out, "note.txt").write_text(args.note)
print("{not json")
for step in range(3):
    print(json.dumps({"step": step, "loss": args.lr + step, "checkpoint": step == 1}))
print(json.dumps({"score": sum(args.sizes) + args.seed + OFFSET}))
"""


def test_a_command_gets_its_settings_as_arguments_and_no_shell_sees_them(lab):
    lab.write("script.py", SCRIPT)
    lab.write("offsets.py", "OFFSET = 100")
    note = "$(touch hacked); `x` 'y' {seed}"
    command = [
        "python",
        "script.py",
        "--lr={optim.lr}",
        "--seed",
        "{seed}",
        "--out",
        "{dir}",
        "--note",
        "{note}",
        "--sizes",
        "{sizes}",
    ]
    lab.study(
        workload=command, config={"note": note, "sizes": [1, 2]}, grid={"optim.lr": [0.5, -1]}, seeds=[4]
    )
    (error,) = lab.run().failed.values()
    assert "python ended with status 1: AssertionError: the rate must be positive" in error
    assert lab.sql("SELECT loss, score FROM study WHERE loss > 0") == [(2.5, 107)]
    ((run_id,),) = lab.sql("SELECT DISTINCT run_id FROM metrics")
    assert (Store(lab.store).fetch(run_id) / "note.txt").read_text() == note
    assert not lab.session("grid.optim.lr=[0.5]").has_work
    lab.write("offsets.py", "OFFSET = 200")
    assert lab.session("grid.optim.lr=[0.5]").has_work
    with pytest.raises(InputError, match=r"{notes} is not a setting; did you mean 'note'"):
        lab.session("workload=[python, script.py, '{optim.lr}', '{notes}']")


def test_a_command_gets_true_as_it_was_written(lab):
    lab.study(workload=["echo", True, 1, 0.5], seeds=1)
    (task,) = lab.session().plan.tasks.values()
    assert task.stage.command == ("echo", "true", "1", "0.5")


@pytest.mark.parametrize("resources", [{"cpus": 64}, {"gpus": 1}])
def test_an_impossible_request_is_refused_before_any_training(lab, resources):
    two_stages(lab, resources=resources)
    with pytest.raises(InputError, match="the largest node has 2 CPUs"):
        lab.run(node=Resources(2))
    assert not lab.calls()
    assert Store(lab.store).studies() == []


@pytest.mark.parametrize(("asks", "steps", "saved"), [(True, 1, 1), (False, 2, 0)])
def test_a_run_that_is_stopped_in_its_first_step_may_still_checkpoint(lab, asks, steps, saved):
    lab.write(
        "train.py",
        f"""
        import time
        from lab_notes import note
        def train(config, run):
            time.sleep(1.5)
            for step in range(100):
                note()
                run.log(step, loss=1)
                run.log(step, accuracy=1)
                if {asks} and run.wants_checkpoint:
                    run.checkpoint()
        """,
    )
    lab.study(seeds=1)
    with mock.patch("studies.execution.beating.STOPPING", mock.Mock(is_set=lambda: True)):
        lab.run()
    assert lab.calls() == {"[]": steps}
    assert len(list(lab.store.glob("unfinished/*/*.json"))) == saved
