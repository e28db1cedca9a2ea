import json
import math
import shutil

import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file

from core.errors import InputError
from core.sequences import baselines, train
from core.sequences.settings import TASK_NAMES, SequenceSettings
from core.sequences.workload import stages
from tests.fakes import FakeRun, finish
from tests.sequence_models import BEYOND, TINY, data_folder, oeis_file, trained


def weights(folder):
    return load_file(folder / "model.safetensors")


def same_encoder(first, second):
    first, second = weights(first), weights(second)
    return all(torch.equal(first[name], second[name]) for name in first if name.startswith("encoder."))


def start(folder, config, **inputs):
    stage = stages(SequenceSettings.model_validate(TINY | config))[1]
    run = FakeRun(folder, inputs={"data": data_folder(), **inputs})
    return run, (train.pretrain if stage.name == "pretrain" else train.finetune)(stage.config, run)


def test_each_finetune_reports_its_task_on_every_split():
    metrics = trained()[1]
    for task in TASK_NAMES:
        found = metrics[f"finetune-{task}"]
        assert {name.split("/")[1] for name in found} == {task} and all(map(math.isfinite, found.values()))
        # The test's OEIS file has no formulas and no labels.
        organic = set() if task in ("complexity", "similarity") else {"valid_oeis", "oeis"}
        if task in ("unmasking", "continuation"):
            organic |= {"valid_oeis_short", "oeis_short"}
        assert {name.split("/")[0] for name in found} == {"valid", "test", "joint", *organic}
    parts = [
        value
        for name, value in metrics["pretrain"].items()
        if name.startswith("valid/") and "/loss" in name[6:]
    ]
    assert len(parts) == 4 and metrics["pretrain"]["valid/loss"] == pytest.approx(sum(parts))


def test_only_similarity_keeps_the_encoder_frozen():
    folder = trained()[0]
    assert [
        task for task in TASK_NAMES if same_encoder(folder / "pretrain", folder / f"finetune-{task}")
    ] == ["similarity"]


def test_a_run_leaves_samples_and_embeddings():
    folder = trained()[0] / "pretrain"
    samples = pq.read_table(folder / "samples.parquet").to_pylist()
    assert samples[0]["sequence"].count("?") == len(samples[0]["predicted"].split(", ")) > 0
    points = pq.read_table(folder / "embeddings.parquet").to_pylist()
    assert len(points[0]["vector"]) == 16 and any(point["label"] == "prime" for point in points)


def test_a_short_training_beats_the_constants(tmp_path):
    config = {
        "model": TINY["model"] | BEYOND | {"exact": False, "pre_norm": True},
        "tasks": ["classification", "nspp", "unmasking"],
        "optim": {"lr": 0.01},
        "train": {"steps": 80, "batch": 24, "eval_every": 40},
    }
    run, steps = start(tmp_path, config)
    found, constant = finish(steps), baselines.constant(TINY["evaluation"], run)
    assert found["test/unmasking/log_mae"] < constant["test/unmasking/log_mae"] / 2
    assert found["test/classification/micro_f1"] > constant["test/classification/micro_f1"] + 0.1
    assert found["test/nspp/accuracy"] > constant["test/nspp/accuracy"] + 0.1
    assert [step for step, name, _ in run.points if name == "valid/loss"] == [40, 80]


def test_a_resumed_run_on_all_eight_tasks_ends_like_an_uninterrupted_one(tmp_path):
    config = {
        "data": {"oeis": str(oeis_file())},
        "model": TINY["model"] | BEYOND | {"dropout": 0.1},
        "tasks": TASK_NAMES,
        "sampling": {"oeis_share": 0.5, "augment": 0.5, "variants": 2, "prefixes": 0.3},
        "evaluation": {"items": 10, "loss_items": 10, "pool": 5},
    }
    whole = finish(start(tmp_path / "whole", config)[1])
    run, steps = start(tmp_path / "parts", config)
    run.wants_checkpoint = True
    next(steps)
    steps.close()
    assert finish(start(tmp_path / "parts", config)[1]) == whole
    torch.testing.assert_close(weights(tmp_path / "parts"), weights(tmp_path / "whole"), rtol=0, atol=0)


@pytest.mark.parametrize("tasks", [["nspp"], []])
def test_init_from_takes_the_exports_encoder_and_its_size(tmp_path, tasks):
    export = trained()[0]
    none = {"steps": 0, "batch": 8}
    config = {"init_from": "x", "model": {"dropout": 0}, "tasks": tasks, "train": none}
    finish(start(tmp_path, config | {"finetune": {"tasks": ["nspp"], "train": none}}, init_from=export)[1])
    assert same_encoder(export / "pretrain", tmp_path)
    model = json.loads((tmp_path / "config.json").read_text())["config"]["model"]
    assert (model["width"], model["dropout"]) == (16, 0)


def test_init_from_refuses_what_doesnt_fit(tmp_path):
    with pytest.raises(InputError, match="heads is 4, but the model of init_from has 2"):
        finish(start(tmp_path / "a", {"init_from": "x", "model": {"heads": 4}}, init_from=trained()[0])[1])
    with pytest.raises(InputError, match="holds no model"):
        finish(start(tmp_path / "b", {"init_from": "x"}, init_from=tmp_path / "a")[1])
    for name in "finetune-nspp", "finetune-unmasking":
        shutil.copytree(trained()[0] / name, tmp_path / "two" / name)
    with pytest.raises(InputError, match="name one of its folders"):
        finish(start(tmp_path / "c", {"init_from": "x"}, init_from=tmp_path / "two")[1])
