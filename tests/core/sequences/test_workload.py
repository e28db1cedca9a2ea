import subprocess
import sys
from collections import Counter

import pytest
from pydantic import ValidationError

from core.sequences.settings import SequenceSettings
from core.sequences.workload import WORKLOAD, direction
from studies.spec.loading import load_study, presets
from tests.sequence_models import trained

PRESETS = [name for name in presets() if load_study(name).spec.workload == "sequences"]


def stages(**config):
    return {stage.name: stage for stage in WORKLOAD.stages(SequenceSettings.model_validate(config))}


def test_planning_imports_no_pytorch():
    code = "import sys, core.sequences.workload; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_defaults_are_table_4s():
    config = stages(optim={"lr": 1e-4})["pretrain"].config
    optim = {key: config["optim"][key] for key in ("lr", "weight_decay", "schedule", "lr_decay")}
    assert optim == {"lr": 1e-4, "weight_decay": 1e-4, "schedule": "exponential", "lr_decay": 0.99}
    assert (config["train"]["batch"], config["model"]["dropout"], config["sampling"]["oeis_share"]) == (
        120,
        0.1,
        0,
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model": {"heads": 5}}, "5 heads don't divide the width 96"),
        ({"tasks": []}, "nothing to train"),
        ({"tasks": ["nspp", "nspp"]}, "nspp is listed twice"),
        ({"tasks": ["unmask"]}, "unmasking"),
        ({"train": {"batch": 6}}, "under 2 rows"),
        ({"sampling": {"oeis_share": 0.5}}, "needs data.oeis"),
        ({"data": {"size": 500}, "train": {"batch": 400}}, "half of data.size"),
    ],
)
def test_bad_settings_name_their_cause(config, message):
    with pytest.raises(ValidationError, match=message):
        SequenceSettings.model_validate(config)


def test_one_pretraining_serves_all_finetunes():
    plain, tuned = stages(), stages(finetune={"tasks": ["similarity", "nspp"], "optim": {"lr": 0.1}})
    assert tuned["pretrain"].config == plain["pretrain"].config
    assert (plain["pretrain"].prefix, tuned["pretrain"].prefix) == ("", "pretrain/")
    assert tuned["finetune-nspp"].needs == tuned["finetune-similarity"].needs == ("data", "pretrain")
    assert stages(tasks=[], finetune={"tasks": ["nspp"]})["finetune-nspp"].needs == ("data",)


def test_what_changes_nothing_makes_no_other_run():
    first = stages(tasks=["nspp", "unmasking"])
    assert first == stages(tasks=["unmasking", "nspp"], loss_weights={"complexity": 2})
    assert first["constant"] == stages(model={"layers": 1})["constant"]


def test_later_settings_leave_the_identity_of_stored_runs_alone_at_their_defaults():
    config = stages(tasks=["contrastive_unmasking"])["pretrain"].config
    assert not {"ratios", "lookup", "short_share"} & {*config["model"], *config["sampling"]}
    assert stages(model={"ratios": True})["pretrain"].config["model"]["ratios"]


def test_the_way_to_look_up_counts_only_where_it_is_used():
    tuned = {"finetune": {"tasks": ["nspp", "contrastive_unmasking"]}}
    first, second = stages(**tuned), stages(**tuned, model={"lookup": "graded"})
    assert [name for name in first if first[name] != second[name]] == ["finetune-contrastive_unmasking"]


def test_a_loss_names_the_settings_that_make_it_another_quantity():
    assert {"tasks", "loss_weights", "model.exact"} < set(WORKLOAD.measured_by("pretrain/valid/loss"))
    assert WORKLOAD.measured_by("valid/contrastive_unmasking/loss") == ["model.lookup"]
    assert not WORKLOAD.measured_by("valid/nspp/loss") and not WORKLOAD.measured_by("test/unmasking/log_mae")


def test_no_two_stages_report_one_name_and_every_score_has_a_direction():
    _, metrics, config = trained()
    training = [stage for stage in stages(**config).values() if stage.kind == "train"]
    names = Counter(stage.prefix + name for stage in training for name in metrics[stage.name])
    assert max(names.values()) == 1
    assert {name.rpartition("/")[2] for name in names if direction(name) is None} == {"pool"}
    assert {
        name for row in metrics if row not in [stage.name for stage in training] for name in metrics[row]
    } <= set(names)
    assert [direction(f"x/{name}") for name in ("log_re", "exact_5", "top1_rmse_5", "f1_prime")] == [
        "min",
        "max",
    ] * 2


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_names_only_metrics_that_exist(name):
    spec = load_study(name).spec
    SequenceSettings.model_validate(spec.config)
    reported = {metric for metrics in trained()[1].values() for metric in metrics}
    assert spec.primary and {*spec.primary, *(m for row in spec.published.values() for m in row)} <= reported
