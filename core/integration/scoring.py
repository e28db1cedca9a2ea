"""A model's verified answers, and the metrics made of them.

`accuracy@k` counts an integrand when any of a beam's k answers differentiates back to it, and `top1@k` when
the likeliest does. `structure` also counts a likeliest answer that is the reference but for its numbers.
Those are the network's alone. `solved@k` also counts what least squares makes of the terms in the beam.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Self

from core.errors import InputError
from core.integration.decoding import Candidate, search
from core.integration.expressions.algebra import expand
from core.integration.expressions.functions import from_tree
from core.integration.expressions.normal import to_tree
from core.integration.expressions.printer import to_text
from core.integration.expressions.terms import bare_terms
from core.integration.expressions.tree import Expr, Token, from_prefix, same_structure, to_prefix
from core.integration.model import Integrator
from core.integration.solving import solve
from core.integration.verification import verify

MAX_PARTS = 16


@dataclass(frozen=True)
class Question:
    text: str
    integrand: Expr | None
    """What an answer is checked against. None where the text could not be read."""
    tokens: Sequence[Token] = ()
    """Its normal form, which the model reads."""
    reference: Sequence[Token] = ()
    problem: str = ""
    """Why the model can't be asked. Such a question is a miss."""

    @classmethod
    def stored(cls, integrand: Sequence[Token], antiderivative: Sequence[Token]) -> Self:
        if not integrand:
            return cls("", None, reference=antiderivative, problem="the integrand could not be read")
        tree = from_prefix(integrand)
        return cls(to_text(tree), tree, integrand, antiderivative)


@dataclass(frozen=True)
class Answer:
    verified: Expr | None = None
    """The likeliest candidate that differentiates back to the integrand."""
    rank: int | None = None
    """Its place in the beam, from 1. None for an answer whose coefficients were solved."""
    candidates: Sequence[Candidate] = ()
    problem: str = ""

    @property
    def likeliest(self) -> Sequence[Token]:
        return (self.candidates[0].tokens or ()) if self.candidates else ()


def answer(model: Integrator, questions: Sequence[Question], beam: int, constrained: bool) -> list[Answer]:
    problems = [obstacle(model, question) for question in questions]
    asked = [question.tokens for question, problem in zip(questions, problems, strict=True) if not problem]
    found = iter(search(model, asked, beam, constrained))
    return [
        Answer(problem=problem) if problem else _first_verified(question.integrand, next(found))
        for question, problem in zip(questions, problems, strict=True)
    ]


def obstacle(model: Integrator, question: Question) -> str:
    """Why the model can't read the question, or nothing."""
    try:
        length = sum(len(model.encoding.encode(token)) for token in question.tokens)
    except InputError as error:
        return str(error)
    limit = model.blueprint.length - 1
    if length > limit:
        return f"it is too long for this model: it takes {length} tokens, and the model reads {limit}"
    return question.problem


def _first_verified(integrand: Expr | None, candidates: Sequence[Candidate]) -> Answer:
    for rank, candidate in enumerate(candidates, 1):
        tree = as_tree(candidate.tokens or ())
        if tree is not None and integrand is not None and verify(integrand, tree):
            return Answer(tree, rank, candidates)
    return Answer(candidates=candidates)


def solve_misses(
    model: Integrator, questions: Sequence[Question], answers: Sequence[Answer], beam: int
) -> list[Answer]:
    """The answers, with each miss solved from its beam's terms, or else with its parts' beams beside it."""
    solved = [
        _solved(question, found, [found.candidates])
        for question, found in zip(questions, answers, strict=True)
    ]
    if not model.blueprint.decode.by_term:
        return solved
    parts = [
        [] if found.verified is not None else _parts(model, question)
        for question, found in zip(questions, solved, strict=True)
    ]
    distinct = list(dict.fromkeys(chain.from_iterable(parts)))
    beams = dict(zip(distinct, search(model, distinct, beam, constrained=True), strict=True))
    return [
        _solved(question, found, [found.candidates, *map(beams.__getitem__, own)]) if own else found
        for question, found, own in zip(questions, solved, parts, strict=True)
    ]


def _solved(question: Question, found: Answer, beams: Sequence[Sequence[Candidate]]) -> Answer:
    if found.verified is not None or question.integrand is None:
        return found
    by_rank = (candidate for rank in zip_longest(*beams) for candidate in rank if candidate)
    trees = (as_tree(candidate.tokens or ()) for candidate in by_rank)
    return replace(found, verified=solve(question.integrand, (tree for tree in trees if tree is not None)))


def _parts(model: Integrator, question: Question) -> list[tuple[Token, ...]]:
    """The integrand's bare terms, as it stands and multiplied out, as far as the model can read them."""
    if not question.tokens:
        return []
    integrand = from_prefix(question.tokens)
    terms = bare_terms(integrand)
    with suppress(ArithmeticError):
        terms += bare_terms(to_tree(expand(from_tree(integrand))))
    parts = dict.fromkeys(tuple(to_prefix(term)) for term in terms if term != integrand)
    return [part for part in parts if not obstacle(model, Question("", None, part))][:MAX_PARTS]


def as_tree(tokens: Sequence[Token]) -> Expr | None:
    try:
        return from_prefix(tokens)
    except InputError:
        return None


def score(model: Integrator, questions: Sequence[Question]) -> tuple[dict[str, list[bool]], list[Answer]]:
    """Each metric's hits and misses, and the answers of the widest solved beam, or else of the widest."""
    decode = model.blueprint.decode
    answers = {beam: answer(model, questions, beam, decode.constrained) for beam in decode.beams}
    hits = {}
    for beam, found in answers.items():
        hits[f"accuracy@{beam}"] = [item.rank is not None for item in found]
        if beam > 1:
            hits[f"top1@{beam}"] = [item.rank == 1 for item in found]
    hits["structure"] = [
        item.rank == 1 or same_structure(item.likeliest, question.reference)
        for question, item in zip(questions, answers[decode.beams[0]], strict=True)
        if question.reference
    ]
    last = answers[decode.beams[-1]]
    for beam in decode.solve:
        written = answers.get(beam) or answer(model, questions, beam, decode.constrained)
        last = solve_misses(model, questions, written, beam)
        hits[f"solved@{beam}"] = [item.verified is not None for item in last]
    return {name: marks for name, marks in hits.items() if marks}, last
