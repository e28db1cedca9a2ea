import shutil

import numpy as np
import pytest

from core.errors import InputError
from core.sequences.data.arrays import load_splits
from core.sequences.score_file import evaluate
from tests.sequence_models import data_folder, model_folders, trained


def write(path, lists):
    path.write_text("".join(f"s{row}: {', '.join(map(str, terms))}\n" for row, terms in enumerate(lists)))
    return path


def test_a_saved_model_scores_a_file_as_its_run_scored_the_same_sequences(tmp_path):
    path = write(tmp_path / "own.txt", load_splits(data_folder())["oeis_test"].terms.tolist())
    found = evaluate(model_folders(), path)
    in_runs = {
        name.replace("oeis/", "data/"): value
        for stage, metrics in trained()[1].items()
        for name, value in metrics.items()
        if stage.startswith("finetune") and name.startswith("oeis/")
    }
    assert {name: value for name, value, _ in found.scores} == pytest.approx(in_runs)
    rows = found.predictions
    errors = np.average(
        [row["log_mae"] for row in rows], weights=[len(row["hidden_terms"].split()) for row in rows]
    )
    assert errors == pytest.approx(in_runs["data/unmasking/log_mae"])


def test_short_sequences_count_where_they_can(tmp_path):
    path = write(tmp_path / "own.txt", [[1, 4, 9, 16, 25, 36], list(range(12)), [1, 2, 3]])
    found = evaluate(model_folders(), path)
    counts = {name: n for name, _, n in found.scores}
    assert (counts["data/continuation/exact"], counts["data/continuation/exact_5"]) == (2, 1)
    assert "data/nspp/accuracy" not in counts
    assert [(row["name"], row["last_term"]) for row in found.predictions] == [("s0", 36), ("s1", 11)]


def test_a_file_with_nothing_to_score_is_refused(tmp_path):
    with pytest.raises(InputError, match="5 known terms"):
        evaluate(model_folders(), write(tmp_path / "a.txt", [[1, 2, 3]]))
    with pytest.raises(InputError, match="nothing to score"):
        evaluate({"only": model_folders()["finetune-complexity"]}, write(tmp_path / "b.txt", [range(9)]))


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "pool.safetensors"])
def test_a_damaged_model_is_refused(tmp_path, name):
    folder = shutil.copytree(model_folders()["finetune-contrastive_unmasking"], tmp_path / "model")
    (folder / name).write_text("{}")
    with pytest.raises(InputError, match="model"):
        evaluate({"only": folder}, write(tmp_path / "a.txt", [range(20)]))
