"""Scripts that know nothing of Ablata: how they are called, read, stopped and resumed."""

import json
import re
import signal

import pytest

from core.errors import InputError
from studies.execution import silences
from studies.store.running import Heartbeat

SCRIPT = ["python", "train.py"]
PLAIN = """
import sys
from lab_notes import note
note(sys.argv[1:])
open("model.txt", "w").write("weights")
for step in (0, 10):
    print(f"step {step}: train loss {2 - step / 10:.3f}, val loss {3 - step / 10:.3f}")
"""
FOLLOWED = "step {step}: train loss {train_loss}, val loss {val_loss}"


def test_a_silent_study_stops_at_once_and_the_proposed_line_computes_nothing_again(lab):
    lab.write("train.py", PLAIN)
    keys = {"workload": [*SCRIPT, "{seed}"], "seeds": 6}
    lab.study(**keys)
    for calls in (1, 0):
        with pytest.raises(InputError, match="reported no result") as refusal:
            lab.run(workers=1)
        assert lab.calls().total() == calls
    assert "step 10: train loss 1.000, val loss 2.000" in str(refusal.value)
    proposed = json.loads(re.search(r"read: (.*)", str(refusal.value))[1])
    assert proposed == [FOLLOWED]

    lab.study(**keys, read="test loss {test_loss}")
    with pytest.raises(InputError, match="reported no result"):
        lab.run()
    lab.study(**keys, read=proposed)
    assert (lab.run().computed, lab.calls().total()) == (5, 5)
    assert lab.values("val_loss") == [2] * 6

    lab.study(**keys, read="step {step}: train loss {mended}")
    assert (lab.run().computed, lab.calls().total()) == (0, 0)
    assert lab.sql("SELECT DISTINCT metric, value FROM metrics") == [("mended", 1)]
    assert lab.sql("SELECT DISTINCT metric, step FROM curves ORDER BY step") == [
        ("mended", 0),
        ("mended", 10),
    ]
    lab.ablata("clean", "--yes")
    assert [path.read_text() for path in lab.store.rglob("model.txt")] == ["weights"] * 6


def test_two_studies_read_one_run_each_in_its_own_way(lab):
    lab.write("train.py", PLAIN + "print({'acc': 0.5})")
    for name, pattern in (("one", "train loss {v}"), ("two", "val loss {v}")):
        lab.study(name=name, workload=SCRIPT, seeds=1, read=pattern)
        lab.run()
    assert lab.calls().total() == 1
    assert lab.sql("SELECT v, acc FROM one") + lab.sql("SELECT v, acc FROM two") == [(1, 0.5), (2, 0.5)]


def test_one_silent_arm_fails_alone_until_it_is_asked_for_again(lab):
    lab.write("train.py", "from lab_notes import note\ndef train(c, run):\n note()\n if c['x']: return c")
    lab.study(grid={"x": [0, 1, 2]}, seeds=1)
    summary = lab.run()
    assert (summary.computed, list(summary.failed), lab.calls().total()) == (2, ["x=0/seed-0/train"], 3)
    assert lab.run().failed and not lab.calls()
    assert lab.run(recompute=True).failed and lab.calls().total() == 1


@pytest.mark.parametrize("last", ["float('nan')", "None"])
def test_a_script_that_ends_on_no_number_has_diverged(lab, last):
    lab.write("train.py", f"import json\nfor v in 0.1, {last}: print(json.dumps({{'loss': v, 'acc': 1}}))")
    lab.study(workload=SCRIPT, seeds=1)
    assert lab.run().diverged == 1
    assert lab.sql("SELECT * FROM metrics") == []


def test_both_streams_and_event_files_are_read_from_a_function_too(project):
    project.write(
        "train.py",
        """
        import sys
        from tensorboard.summary import Writer
        def train(config, run):
            writer = Writer("runs/now")
            for step in range(3):
                writer.add_scalar("reward", step, step)
            writer.close()
            print({"on_error": 1.5}, file=sys.stderr)
        """,
    )
    project.study(seeds=1)
    project.run()
    assert project.sql("SELECT reward, on_error FROM study") == [(2, 1.5)]
    assert project.sql("SELECT step FROM curves ORDER BY 1") == [(0,), (1,), (2,)]


