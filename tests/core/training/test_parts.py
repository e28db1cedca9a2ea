import pytest
import torch
from torch import nn

from core.errors import InputError
from core.training.checkpoint import CONFIG, WEIGHTS, load_config, load_weights, save_config, save_weights
from core.training.order import DataOrder
from core.training.randomness import initialise
from core.training.settings import OptimSettings
from tests.core.training.toy import toy_model

CPU = torch.device("cpu")


def test_schedules():
    def rates(**settings):
        return [OptimSettings(lr=1, **settings).rate(step, 6, 2) for step in range(6)]

    assert rates(warmup=4) == [0.25, 0.5, 0.75, 1, 1, 1]
    assert rates(schedule="exponential", lr_decay=0.5) == [1, 1, 0.5, 0.5, 0.25, 0.25]
    assert rates(schedule="cosine", warmup=2) == pytest.approx([0.5, 1, 1, 0.85355, 0.5, 0.14645], abs=1e-5)
    assert rates(schedule="cosine", warmup=6)[-1] == 1


def test_each_epoch_is_a_new_permutation_that_can_be_entered_anywhere():
    def order(seed):
        return DataOrder(14, 4, seed, CPU, lambda rows: rows.max(1).values.tolist())

    walked = order(0)
    batches = [walked.at(step) for step in range(6)]
    first, second = (torch.cat([rows for rows, _ in half]).tolist() for half in (batches[:3], batches[3:]))
    assert len(set(first)) == len(set(second)) == 12
    assert first != second
    assert all(bucket == rows.max() for rows, bucket in batches)
    assert torch.equal(order(0).at(4)[0], batches[4][0])
    assert not torch.equal(order(1).at(4)[0], batches[4][0])


def test_fewer_examples_than_a_batch():
    assert sorted(DataOrder(3, 8, 0, CPU).at(5)[0].tolist()) == [0, 1, 2]
    with pytest.raises(InputError, match="no examples"):
        DataOrder(0, 8, 0, CPU)


def test_arms_with_one_seed_start_their_shared_parts_alike():
    shallow, deep = toy_model(7).state_dict(), toy_model(7, layers=2).state_dict()
    assert all(torch.equal(weight, deep[name]) for name, weight in shallow.items())
    name = "encoder.blocks.0.feed_forward.up.weight"
    assert not torch.equal(deep[name], deep[name.replace("0", "1")])
    assert not torch.equal(shallow[name], toy_model(8).state_dict()[name])


def test_a_weight_that_the_seed_would_miss_is_refused():
    with pytest.raises(TypeError, match="reset_parameters"):
        initialise(nn.ParameterList([torch.randn(2)]), 0)


def test_a_model_folder_is_read_back_whole_or_in_part(tmp_path):
    saved, loaded = toy_model(0), toy_model(1)
    save_weights(saved, tmp_path)
    save_config(tmp_path, "sequences", {"layers": 1})
    load_weights(loaded["encoder"], tmp_path, prefix="encoder.")
    torch.testing.assert_close(loaded["encoder"].state_dict(), saved["encoder"].state_dict(), rtol=0, atol=0)
    assert load_config(tmp_path, "sequences") == {"layers": 1}
    with pytest.raises(InputError, match="is for sequences, not integration"):
        load_config(tmp_path, "integration")
    with pytest.raises(InputError, match="don't fit"):
        load_weights(toy_model(0, layers=2), tmp_path)


@pytest.mark.parametrize(
    "content", [None, b"", b"[1]", b"\xff\x00", b'{"format": 9, "workload": "w", "config": {}}']
)
def test_a_damaged_model_folder_is_bad_input(tmp_path, content):
    for name in (CONFIG, WEIGHTS) if content is not None else ():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError):
        load_config(tmp_path, "w")
    with pytest.raises(InputError):
        load_weights(toy_model(0), tmp_path)
