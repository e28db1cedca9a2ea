import csv
import io
import json
import shutil
import subprocess
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from core.errors import InputError
from studies.analysis import escaping, formats, wording
from studies.analysis.sheet import Cell, Sheet
from studies.analysis.text import as_text

NAMES = [
    "<script>",
    "a_b%c&",
    "=1+1",
    'x"; DROP',
    "../x",
    "[a]*|`~^$#{}\\",
    "-x--y",
    "@a;=b",
    "é β 漢\x1b[1m",
]
ROWS = pa.table({"=name": NAMES, "value": [-1.5] * len(NAMES), "count": [-3] * len(NAMES)})


def written(tmp_path, suffix, rows=ROWS):
    formats.write(rows, output=tmp_path / f"rows.{suffix}")
    return (tmp_path / f"rows.{suffix}").read_text()


def test_json_and_parquet_keep_values_exactly(tmp_path):
    assert json.loads(written(tmp_path, "json")) == ROWS.to_pylist()
    formats.write(ROWS, output=tmp_path / "rows.parquet")
    assert pq.read_table(tmp_path / "rows.parquet") == ROWS


def test_json_is_strict_and_loses_no_column(tmp_path):
    rows = pa.table([[float("nan")], [Decimal(7)], [[float("inf")]]], names=["a", "a", "a_1"])
    assert json.loads(written(tmp_path, "json", rows)) == [{"a": None, "a_2": 7, "a_1": [None]}]


@pytest.mark.parametrize("delimiter", ",;")
def test_no_csv_cell_is_a_formula(tmp_path, delimiter):
    cells = [
        cell for row in csv.reader(io.StringIO(written(tmp_path, "csv")), delimiter=delimiter) for cell in row
    ]
    assert {cell for cell in cells if cell[0] in "=+-@"} <= {"-1.5", "-3"}


def test_csv_keeps_numbers_and_harmless_text(tmp_path):
    rows = pa.table({"text": ["-12", "a_b%c&", 'x"; DROP', "a\rb"], "value": [-1e-9, -2.0, None, 0.1]})
    formats.write(rows, output=tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open(newline="") as file:
        assert list(csv.reader(file))[1:] == [
            ["-12", "-1e-09"],
            ["a_b%c&", "-2.0"],
            ['x"; DROP', ""],
            ["a\rb", "0.1"],
        ]


def test_markdown_renders_names_as_they_are(tmp_path):
    tokens = MarkdownIt().enable("table").parse(written(tmp_path, "md"))
    cells = [token.children for token in tokens if token.type == "inline"][3::3]
    assert [[(part.type, part.content) for part in cell] for cell in cells] == [
        [("text", escaping.terminal(name))] for name in NAMES
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_latex_compiles_with_booktabs_alone(tmp_path):
    names = [*NAMES, "".join(escaping.LATEX), "\\input{/nowhere}", "^^5cend", "a\n\nb"]
    rows = [[Cell(name), Cell("-1.5 ± 0.2", number=True, bold=True)] for name in names]
    sheet = Sheet(["[arm]", "a_b ↓"], rows, "one\ntwo %", names, {0: names[1], 2: ""})
    formats.write_sheets([sheet], formats.Format.latex, tmp_path / "table.tex")
    assert r"a\_b\%c\& & \textbf{$-$1.5\,$\pm$\,0.2}" in (tmp_path / "table.tex").read_text()
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("ab/, -漢\n", max_size=120), min_size=2, max_size=12), st.booleans())
def test_text_fits_its_width_and_loses_nothing(names, number):
    text = as_text(Sheet(names, [[Cell(name, number) for name in names]]), width=80)
    assert max(map(cell_len, text.splitlines())) <= 80
    assert text.count("漢") >= 2 * "".join(names).count("漢")


@pytest.mark.parametrize(
    ("value", "margin", "shown"),
    [
        (0.91234, 0.0312, "0.912 ± 0.031"),
        (0.91234, 0.0998, "0.91 ± 0.10"),
        (12345.6, 234.0, "12350 ± 230"),
        (-0.00001, 0.5, "0.00 ± 0.50"),
        (3.21e-7, 1.2e-8, "(3.21 ± 0.12)e-7"),
        (123456.0, None, "123456"),
        (None, None, "–"),
    ],
)
def test_digits_follow_the_uncertainty(value, margin, shown):
    assert wording.figure(value, margin) == shown


def test_a_file_that_cant_be_written_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="can't write"):
        formats.write(ROWS, output=tmp_path)


def test_a_further_block_leaves_out_its_blank_rows():
    rows = [[Cell(name), Cell("1" * 20, True), Cell(last, True)] for name, last in (("a", "–"), ("b", "2"))]
    first, second = as_text(Sheet(["arm", "x", "y"], rows), width=26).split("\n\n")
    assert len(first.splitlines()) == 4
    assert [line.split() for line in second.splitlines()[2:]] == [["b", "2"]]
