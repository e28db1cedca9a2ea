import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from core.errors import InputError
from core.sequences.data.entries import Entry
from core.sequences.data.readers import read_sequences
from studies.builtin.data import app

STRIPPED = gzip.compress(b"# OEIS\nA000027 ,1,2,3,4,\nA000079 ,1,2,4,8,\n")


def data(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--format", "json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def counts(rows):
    return {row["measure"]: row["count"] for row in rows}


def test_build_inspect_and_verify(tmp_path):
    path = tmp_path / "corpus.parquet"
    built = data("build", "-o", path, "--size", 700, "--recurrences", "--threads", 1)
    assert (counts(built)["sequences"], counts(built)["recurrences"]) == (800, 100)
    assert data("inspect", path, "--verify") == built
    table = pq.read_table(path)
    assert [row["formula"] for row in data("inspect", path, "--rows", 2)] == table["formula"][:2].to_pylist()
    assert [list(entry.terms) for entry in read_sequences(path)] == table["terms"].to_pylist()

    pq.write_table(table.drop_columns("formula").append_column("formula", pa.array(["x"] * 800)), path)
    with pytest.raises(InputError, match="not that formula's"):
        data("inspect", path, "--verify")


def test_import_keeps_gaps_ends_and_labels(tmp_path):
    (tmp_path / "b000007.txt").write_text(f"0 1\n1 2\n2 {10**15}\n")
    (tmp_path / "lists.txt").write_text("mine: 1, ?, 3\n")
    (tmp_path / "labels.csv").write_text("id,prime\nA000007,1\n")
    path = tmp_path / "all.parquet"
    files = [tmp_path / "b000007.txt", tmp_path / "lists.txt"]
    imported = data("import", *files, "--labels", tmp_path / "labels.csv", "-o", path)
    assert (counts(imported)["with gaps"], counts(imported)["ended by a term beyond 15 digits"]) == (1, 1)
    assert read_sequences(path) == [Entry("A000007", (1, 2), True, {"prime": 1}), Entry("mine", (1, None, 3))]
    assert data("inspect", path) == imported
    assert data("inspect", path, "--rows", 5)[1]["terms"] == "1, ?, 3"


def test_bad_arguments_write_nothing(tmp_path):
    with pytest.raises(InputError, match=r"--size.*500"):
        data("build", "-o", tmp_path / "a.parquet", "--size", 3)
    with pytest.raises(InputError, match=r"must end in \.parquet"):
        data("import", tmp_path / "a.gz", "-o", tmp_path / "a.gz")
    with pytest.raises(InputError, match="cannot read"):
        data("import", tmp_path / "absent", "-o", tmp_path / "a.parquet")
    assert not list(tmp_path.iterdir())


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        body, declared = {
            "/whole": (STRIPPED, len(STRIPPED)),
            "/short": (STRIPPED[:20], len(STRIPPED)),
            "/damaged": (STRIPPED[:20], 20),
            "/page": (b"<html>Busy</html>", 17),
            "/other": (b"1,2,3\n", 6),
            "/huge": (b"", 2**40),
        }.get(self.path, (None, 0))
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(declared))
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_download(mirror, tmp_path):
    assert counts(data("download", "--url", f"{mirror}/whole", "-o", tmp_path / "s.gz"))["sequences"] == 2
    assert (tmp_path / "s.gz").read_bytes() == STRIPPED


@pytest.mark.parametrize(
    ("route", "message"),
    [
        ("short", "ended after 20"),
        ("damaged", "/damaged is a damaged"),
        ("page", "/page holds no sequences"),
        ("other", "not OEIS's stripped file"),
        ("huge", "larger than the limit"),
        ("absent", "404"),
    ],
)
def test_a_bad_download_leaves_the_old_file(mirror, tmp_path, route, message):
    path = tmp_path / "s.gz"
    path.write_text("old")
    with pytest.raises(InputError, match=message):
        data("download", "--url", f"{mirror}/{route}", "-o", path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
