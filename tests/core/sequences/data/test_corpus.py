import ast

import numpy as np
import pytest
import sympy

from core.errors import InputError
from core.sequences.data import corpus as corpus_module
from core.sequences.data.arrays import CLASSES, GRAMMAR_CLASSES, UNKNOWN, Sequences
from core.sequences.data.corpus import build_corpus
from core.sequences.data.formulas import complexity, evaluate, write
from core.sequences.data.grammars import class_shows
from core.sequences.data.merging import Batch, Merger
from core.sequences.data.parser import parse_forest, sequences_of
from core.sequences.data.settings import DataSettings

SIZE = 6000
PRIMES = list(sympy.primerange(230))


@pytest.fixture(scope="module")
def corpus():
    return build_corpus(DataSettings(size=SIZE, recurrences=True))


def rows(sequences):
    return [tuple(terms[:n].tolist()) for terms, n in zip(sequences.terms, sequences.lengths, strict=True)]


def exact(node, index):
    """A formula's value in SymPy's arithmetic, sharing no code with the corpus. None after its end."""
    match node:
        case ast.Constant(value):
            return sympy.Integer(value)
        case ast.Name(name):
            return {"x": sympy.Integer(index), "pi": sympy.pi}[name]
        case ast.BinOp(left, op, right):
            a, b = exact(left, index), exact(right, index)
            if isinstance(op, ast.Pow):
                return a ** abs(b)
            return {ast.Add: a.__add__, ast.Sub: a.__sub__, ast.Mult: a.__mul__, ast.Div: a.__truediv__}[
                type(op)
            ](b)
        case ast.Call(ast.Name("periodic"), [body, ast.Constant(period)]):
            return exact(body, index % period)
        case ast.Call(ast.Name("finite"), [body, ast.Constant(count)]):
            return exact(body, index) if index < count else None
    mod = lambda a, b: a % b if b else sympy.Integer(0)  # noqa: E731
    functions = {"sin": sympy.sin, "cos": sympy.cos, "mod": mod, "prime": lambda n: sympy.Integer(PRIMES[n])}
    return functions[node.func.id](*(exact(argument, index) for argument in node.args))


def sympy_terms(formula):
    tree, terms = ast.parse(formula.replace("^", "**"), mode="eval").body, []
    while len(terms) < 50 and (term := exact(tree, len(terms))) is not None and abs(term) < 10**15:
        assert term.is_Integer
        terms.append(int(term))
    return tuple(terms)


def test_terms_equal_sympys(corpus):
    short = np.flatnonzero(corpus.sequences.lengths[:SIZE] < 50)
    chosen = np.r_[:400, short[-400:]]
    assert rows(corpus.sequences[chosen]) == [sympy_terms(formula) for formula in corpus.formulas[chosen]]


@pytest.mark.parametrize(
    "formula",
    [
        "999999999999998+x",
        "(1-2)^(x^3)",
        "(1-3)^x",
        "2^(3-x)",
        "0^x",
        "x^x",
        "mod(0-x,7)",
        "mod(x,3-x)",
        "mod(x^9,97)",
        "cos(pi/2*(3-x^9))",
        "0*x^20+x",
        "periodic(x^2,7)",
        "finite(prime(x),12)",
    ],
)
def test_edges_of_the_arithmetic(formula):
    assert rows(sequences_of([formula])) == [sympy_terms(formula)]


@pytest.mark.parametrize(
    "formula", ["(3^x+x)-3^x", "mod(x^11,7)", "sin(pi/2*x^11)", "(1-2)^(x^11)", "finite(x^12,18)"]
)
def test_a_formula_that_needs_lost_digits_or_never_shows_its_end_gives_nothing(formula):
    assert sequences_of([formula]).lengths.tolist() == [0]


def test_formulas_parse_back(corpus):
    assert rows(sequences_of(corpus.formulas.tolist())) == rows(corpus.sequences)
    formulas = corpus.formulas[:SIZE].tolist()
    forest = parse_forest(formulas)
    assert write(forest).tolist() == formulas
    assert np.array_equal(complexity(forest), corpus.sequences.complexity[:SIZE])
    assert corpus.sequences.complexity[:SIZE, 0].tolist() == list(map(len, formulas))


def test_complexity_by_hand():
    formulas = ["x", "(x+100)*prime(x)", "periodic(x^2,7)", "sin(pi/2*(x-1))"]
    assert complexity(parse_forest(formulas)).tolist() == [[1, 1, 1], [16, 3, 3], [15, 3, 3], [15, 3, 2]]


@pytest.mark.parametrize("text", ["", "y", "x/2", "print(x)", "sin(x)", "1.5", "(" * 400, "recurrence(1)"])
def test_other_text_is_no_formula(text):
    with pytest.raises(InputError):
        sequences_of([text])