def test_args_say_true_false_and_null_as_the_scripts_parser_expects(lab):
    lab.write(
        "train.py",
        """
        import argparse
        from lab_notes import note
        add = (parser := argparse.ArgumentParser()).add_argument
        add("--typed", type=bool, default=True)
        add("--stored", action="store_true")
        add("--optional", action=argparse.BooleanOptionalAction, default=True)
        add("--worded", type=lambda text: text == "True", default=True, nargs="?", const=True)
        add("--limit", type=int, default=7)
        add("--optim.lr", type=float)
        add("--sizes", type=int, nargs="+")
        add("--name")
        note(*vars(parser.parse_args()).values())
        print({"v": 1.0})
        """,
    )
    flags = ("typed", "stored", "optional", "worded")
    lab.study(
        workload=[*SCRIPT, "{args}"],
        config={"limit": None, "optim": {"lr": 1e-5}, "sizes": [1, 2], "name": "-a $(b) 'c"},
        variants={str(value): dict.fromkeys(flags, value) for value in (True, False)},
        seeds=1,
    )
    assert not lab.run().failed
    assert set(lab.calls()) == {json.dumps([*[v] * 4, 7, 1e-5, [1, 2], "-a $(b) 'c"]) for v in (True, False)}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import sys; assert sys.argv[1] == 'False'", "AssertionError"),
        (
            "import argparse; p = argparse.ArgumentParser(); p.add_argument('x'); "
            "p.add_argument('--flag', type=bool); p.parse_args()",
            "flag is false in the study, but was read as True",
        ),
    ],
)
def test_a_failure_shows_its_cause_and_the_command_line(lab, source, cause):
    lab.write("train.py", source)
    lab.study(workload=[*SCRIPT, "{flag}", "--flag", "{flag}"], config={"flag": False}, seeds=1)
    ((first, second, *_),) = (error.split("\n") for error in lab.run().failed.values())
    assert cause in first
    assert second == "$ python train.py false --flag false"


def test_a_varied_setting_that_a_run_placeholder_hides_is_refused(lab):
    lab.write("train.py", "")
    lab.study(workload=[*SCRIPT, "{seed}"], grid={"seed": [11, 22]})
    with pytest.raises(InputError, match="list them under `seeds`"):
        lab.session()


def test_a_line_for_a_shell_runs_and_gets_its_settings_as_text(lab):
    lab.write("train.py", "import sys; print({'v': float(sys.argv[1] == '--name=a; b')})")
    lab.study(workload=["bash", "-c", "cd . && python train.py {args}"], config={"name": "a; b"}, seeds=1)
    lab.run()
    assert lab.values() == [1]


def test_overrides_reach_hydra_whatever_they_hold(lab):
    lab.write("conf/config.yaml", "defaults: [dataset: a, _self_]\noptim: {lr: 1, betas: []}\nnotes: ''")
    for name in "ab":
        lab.write(f"conf/dataset/{name}.yaml", f"name: {name}\nbatch: 1")
    lab.write(
        "train.py",
        """
        import hydra, omegaconf
        from lab_notes import note
        @hydra.main("conf", "config", None)
        def main(config):
            note(omegaconf.OmegaConf.to_container(config))
            print({"v": 1.0})
        main()
        """,
    )
    notes = ["a,b c", "1", "true", "it's \\' \\", {"x": [1, None]}, "é=[{"]
    config = {"dataset": "b", "dataset.batch": 8, "optim": {"lr": 1e-5, "betas": [0.9, 0.99]}, "notes": notes}
    lab.study(workload=[*SCRIPT, "{overrides}"], config=config, seeds=1)
    assert not lab.run().failed
    (seen,) = map(json.loads, lab.calls())
    assert seen == [{"dataset": {"name": "b", "batch": 8}, "optim": config["optim"], "notes": notes}]
    (error,) = lab.run("config.absent=1").failed.values()
    assert "Could not override 'absent'" in error.partition("\n")[0]


ENDLESS = {
    "train.py": "import itertools\nfor step in itertools.count(): print({'step': step, 'v': step / 2})",
    "train.py:ours": "def ours(c, run):\n    for step in range(10**9): run.log(step, v=step / 2)",
    "train.py:tunes": "def tunes(c):\n    for step in range(1, 10**9): yield {'v': step / 2}",
}


