import torch

from core.sequences.augment import CHANGES, OVERLAP, variants
from core.sequences.data.arrays import TERM_LIMIT, load_splits
from core.sequences.sampling import Sampler
from core.sequences.settings import TrainingSettings
from core.sequences.workload import WORKLOAD
from tests.fakes import run_stages
from tests.sequence_models import TINY, data_folder


def questions(tasks, batch=400, **sampling):
    settings = TrainingSettings(tasks=tasks, train={"batch": batch}, sampling=sampling)
    torch.manual_seed(0)
    return Sampler(data_folder(), settings, 0, "cpu")(torch.arange(batch))


def rows(*splits):
    found = load_splits(data_folder())
    return {tuple(row) for split in splits for row in found[split].terms.tolist()}


def runs(sequences):
    return {row[start : start + OVERLAP] for row in sequences for start in range(51 - OVERLAP)}


def test_a_batch_is_divided_among_the_tasks():
    four = TrainingSettings()
    assert list(four.task_rows(120).values()) == [30] * 4
    assert list(TrainingSettings(tasks=four.tasks[1:]).task_rows(120).values()) == [40] * 3
    assert TrainingSettings(tasks=["nspp", "unmasking"], shares={"nspp": 3}).task_rows(8) == {
        "nspp": 6,
        "unmasking": 2,
    }
    assert all(sum(four.task_rows(batch).values()) == batch for batch in range(8, 200))


def test_arms_see_the_same_rows():
    train = torch.from_numpy(load_splits(data_folder())["train"].terms[:120])
    for tasks in ["unmasking"], ["classification", "complexity", "unmasking"]:
        assert torch.equal(torch.cat([asked.terms for asked in questions(tasks, 120).values()]), train)


def test_next_part_trains_on_whole_sequences_only():
    assert (questions(["nspp"], prefixes=1)["nspp"].lengths == 50).all()


def test_prefixes_have_any_length_from_five_and_end_in_a_hidden_term():
    asked = questions(["classification"], 900, prefixes=1)["classification"]
    shown = asked.view.visible.sum(1)
    assert set(shown.tolist()) == set(range(5, 50))
    assert torch.equal(asked.hidden.nonzero()[:, 1], shown)


def test_oeis_is_mixed_into_the_named_tasks_only():
    asked = questions(["complexity", "unmasking"], oeis_share=0.7)
    organic = rows("oeis_train")
    shares = {task: sum(tuple(row) in organic for row in asked[task].terms.tolist()) / 200 for task in asked}
    assert shares["complexity"] == 0 and 0.6 < shares["unmasking"] < 0.8


def test_short_sequences_are_a_share_of_the_oeis_rows_where_a_task_can_take_them(tmp_path):
    lists = torch.randint(10**6, (400, 50), generator=torch.Generator().manual_seed(0)).tolist()
    lines = (",".join(map(str, terms[: 50 if row % 2 else 10 + row % 7])) for row, terms in enumerate(lists))
    (tmp_path / "oeis").write_text("\n".join(lines))
    config = TINY | {
        "data": {"size": 500, "oeis": str(tmp_path / "oeis"), "oeis_short": True},
        "tasks": ["continuation", "nspp"],
        "sampling": {"oeis_share": 1, "short_share": 0.3},
    }
    metrics = run_stages(WORKLOAD, config, tmp_path)["pretrain"]
    assert {name.split("/")[1] for name in metrics if "short" in name} == {"continuation", "loss"}
    assert {"oeis_short/continuation/exact", "valid_oeis_short/continuation/loss"} < set(metrics)
    settings = TrainingSettings(tasks=config["tasks"], train={"batch": 400}, sampling=config["sampling"])
    torch.manual_seed(0)
    asked = Sampler(tmp_path / "data", settings, 0, "cpu")(torch.arange(400))
    assert 0.2 < (asked["continuation"].lengths < 50).float().mean() < 0.4
    assert (asked["nspp"].lengths == 50).all()


def test_no_evaluation_sequence_is_trained_on():
    asked = questions(["unmasking"], 1000, oeis_share=0.6, augment=0.7)["unmasking"]
    assert not {tuple(row) for row in asked.terms.tolist()} & rows("valid", "test", "oeis_valid", "oeis_test")


def test_a_variant_that_is_a_held_out_sequence_is_dropped():
    held_out = rows("oeis_valid", "oeis_test")
    # The file holds each sequence's partial sums too, so some variants would leak.
    assert any(tuple(torch.tensor(row).cumsum(0).tolist()) in held_out for row in rows("oeis_train"))
    drawn = variants(data_folder(), 20, 0, "cpu")
    assert 0.9 < len(drawn) / (20 * len(rows("oeis_train"))) < 1
    assert not runs(map(tuple, drawn.tolist())) & runs(held_out)
    assert torch.equal(drawn, variants(data_folder(), 20, 0, "cpu"))


def test_no_change_overflows():
    terms = torch.full((2, 50), TERM_LIMIT - 1)
    for change in CHANGES:
        changed = change(terms, torch.arange(50), lambda low, high: torch.full((2, 1), high))
        assert changed.min() >= 0 and changed.max() < 100 * TERM_LIMIT
