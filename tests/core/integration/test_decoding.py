from itertools import product

import pytest
import torch

from benchmarks.plain_decoding import PlainSearch, Written
from core.integration import decoding
from core.integration.decoding import search
from core.integration.encodings.base import END
from core.integration.encodings.table import ENCODINGS
from core.integration.expressions.tree import read_tokens
from core.integration.grammar import Grammar
from core.integration.scoring import as_tree
from tests.integrators import PAIRS, untrained

INTEGRANDS = [read_tokens(integrand) for integrand, _ in PAIRS] + [["x"], ["sin", "*", -2999, "x"]]
every_encoding = pytest.mark.parametrize("encoding", ENCODINGS)


def restless(encoding, **settings):
    """An untrained model whose answers end at many lengths, as a trained one's do."""
    model = untrained(encoding, layers=2, **settings)
    with torch.no_grad():
        model.token_head.weight *= 4
        model.token_head.bias[END] = torch.tensor(float(model.encoding.size)).log() / 2 + 1
        model.token_head.bias[model.encoding.first_head] = 3
        model.token_head.bias[model.encoding.first_tail + 10 :] = -5
        if model.value_head:
            model.value_head.layers.output.bias += 3
    return model


def assert_same(found, expected):
    assert [candidate.tokens for candidate in found] == [candidate.tokens for candidate in expected]
    assert [c.score for c in found] == pytest.approx([c.score for c in expected], abs=1e-3)


@every_encoding
@pytest.mark.parametrize("positions", ["sinusoids", "landmarks"])
def test_batched_and_cached_equals_one_at_a_time_and_uncached(encoding, positions):
    model = restless(encoding, positions=positions)
    plain = PlainSearch(model)
    found = search(model, INTEGRANDS, beam=4)
    for integrand, candidates in zip(INTEGRANDS, found, strict=True):
        assert_same(candidates, plain.search(integrand, 4))
    assert len({len(c.tokens or ()) for candidates in found for c in candidates}) > 1


@every_encoding
def test_a_beam_of_one_is_greedy_search(encoding):
    model = restless(encoding)
    plain = PlainSearch(model, padded_to=20)
    for integrand, candidates in zip(INTEGRANDS, search(model, INTEGRANDS, beam=1), strict=True):
        plain.read(integrand)
        written = Written()
        while not written.finished:
            (written,) = plain.continuations([written], most=1)
        assert_same(candidates, [plain.candidate(written)])


def every_answer(model, integrand):
    plain = PlainSearch(model)
    plain.read(integrand)
    finished, live = [], [Written()]
    while live:
        longer = plain.continuations(live, most=model.encoding.size)
        finished += [written for written in longer if written.finished]
        live = [written for written in longer if not written.finished]
    return [plain.candidate(written) for written in sorted(finished, reverse=True)]


@pytest.mark.parametrize(("encoding", "length"), [("digits", 3), ("value", 3), ("base1000", 2)])
@pytest.mark.parametrize("constrained", [False, True])
def test_a_wide_beam_equals_exhaustive_search(encoding, length, constrained):
    model = restless(encoding, length=length)
    expected = every_answer(model, ["x"])
    assert len(expected) == sum((model.encoding.size - 1) ** tokens for tokens in range(length))
    (found,) = search(model, [["x"]], len(expected), constrained)
    if constrained:
        expected = [candidate for candidate in expected if as_tree(candidate.tokens or ()) is not None]
    assert [c.score for c in found] == pytest.approx([c.score for c in expected], abs=1e-4)
    assert sorted(str(c.tokens) for c in found) == sorted(str(c.tokens) for c in expected)
    assert_same(found[:20], expected[:20])


@every_encoding
def test_constrained_answers_are_whole_expressions(encoding):
    model = untrained(encoding)
    trees = {
        constrained: [
            as_tree(c.tokens or ()) for row in search(model, INTEGRANDS, 5, constrained) for c in row
        ]
        for constrained in (False, True)
    }
    assert None in trees[False]
    assert None not in trees[True]
    assert len(trees[True]) == 5 * len(INTEGRANDS)


@every_encoding
def test_the_grammar_allows_exactly_the_expressions_that_fit(encoding):
    encoding, most = ENCODINGS[encoding], 5
    grammar = Grammar(encoding, torch.device("cpu"))
    alphabet = sorted({entry for token in ("+", "sin", "x", 7) for entry in encoding.encode(token)})
    valid = {
        ids
        for length in range(most + 1)
        for ids in product(alphabet, repeat=length)
        if as_tree(encoding.decode(ids, [0] * length) or ()) is not None
    }
    reached, pending = set(), [()]
    while pending:
        ids = pending.pop()
        owed = 1 + grammar.change[list(ids)].sum()
        allowed = grammar.allowed(owed[None], torch.tensor([END, *ids][-1:]), most - len(ids) - 1)[0]
        assert allowed[[END, *alphabet]].any(), "a dead end"
        reached |= {ids} if allowed[END] else set()
        pending += [(*ids, entry) for entry in alphabet if allowed[entry]]
    assert reached == valid


def test_answers_do_not_depend_on_the_batches(monkeypatch):
    model = restless("digits")
    together = search(model, INTEGRANDS, beam=3)
    monkeypatch.setitem(decoding._SOURCE_TOKENS, "cpu", 100)
    for found, expected in zip(search(model, INTEGRANDS, beam=3), together, strict=True):
        assert_same(found, expected)
    assert search(model, [], beam=3) == []