@pytest.mark.parametrize("workload", ENDLESS)
def test_stop_ends_code_that_would_train_for_ever_at_the_same_point_each_time(lab, workload):
    lab.write("train.py", ENDLESS[workload])
    lab.study(workload=workload if ":" in workload else SCRIPT, stop={"step": 100}, seeds=1)
    lab.run()
    assert lab.values() == [50]
    assert lab.sql("SELECT max(step) FROM curves") == [(100,)]
    lab.run("stop={v: 7}")
    assert lab.values() == [7]


def test_a_deadlock_ends_at_the_timeout_and_shows_where_it_is(lab):
    lab.write("train.py", "import threading\ndef train(config, run):\n    threading.Event().wait()")
    lab.study(timeout="2s", seeds=1)
    (error,) = lab.run().failed.values()
    assert error.startswith("it ran for longer than its `timeout` of 2 s")
    assert 'train.py", line 3 in train' in error


def test_a_run_that_is_silent_far_longer_than_its_peers_is_named_once(lab, caplog):
    lab.write("train.py", "def train(config, run): pass")
    lab.study()
    schedule = lab.session().schedule
    watch, (talking, stuck) = silences.Silences(schedule), schedule.plan.tasks
    for seconds in range(0, 100, 2):
        outputs = {talking: str(seconds), stuck: "loading"}
        fields = {"fraction": None, "seconds": seconds, "device": None, "node": None}
        watch.update({key: Heartbeat(run_id=key, output=text, **fields) for key, text in outputs.items()})
    assert [message.partition(" s,")[0] for message in caplog.messages] == [
        "default/seed-1/train has been silent for 32"
    ]


def test_breakpoint_fails_a_study_and_works_under_debug_which_stores_nothing(lab):
    lab.write(
        "train.py",
        """
        from lab_notes import note
        def first(config, run):
            note("first")
            (run.dir / "n").write_text("40")
        def second(config, run):
            n = int((run.upstream / "n").read_text()) + config["x"] + run.seed
            breakpoint()
            return {"v": n}
        """,
    )
    stages = [
        {"name": "a", "workload": "train.py:first", "uses": []},
        {"name": "b", "workload": "train.py:second"},
    ]
    lab.study(stages=stages, grid={"x": [1, 2]}, seeds=1)
    assert all("use `ablata debug`" in error for error in lab.run().failed.values())
    stored, _ = sorted(lab.store.rglob("*")), lab.calls()
    for seed, calls in ((0, 0), (5, 1)):
        process = lab.start("debug", "study.yaml", "--arm=x=2", f"--seed={seed}", stdin=-1)
        out, err = process.communicate("p n * 10\ncontinue\n")
        assert f"(Pdb) {420 + 10 * seed}" in out, err
        assert f"x=2/seed-{seed}/b is done: v {42 + seed}" in err
        assert lab.calls().total() == calls
    assert sorted(lab.store.rglob("*")) == stored


RESUMING = """
import json, os, time
from lab_notes import note
os.makedirs("out", exist_ok=True)
start = json.load(open("out/last.ckpt")) if os.path.exists("out/last.ckpt") else 0
note("from", start)
for epoch in range(start + 1, 9):
    for batch in range(2):
        print(f"batch {batch} loss {100 - 2 * epoch - batch}")
    with open("out/last.ckpt", "w") as file:
        time.sleep(0.05)
        json.dump(epoch, file)
    note("saved")
    time.sleep(0.5 if start == 0 else 0)
"""


def test_ctrl_c_saves_the_files_that_a_script_resumes_from(lab):
    lab.write("train.py", RESUMING.replace("range(start + 1, 9)", "range(start + 1, 9 if start else 99)"))
    keys = {"workload": SCRIPT, "seeds": 1, "read": "batch {step} loss {v}"}
    lab.study(**keys, checkpoints="out/*.ckpt")
    process = lab.start("run", "study.yaml")
    lab.wait_for_calls(2, process)
    process.send_signal(signal.SIGINT)
    assert "start over" not in process.communicate()[1]
    saved = lab.calls()['["saved"]']
    lab.run()
    (start,) = (json.loads(call)[1] for call in lab.calls() if "from" in call)
    assert start == saved > 0
    values = [value for (value,) in lab.sql("SELECT value FROM curves ORDER BY step")]
    assert set(values) >= set(range(83, 99))
    assert lab.values() == values[-1:]
