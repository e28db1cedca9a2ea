import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest
from pydantic import ValidationError

from core.errors import InputError
from core.sequences.data.arrays import load_long_terms, load_splits
from core.sequences.data.oeis import read_oeis
from core.sequences.data.settings import DataSettings, data_stage
from tests.fakes import FakeRun

REAL = Path(__file__).parents[5] / "shared/data/oeis"


def write_stripped(path, lists):
    path.write_text("".join(f"A{n:06} ,{','.join(map(str, terms))},\n" for n, terms in enumerate(lists)))
    return path


def run_stage(folder, **settings):
    stage = data_stage(DataSettings(**settings))
    inputs = {name: Path(path) for name, path in stage.files.items()}
    resolve_name(stage.function)(stage.config, FakeRun(folder, inputs=inputs))
    return load_splits(folder)


def rows(terms, lengths):
    return [tuple(row[:length].tolist()) for row, length in zip(terms, lengths, strict=True)]


def listed(splits, *names):
    return [row for name in names for row in rows(splits[name].terms, splits[name].lengths)]


def windows(lists):
    return {terms[start : start + 45] for terms in lists for start in range(len(terms) - 44)}


def random_lists(count, length):
    return np.random.default_rng(0).integers(-99, 99, (count, length)).tolist()


def test_no_evaluation_sequence_is_trained_on(tmp_path):
    alone = run_stage(tmp_path / "alone", size=2000, recurrences=True)
    assert list(alone) == ["train", "valid", "test"]
    # An OEIS made of the synthetic sequences: as they are, shifted, continued, and hidden in later terms.
    synthetic = listed(alone, "train", "valid", "test")
    noise = random_lists(len(synthetic), 50)
    forms = [
        lambda terms, other: [*terms, *other][:50],
        lambda terms, other: [*other[:3], *terms, *other],
        lambda terms, other: [*other[:20], *terms, *other],
    ]
    lists = [forms[n % 3](terms, noise[n]) for n, terms in enumerate(synthetic)]
    path = write_stripped(tmp_path / "stripped", lists)
    splits = run_stage(tmp_path / "both", size=2000, recurrences=True, oeis=str(path))

    assert listed(splits, "valid", "test") == listed(alone, "valid", "test")
    assert 0 < len(alone["train"]) - len(splits["train"]) < 0.2 * len(alone["train"])
    assert len(splits["oeis_train"]) < (read_oeis(path).splits == 0).sum()
    held_out = listed(splits, "valid", "test", "oeis_valid", "oeis_test")
    long = rows(*load_long_terms(tmp_path / "both"))
    training = listed(splits, "train", "oeis_train")
    assert [terms[:50] for terms in long] == listed(splits, "oeis_train") and max(map(len, long)) == 80
    assert not windows(long) & windows(held_out)
    assert not windows(training) & windows(listed(splits, "oeis_valid", "oeis_test"))
    for whole, starts in ((held_out, training), (training, held_out)):
        assert not set(whole) & {terms[:end] for terms in starts for end in range(10, 51)}


def test_no_short_evaluation_sequence_ends_as_anything_trained_on_goes(tmp_path):
    long, own = random_lists(900, 70)[:600], random_lists(900, 70)[600:]
    synthetic = listed(run_stage(tmp_path / "alone", size=1000), "train", "valid", "test")
    copies = [terms[shift:end] for terms in own for shift, end in ((0, 20), (3, 20), (5, 30))]
    lists = [
        *long,
        *copies,
        *(terms[40:60] for terms in long[:300]),
        *(terms[:25] for terms in synthetic[::2]),
    ]
    path = str(write_stripped(tmp_path / "stripped", lists))
    without = run_stage(tmp_path / "without", size=1000, oeis=path)
    splits = run_stage(tmp_path / "with", size=1000, oeis=path, oeis_short=True)

    def overlap(first, second):
        runs = {terms[start : start + 10] for terms in second for start in range(len(terms) - 9)}
        return {terms[-10:] for terms in first} & runs

    others = ("valid", "test", "oeis_valid", "oeis_test")
    assert listed(splits, *others) == listed(without, *others) and "oeis_short_test" not in without
    held_out, short = (
        listed(splits, "oeis_short_valid", "oeis_short_test"),
        listed(splits, "oeis_short_train"),
    )
    training = [*short, *listed(splits, "train"), *rows(*load_long_terms(tmp_path / "with"))]
    assert len(held_out) > 200 and len(short) > 1000 and max(map(len, short)) < 50
    assert not overlap(held_out, training) and not overlap(short, [*held_out, *listed(splits, *others)])


def test_chains_of_shifted_copies_share_a_split(tmp_path):
    lists = [terms[shift:] for terms in random_lists(300, 65) for shift in (0, 5, 15, 10)]
    splits = read_oeis(write_stripped(tmp_path / "stripped", lists)).splits.reshape(300, 4)
    assert (splits == splits[:, :1]).all()
    assert np.bincount(splits[:, 0]) / 300 == pytest.approx([0.8, 0.1, 0.1], abs=0.05)


def test_usable_sequences_and_their_labels(tmp_path):
    counting, top = list(range(50)), 10**15
    lists = [counting, [*counting, 7], counting[:49], [top, *counting], [1 - top, *counting, top]]
    labels = tmp_path / "labels.csv"
    labels.write_text("Labels\nID;Prime;polynomial\na000000;;1\nA000004;TRUE;0\n")
    oeis = read_oeis(write_stripped(tmp_path / "stripped", lists), labels)
    assert oeis.sequences.terms[:, 0].tolist() == [0, 1 - top]
    assert oeis.long_lengths.tolist() == [50, 51]
    assert oeis.sequences.labels.tolist() == [
        [1, -1, -1, -1, -1, -1, -1, 1, 1, 1],
        [0, -1, -1, 1, -1, -1, -1, 0, 1, 1],
    ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("id,prime\nA000000,2\n", "line 2: prime is '2'"),
        ("id,prime\nA000000,1\nA000000,0\n", "line 3: 'A000000' is there twice"),
        ("id,colour\nA000000,1\n", "some of these columns"),
        ("id,prime\nB7,1\n", "no id in"),
    ],
)
def test_bad_labels(tmp_path, table, message):
    (tmp_path / "labels").write_text(table)
    with pytest.raises(InputError, match=message):
        read_oeis(write_stripped(tmp_path / "stripped", [range(50)]), tmp_path / "labels")


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ([range(49)], "no sequence with 50 terms"),
        ([range(50)], "split empty"),
        ([range(50), "12x"], "line 2"),
    ],
)
def test_bad_oeis_files(tmp_path, lists, message):
    with pytest.raises(InputError, match=message):
        run_stage(tmp_path, size=500, oeis=str(write_stripped(tmp_path / "stripped", lists)))


def test_settings_keep_paths_out_of_the_config_and_import_little():
    stage = data_stage(DataSettings(oeis="a", oeis_labels="b"))
    assert (set(stage.config), stage.files) == (
        {"size", "seed", "recurrences"},
        {"oeis": "a", "oeis_labels": "b"},
    )
    with pytest.raises(ValidationError, match="oeis_labels needs oeis"):
        DataSettings(oeis_labels="b")
    code = "import sys, core.sequences.data.settings; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not REAL.exists(), reason="no copy of OEIS")
def test_real_oeis():
    oeis = read_oeis(REAL / "stripped.gz", REAL / "labels.csv.gz")
    assert len(oeis.sequences) == 75_673
    assert np.bincount(oeis.splits) / 75_673 == pytest.approx([0.8, 0.1, 0.1], abs=0.005)
