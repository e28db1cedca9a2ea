import json
import math
import shutil
from pathlib import Path

import pytest

from core.errors import InputError
from studies.drafting.sweeps import from_sweep
from studies.spec.loading import load_study

SCRIPT = """
from options import parse
from lab_notes import note
note(vars(parse()))
print({"loss": 0.5})
"""
OPTIONS = """
import argparse, os
def parse():
    add = (parser := argparse.ArgumentParser()).add_argument
    parser.add_argument("--lr", "-l", type=float, default=3e-4)
    parser.add_argument("--act", choices=["relu", "gelu"], default="relu")
    parser.add_argument("--no-bias", dest="bias", action="store_false")
    parser.add_argument("--sizes", type=int, nargs="+", default=(8, 4))
    parser.add_argument("--untyped", default=5)
    parser.add_argument("--name", default=os.path.basename(__file__))
    parser.add_argument("-j", type=int, default=2)
    parser.add_argument("--random-seed", type=int, default=42)
    return parser.parse_args()
"""
SWEEP = """
program: train.py
project: mine
method: bayes
run_cap: 20
metric: {name: val/acc, goal: maximize}
early_terminate: {type: hyperband, min_iter: 3}
parameters:
  epochs: {value: 5}
  seed: {values: [1, 2]}
  lr: {distribution: log_uniform_values, min: 1e-5, max: 0.1}
  decay: {distribution: log_uniform, min: -4, max: 0}
  dropout: {distribution: uniform, min: 0, max: 1}
  width: {distribution: q_uniform, min: 32, max: 256, q: 32}
  noise: {distribution: normal, mu: 0, sigma: 1}
  model:
    parameters:
      depth: {min: 1, max: 4}
      act: {values: [relu, gelu]}
"""


def test_a_script_from_argparse_runs_with_its_own_defaults_and_the_studys_seeds(lab):
    lab.write("train.py", SCRIPT)
    lab.write("options.py", OPTIONS)
    said = lab.ablata("new", "study", "--from", "train.py").out
    assert all(option in said for option in ("--untyped", "--name", "-j"))
    assert "# grid:" in (lab.folder / "study.yaml").read_text()
    assert not lab.run().failed
    defaults = {
        "lr": 3e-4,
        "act": "relu",
        "bias": True,
        "sizes": [8, 4],
        "untyped": 5,
        "name": "options.py",
        "j": 2,
    }
    seen = sorted((json.loads(call)[0] for call in lab.calls()), key=lambda found: found["random_seed"])
    assert seen == [defaults | {"random_seed": seed} for seed in range(3)]
    assert "exists already" in lab.ablata("new", "study", "--from", "train.py", status=2).err


def test_a_hydra_app_gets_its_groups_and_its_seed(lab):
    shutil.copytree(Path(__file__).parents[3] / "examples/hydra-lightning", lab.folder / "app")
    assert "Not carried" not in lab.ablata("new", "study", "--from", "app/train.py").out
    spec = load_study(lab.folder / "study.yaml").spec
    assert spec.workload == ["python", "app/train.py", "{overrides}", "seed={seed}"]
    assert spec.config == {"model": "mlp", "optimizer": "adam"}


def test_a_sweep_becomes_a_search_and_what_is_lost_is_listed(lab):
    lab.write("train.py", "")
    lab.write("sweep.yaml", SWEEP)
    said = lab.ablata("new", "study", "--from", "sweep.yaml").out
    assert "noise: a search has no normal" in said and "project" in said
    spec = lab.session().plan.study.spec
    assert spec.workload == ["python", "train.py", "{args}", "--seed={seed}"]
    assert (spec.seeds, spec.config, spec.search.trials) == ([1, 2], {"epochs": 5}, 20)
    assert (spec.search.objective, spec.search.early_stopping.after) == ({"val/acc": "max"}, 3)
    assert {key: one.model_dump(exclude_defaults=True) for key, one in spec.search.space.items()} == {
        "lr": {"low": 1e-5, "high": 0.1, "log": True},
        "decay": {"low": math.exp(-4), "high": 1.0, "log": True},
        "dropout": {"low": 0.0, "high": 1.0},
        "width": {"low": 32, "high": 256, "step": 32},
        "model.depth": {"low": 1, "high": 4, "step": 1},
        "model.act": {"choices": ["relu", "gelu"]},
    }


def test_a_grid_sweep_with_a_command_for_hydra(lab):
    text = "method: grid\nprogram: a.py\nparameters: {n: {min: 1, max: 3}}\n"
    text += "command: ['${env}', python, '${program}', '${args_no_hyphens}']"
    keys = from_sweep(lab.write("sweep.yaml", text), lab.folder).keys
    assert (keys["workload"], keys["grid"]) == (["python", "a.py", "{overrides}"], {"n": [1, 2, 3]})


@pytest.mark.parametrize("text", ["", "[1]", "parameters: {a: 1}", "parameters: {a: {min: 1}}"])
def test_what_is_no_sweep_is_refused(lab, text):
    with pytest.raises(InputError, match="isn't a"):
        from_sweep(lab.write("sweep.yaml", text), lab.folder)


@pytest.mark.parametrize("edit", [("bayes", "bayesian"), ("maximize", "max")])
def test_a_word_that_a_sweep_cannot_hold_is_refused_and_not_guessed(lab, edit):
    with pytest.raises(InputError, match=f"is '{edit[1]}'; choose from"):
        from_sweep(lab.write("sweep.yaml", SWEEP.replace(*edit)), lab.folder)
