from collections import Counter
from itertools import combinations
from statistics import fmean

import pytest

from core.errors import InputError
from core.integration.corpus import build as building
from core.integration.corpus import elementary, polynomials, samples
from core.integration.corpus.build import build, build_stage
from core.integration.corpus.settings import CorpusSettings, DataSettings, baseline_stages, data_stage
from core.integration.corpus.splits import load_split, spell, split_names
from core.integration.corpus.tables import parse_prefix
from core.integration.corpus.workers import ordered_map
from core.integration.expressions import polynomial
from core.integration.expressions.normal import normal_form
from core.integration.expressions.parser import parse
from core.integration.expressions.printer import to_text
from core.integration.expressions.tree import read_tokens
from core.integration.verification import verify
from tests.fakes import FakeRun

SMALL = {"train": 700, "valid": 100, "test": 100}


@pytest.fixture(scope="module", params=["polynomial", "elementary"])
def corpus(request):
    settings = CorpusSettings(corpus=request.param, **SMALL)
    return settings, build(settings)


def test_sizes_are_exact_and_no_integrand_is_in_two_splits(corpus):
    _, splits = corpus
    assert {name: len(rows) for name, rows in splits.items()} == SMALL
    assert len({row.integrand for rows in splits.values() for row in rows}) == 900
    identity = building.GENERATORS[corpus[0].corpus].identity
    values = [{identity(parse_prefix(row.integrand)) for row in rows} for rows in splits.values()]
    assert not any(first & second for first, second in combinations(values, 2))


def test_pairs_are_right_and_typed_integrands_look_like_stored_ones(corpus):
    settings, splits = corpus
    for row in splits["valid"] + splits["test"]:
        integrand = parse_prefix(row.integrand)
        assert verify(integrand, parse_prefix(row.antiderivative)), row
        assert normal_form(parse(to_text(integrand)), settings.corpus) == integrand


def test_held_out_integrands_are_removed_by_value(corpus, tmp_path):
    settings, splits = corpus
    known = [to_text(parse_prefix(row.integrand)) for row in splits["train"][:20]]
    one = "(x + 1 - x)" if settings.corpus == "polynomial" else "(sin^2 x + cos^2 x)"
    lines = [f"{'Skip' if i % 2 else 'Book'}-{i}\t({text}) {one}" for i, text in enumerate(known)]
    table = tmp_path / "table.tsv"
    table.write_text("\n".join(["source\tintegrand", *lines, "Book-x\terf(x)"]))
    held = build(settings.model_copy(update={"textbook_skip": ("Skip-",)}), textbook=table)
    assert sorted(bool(row.integrand) for row in held.pop("textbook")) == [False] + [True] * 10
    assert {name: len(rows) for name, rows in held.items()} == SMALL
    left = {row.integrand for rows in held.values() for row in rows}
    assert not left & {row.integrand for row in splits["train"][:20]}


def test_workers_do_not_change_the_corpus(monkeypatch):
    monkeypatch.setattr(building, "PAIRS_PER_WORKER", 100)
    settings = CorpusSettings(**SMALL | {"train": 1500})
    assert build(settings, workers=2) == build(settings) != build(settings.model_copy(update={"seed": 1}))


def test_an_elementary_chunk_is_the_same_in_a_fresh_process():
    """Caches are warm here and cold there, and strings hash differently."""
    assert list(ordered_map(elementary.draw_chunk, ["0/0"], 1, isolated=True)) == [
        elementary.draw_chunk("0/0")
    ]


def test_every_family_gives_pairs_within_the_limits():
    rows = [row for _, row in elementary.draw_chunk("0/0")]
    assert {row.source for row in rows} == set(elementary.FAMILIES)
    assert max(len(row.integrand.split()) for row in rows) <= elementary.MAX_INTEGRAND
    assert max(len(row.antiderivative.split()) for row in rows) <= elementary.MAX_ANSWER


def test_the_polynomial_corpus_has_the_stated_limits_and_shape():
    rows = build(CorpusSettings(**SMALL | {"train": 3000}))["train"]
    answers = [polynomial.expand(parse_prefix(row.antiderivative)) for row in rows]
    assert all(min(answer) >= 1 and max(answer) <= 12 for answer in answers)
    tokens = {token for row in rows for token in read_tokens(f"{row.integrand} {row.antiderivative}")}
    assert tokens <= {"+", "*", "^", "x", *range(-3000, 3001)}
    assert Counter(map(len, answers)).most_common(1)[0][0] == 2
    assert 7 < fmean(len(row.antiderivative.split()) for row in rows) < 11


def test_a_pair_drops_its_constant_and_respects_the_limits():
    assert polynomials.make_pair(parse("(x + 2)^2")) == ({1: 2, 0: 4}, {2: 1, 1: 4})
    for text in ("x - x + 5", "(x^4)^3 x", "1501x^2"):
        assert polynomials.make_pair(parse(text)) is None


@pytest.mark.parametrize(
    ("integrand", "answer", "right"),
    [
        ("1/x", "ln x", True),
        ("sqrt(x^2)", "x^2/2", False),
        ("x", "0.5001x^2", False),
        ("x", "1", False),
        ("sqrt((x + 16)^2)", "(x + 16)^2/2", False),
    ],
)
def test_the_quick_check(integrand, answer, right):
    assert samples.is_right(parse(integrand), parse(answer)) is right


def test_the_stage_gets_files_and_never_paths(tmp_path):
    table = tmp_path / "held.csv"
    table.write_text("integrand,antiderivative\n2x,x^2\n")
    stage = data_stage(DataSettings(train=50, valid=5, test=5, textbook=str(table)))
    assert stage.files == {"textbook": str(table)}
    assert str(table) not in str(stage.config)
    build_stage(stage.config, FakeRun(tmp_path / "data", inputs={"textbook": table}))
    assert split_names(tmp_path / "data") == ["train", "valid", "test", "textbook"]
    assert load_split(tmp_path / "data", "textbook") == [(["*", 2, "x"], ["^", "x", 2])]
    assert len(load_split(tmp_path / "data", "train", 7)) == 7
    assert baseline_stages(DataSettings(sympy={"items": 0})) == []


def users_table(tmp_path, *extra):
    path = tmp_path / "pairs.csv"
    lines = [f"{2 * k}x + 1;x({k}x + 1)" for k in range(1, 41)]
    path.write_text("\r\n".join(["\ufeffMy pairs", "Integrand;Antiderivative", *lines, *extra]))
    return path


def test_a_users_table_is_normalised_deduplicated_and_split(tmp_path):
    splits = build(CorpusSettings(), pairs=users_table(tmp_path, "1 + 2x;x^2 + x"))
    assert {name: len(rows) for name, rows in splits.items()} == {"train": 32, "valid": 4, "test": 4}
    pairs = {row[:2] for rows in splits.values() for row in rows}
    assert (spell(parse("4x + 1")), spell(parse("2x^2 + x"))) in pairs


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("3x;x^3", "does not differentiate"),
        ("y;xy", "unknown variable"),
        ("cos x;sin x", "set corpus to elementary"),
        ("2x + C;x^2", "unknown variable"),
        ("x;", "antiderivative.*empty"),
    ],
)
def test_a_bad_pair_is_refused_with_its_line(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"line 43: .*{cause}"):
        build(CorpusSettings(), pairs=users_table(tmp_path, line))
