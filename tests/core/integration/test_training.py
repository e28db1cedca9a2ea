import subprocess
import sys

import pyarrow.parquet as pq
import pytest
import torch

from core.errors import InputError
from core.integration.encodings.table import ENCODINGS
from core.integration.model import Integrator
from core.integration.settings import Blueprint, IntegrationSettings
from core.integration.values import SCALES
from core.integration.workload import WORKLOAD
from tests.fakes import run_stages
from tests.integrators import PAIRS, TINY, train


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_learns_a_few_pairs_by_heart(encoding, tmp_path):
    run, metrics = train(tmp_path, encoding, steps=200 if encoding == "value" else 60)
    scores = {name: value for name, value in metrics.items() if "loss" not in name}
    names = ("accuracy@1", "accuracy@3", "top1@3", "structure")
    assert scores == {f"{split}/{name}": 1 for split in ("train", "valid", "test") for name in names}
    curve = [value for _, name, value in run.points if name == "valid/loss"]
    assert curve[0] > curve[-1] == metrics["valid/loss"]
    assert all(WORKLOAD.direction(name) for _, name, _ in run.points)


def test_a_network_trained_on_terms_leaves_the_coefficients_to_least_squares(tmp_path):
    _, metrics = train(tmp_path, targets="terms", decode={"beams": [1], "solve": [1]})
    assert (metrics["test/accuracy@1"], metrics["test/solved@1"]) == (1 / 2, 1)
    with pytest.raises(ValueError, match=r"set decode\.solve"):
        IntegrationSettings(targets="terms")


def test_held_out_rows_that_cannot_be_asked_are_misses(tmp_path):
    unasked = [("", ""), ("3001", "* 3001 x"), ("sin " * 90 + "x", "x")]
    wrong_number = ("-18", "* -18 x")
    splits = {"textbook": [PAIRS[0], *unasked], "valid": [PAIRS[0], wrong_number]}
    run, metrics = train(tmp_path, "token", splits=splits)
    assert metrics["textbook/accuracy@3"] == 1 / 4
    assert (metrics["valid/accuracy@1"], metrics["valid/structure"]) == (1 / 2, 1)
    hit, miss = pq.ParquetFile(run.dir / "samples.parquet").read().to_pylist()
    assert hit == {"integrand": "2*x", "reference": "x^2", "prediction": "x^2", "verified": "yes"}
    assert (miss["integrand"], miss["verified"]) == ("-18", "no")


def test_the_length_grows_with_the_corpus_up_to_a_limit(tmp_path):
    run, _ = train(tmp_path / "a", steps=1, splits={"train": [("sin " * 90 + "x", "x")]})
    assert Integrator.load(run.dir).blueprint.length == 92
    with pytest.raises(InputError, match="limit is 512"):
        train(tmp_path / "b", steps=1, splits={"train": [("sin " * 600 + "x", "x")]})


def test_all_the_stages_run_from_a_study_s_config(tmp_path):
    data = {"train": 16, "valid": 4, "test": 4, "sympy": {"items": 0}, "rules": True}
    config = {"data": data, "model": TINY, "train": {"steps": 2}, "decode": {"beams": [2], "train_items": 0}}
    stages = run_stages(WORKLOAD, config | {"encoding": "digits"}, tmp_path)
    assert stages["rules"]["test/accuracy@1"] == 1
    metrics = stages["train"]
    names = ("accuracy@2", "top1@2", "structure")
    assert set(metrics) == {
        "valid/loss",
        *(f"{split}/{name}" for split in ("valid", "test") for name in names),
    }


def test_the_defaults_are_the_paper_s():
    settings = IntegrationSettings()
    model = settings.model
    assert (model.layers, model.width, model.ff, model.heads, model.dropout) == (3, 256, 2048, 4, 0.1)
    assert (settings.optim.lr, settings.optim.schedule, settings.train.batch) == (1e-4, "constant", 32)
    assert settings.train.steps == 50 * (18_000 // 32)
    assert not settings.decode.constrained
    assert Blueprint().length == 80


def test_value_settings_count_only_where_they_are_used():
    def stages(encoding, weight):
        return WORKLOAD.stages(IntegrationSettings(encoding=encoding, value={"weight": weight}))

    assert stages("digits", 1) == stages("digits", 2)
    assert stages("value", 1) != stages("value", 2)


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_a_value_scale_loses_no_coefficient(scale):
    numbers = torch.arange(-3000.0, 3001.0)
    assert torch.equal(scale.restore(scale.squash(numbers)).round(), numbers)


def test_planning_imports_nothing_heavy():
    code = "import sys, core.integration.workload; print({'torch', 'sympy', 'numpy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
