import json
import zipfile

import pytest

from core.errors import InputError
from studies.shipping.bundle import Bundle


def shipped(lab):
    Bundle(lab.session().plan).write_archive(path := lab.folder.parent / f"{lab.folder.name}.zip")
    with zipfile.ZipFile(path) as archive:
        start = f"files{lab.folder}/"
        names = {name.removeprefix(start) for name in archive.namelist() if name.startswith(start)}
        left = {
            name.removeprefix(f"{lab.folder}/")
            for name in json.loads(archive.read("study.json"))["left_behind"]
        }
    return {name for name in names if name and not name.endswith("/")} - {"lab_notes.py"}, left - {
        "calls.txt"
    }


def test_what_code_and_settings_name_is_shipped_and_keys_are_not(lab):
    lab.write("train.py", "def train(config, run): load('conf', 'splits/*.txt', '.env')")
    lab.write("conf/model.yaml", "vocabulary: words.txt")
    for name in ("words.txt", "a.csv", "b.csv", "splits/1.txt", "splits/x.bin", ".env", "credentials.json"):
        lab.write(name, "")
    lab.study(grid={"data": ["a.csv", "b.csv"]})
    assert shipped(lab) == (
        {"train.py", "conf/model.yaml", "words.txt", "a.csv", "b.csv", "splits/1.txt"},
        {"splits/x.bin", ".env", "credentials.json"},
    )


def test_what_is_too_large_is_named_before_anything_is_sent(lab, monkeypatch, caplog):
    monkeypatch.setattr("studies.shipping.choosing.MAX_GUESSED_BYTES", 1000)
    lab.write("train.py", "def train(config, run): save('outputs')")
    lab.write("outputs/old.pt", "x" * 2000)
    lab.study()
    assert shipped(lab) == ({"train.py"}, {"outputs"})
    assert "outputs is too large to ship" in caplog.text

    monkeypatch.setattr("studies.shipping.bundle.MOST_BYTES", 1000)
    lab.write("set.bin", "x" * 10**6)
    lab.study(config={"data": "set.bin"})
    with pytest.raises(InputError, match=r"largest: .*/set\.bin"):
        shipped(lab)
