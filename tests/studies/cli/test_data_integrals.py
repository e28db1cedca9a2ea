import json

import pytest
from typer.testing import CliRunner

from core.errors import InputError
from core.integration.corpus.splits import load_split
from core.integration.corpus.tables import read_integrals
from core.integration.expressions.parser import parse
from studies.builtin.data import app


def integrals(*arguments):
    result = CliRunner().invoke(app, ["integrals", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def corpus(tmp_path):
    integrals("build", "-o", tmp_path / "built", "--train", 60, "--valid", 7, "--test", 5)
    return tmp_path / "built"


def test_inspect_shows_the_make_up_and_checked_pairs(corpus):
    rows = json.loads(integrals("inspect", corpus, "--format", "json"))
    assert [(row["split"], row["pairs"]) for row in rows] == [("train", 60), ("valid", 7), ("test", 5)]
    rows = json.loads(integrals("inspect", corpus, "--rows", 2, "--verify", "--format", "json"))
    assert [row["verified"] for row in rows] == [True] * 6


def test_parquet_and_the_papers_files_come_back_with_their_splits(corpus, tmp_path):
    integrals("export", corpus, "-o", tmp_path / "text")
    assert len((tmp_path / "text/train/p_expr.txt").read_text().splitlines()) == 60
    for source in ("text", "built"):
        copy = tmp_path / f"from-{source}"
        integrals("build", "--pairs", tmp_path / source, "-o", copy)
        for split in ("train", "valid", "test"):
            assert sorted(map(str, load_split(copy, split))) == sorted(map(str, load_split(corpus, split)))


def test_the_papers_files_may_use_sympys_names(tmp_path):
    (tmp_path / "p_expr.txt").write_text("Add Mul 3 Pow x 2 1/2\r\n\r\n")
    (tmp_path / "p_intg.txt").write_text("+ ** x 3 div x 2")
    (integral,) = read_integrals(tmp_path)
    assert (integral.integrand, integral.antiderivative) == (parse("3x^2 + 1/2"), parse("x^3 + x/2"))
    (tmp_path / "p_intg.txt").write_text("x\nx\n")
    with pytest.raises(InputError, match=r"has 1 expressions and p_intg\.txt has 2"):
        read_integrals(tmp_path)


def test_a_table_may_hold_constants_and_a_spreadsheets_apostrophes(tmp_path):
    (tmp_path / "pairs.csv").write_text("integrand,antiderivative\n'-2x,'-x^2 + C\ncos x,sin x+c\n")
    assert [(row.integrand, row.antiderivative) for row in read_integrals(tmp_path / "pairs.csv")] == [
        (parse("-2x"), parse("-x^2")),
        (parse("cos x"), parse("sin x")),
    ]


def test_bad_input_is_refused_and_leaves_nothing(corpus, tmp_path):
    new = tmp_path / "new"
    (tmp_path / "few.csv").write_text("integrand,antiderivative\n1,x\n")
    (tmp_path / "cut.parquet").write_bytes((corpus / "train.parquet").read_bytes()[:100])
    for arguments, cause in [
        (["build", "-o", corpus], "already exists"),
        (["build", "-o", new, "--corpus", "other"], "--corpus"),
        (["build", "-o", new, "--train", 0], "--train"),
        (["build", "-o", new, "--pairs", tmp_path / "few.csv"], "too few"),
        (["build", "-o", new, "--pairs", tmp_path / "cut.parquet"], "as Parquet"),
        (["build", "-o", new, "--pairs", tmp_path / "absent.csv"], "cannot read"),
        (["export", tmp_path, "-o", new], "not a corpus"),
    ]:
        with pytest.raises(InputError, match=cause):
            integrals(*arguments)
        assert not new.exists()
