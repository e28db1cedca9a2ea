import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core import files
from core.errors import InputError
from core.files import parse_table, read_table, read_text, replacing

CLEAN = "id,note\nA1,one\nA2,two\n"
ROWS = [{"id": "A1", "note": "one"}, {"id": "A2", "note": "two"}]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        gzip.compress(CLEAN.encode(), mtime=0),
        ' ID , Note ,,\n"A1", one ,,\n,,,\n\nA2,two',
        "My table, from today\n\n" + CLEAN,
        "id\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
    ],
)
def test_tables_read_alike_however_they_were_saved(saved, content):
    assert [row.cells for row in read_table(saved(content), ["id"])] == ROWS


def test_rows_know_their_first_line(saved):
    rows = read_table(saved('Title\nid,note\n\nA1,"two\nlines"\nA2\n'), ["id"])
    assert [(row.line, row.cells["note"]) for row in rows] == [(4, "two\nlines"), (6, "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,note\nA1,one\n", "needs a header row with these columns: id"),
        ("", "needs a header row"),
        ("id,ID\n1,2\n", "line 1: the column 'id' is there twice"),
        ("id,note\nA1,one\nA2,two,three\n", "line 3: 3 cells under 2 columns"),
        ('id,note\nA1,"one\nA2,two\n', "line 2: cannot read this row"),
        ("id,note\nA1,café\n".encode("cp1252"), "line 2: this is not UTF-8"),
        (b"id,note\n" + b"A1,one\n" * 5000 + b"A2,\xe9\n", "line 5002: this is not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-6], "damaged or incomplete"),
    ],
    ids=range(8),
)
def test_bad_tables_are_refused_with_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content), ["id"])


def test_missing_files_and_folders_are_refused(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(InputError, match="cannot read"):
            read_text(path)


def test_limits(saved, monkeypatch):
    assert read_text(saved("1234"), limit=4) == "1234"
    with pytest.raises(InputError, match="larger than the limit"):
        read_text(saved("12345"), limit=4)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read_text(saved(gzip.compress(bytes(101))), limit=100)
    monkeypatch.setattr(files, "MAX_LINES", 3)
    with pytest.raises(InputError, match="limit of 3 lines"):
        read_text(saved("\n" * 4))


def test_a_gzip_bomb_is_refused_long_before_the_size_limit(saved):
    ten_gigabytes = gzip.compress(bytes(2**20)) * 10_000
    with pytest.raises(InputError, match="more than 100 times its size"):
        read_text(saved(ten_gigabytes))


CELLS = st.text('ab1 ,;\t"\n', min_size=1).map(str.strip).filter(bool)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELLS, CELLS), max_size=4), st.sampled_from(",;\t"))
def test_whatever_csv_writes_is_read_back(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([("id", "note"), *rows])
    assert [tuple(row.cells.values()) for row in parse_table(text.getvalue(), ["id"], "table")] == rows


def test_a_failed_write_leaves_the_old_file(saved):
    path = saved("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    with replacing(path) as partial:
        partial.write_text("new")
    assert path.read_text() == "new"
    assert list(path.parent.iterdir()) == [path]