@pytest.mark.parametrize(
    ("name", "formula", "shows"),
    [
        ("modulo", "mod(x,49)", True),
        ("modulo", "mod(x,50)", False),
        ("modulo", "mod(2*x+1,x+1)", False),
        ("exponential", "(1-2)^x", True),
        ("exponential", "x^x", True),
        ("exponential", "x+1^x", False),
        ("exponential", "x^(x-x+14)", False),
        ("trigonometric", "x*sin(pi/2*x)", True),
        ("trigonometric", "x+sin(pi/2*x)^2+cos(pi/2*x)^2", False),
        ("prime", "prime(x)", True),
        ("prime", "x^14+0*prime(x)", False),
        ("periodic", "periodic(x,25)", True),
        ("periodic", "periodic(x-x,5)", False),
        ("periodic", "periodic(x^12,25)", False),
    ],
)
def test_a_class_needs_its_operator_to_matter(name, formula, shows):
    grammars = np.array([GRAMMAR_CLASSES.index(name)])
    assert class_shows(grammars, *evaluate(parse_forest([formula]))).tolist() == [shows]


def test_labels_agree_with_the_terms(corpus):
    for terms, labels in zip(rows(corpus.sequences[:SIZE]), corpus.sequences.labels, strict=False):
        has = dict(zip(CLASSES, labels == 1, strict=True))
        assert 10 <= len(terms) <= 50 and labels[:7].any()
        assert has["bounded"] == (max(map(abs, terms)) <= 100)
        assert has["increasing"] == (list(terms) == sorted(terms))
        assert has["unique"] == (len(set(terms)) == len(terms))
        assert not has["finite"] or len(terms) < 50
        assert not has["periodic"] or (
            len(set(terms)) > 1 and any(terms[p:] == terms[:-p] for p in range(2, 26))
        )


def test_makeup(corpus):
    assert len(set(rows(corpus.sequences))) == SIZE + SIZE // 7
    assert (corpus.sequences.labels[:SIZE] == 1).mean(0).min() > 0.08
    assert np.bincount(corpus.splits[:SIZE]) / SIZE == pytest.approx([0.9, 0.05, 0.05], abs=0.012)


def test_sequences_that_start_alike_share_a_split(corpus):
    splits = {}
    for terms, split in zip(rows(corpus.sequences), corpus.splits, strict=True):
        assert splits.setdefault(terms[:10], split) == split
    assert len(splits) < len(corpus.splits)


def test_equal_sequences_unite_their_labels_and_keep_the_shortest_formula():
    def batch(**formulas):
        texts = np.array(list(formulas.values()), object)
        sequences = sequences_of(texts.tolist())
        sequences.labels[:, :7] = [[name == other for other in GRAMMAR_CLASSES] for name in formulas]
        sequences.complexity[:] = complexity(parse_forest(texts.tolist()))
        return Batch(sequences, texts.__getitem__)

    merger = Merger(2, with_formulas=True)
    merger.add(batch(trigonometric="sin(pi/2*x)^2", periodic="periodic(x,2)", polynomial="x"), limit=2)
    merger.add(batch(prime="prime(x)", modulo="mod(x,2)", exponential="0^(0^x)*0+0^((1-2)^x+1)"), limit=2)
    assert merger.formulas.tolist() == ["mod(x,2)", "x"]
    assert merger.sequences.labels[:, :7].tolist() == [[0, 1, 1, 0, 1, 1, 0], [1, 0, 0, 0, 0, 0, 0]]
    assert merger.sequences.complexity.tolist() == [[8, 2, 2], [1, 1, 1]]


def same(a: Sequences, b: Sequences):
    return all(
        np.array_equal(*pair, equal_nan=True) for pair in zip(vars(a).values(), vars(b).values(), strict=True)
    )


def test_threads_change_nothing_and_the_seed_does(monkeypatch):
    monkeypatch.setattr(corpus_module, "BATCH", 256)
    settings = DataSettings(size=1000, recurrences=True)
    one, three = build_corpus(settings, threads=1), build_corpus(settings, threads=3)
    assert same(one.sequences, three.sequences) and one.formulas.tolist() == three.formulas.tolist()
    assert same(one.sequences, build_corpus(settings, with_formulas=False).sequences)
    assert rows(one.sequences[:500]) != rows(build_corpus(DataSettings(size=500, seed=1)).sequences)


def test_recurrences_add_training_rows_and_nothing_else(corpus):
    assert same(build_corpus(DataSettings(size=SIZE)).sequences, corpus.sequences[:SIZE])
    added = corpus.sequences[SIZE:]
    assert not corpus.splits[SIZE:].any() and np.isnan(added.complexity).all()
    assert (added.labels[:, CLASSES.index("exponential")] == UNKNOWN).all()


def test_a_smaller_corpus_is_part_of_a_larger_one_with_the_same_splits(corpus):
    small = build_corpus(DataSettings(size=600))
    assert rows(small.sequences) == rows(corpus.sequences[:600])
    assert np.array_equal(small.splits, corpus.splits[:600])
