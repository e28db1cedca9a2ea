"""A model's verified answers, and the metrics made of them.

`accuracy@k` counts an integrand when any of a beam's k answers differentiates back to it, and `top1@k` when
the likeliest does. `structure` also counts a likeliest answer that is the reference but for its numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from core.errors import InputError
from core.integration.decoding import Candidate, search
from core.integration.expressions.printer import to_text
from core.integration.expressions.tree import Expr, Token, from_prefix, same_structure
from core.integration.model import Integrator
from core.integration.verification import verify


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
    """Its place in the beam, from 1."""
    likeliest: Sequence[Token] = ()
    problem: str = ""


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
    likeliest = (candidates[0].tokens or ()) if candidates else ()
    for rank, candidate in enumerate(candidates, 1):
        tree = as_tree(candidate.tokens or ())
        if tree is not None and integrand is not None and verify(integrand, tree):
            return Answer(tree, rank, likeliest)
    return Answer(likeliest=likeliest)


def as_tree(tokens: Sequence[Token]) -> Expr | None:
    try:
        return from_prefix(tokens)
    except InputError:
        return None


def score(model: Integrator, questions: Sequence[Question]) -> tuple[dict[str, list[bool]], list[Answer]]:
    """Each metric's hits and misses at the model's own beams, and the answers of the widest."""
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
    return {name: marks for name, marks in hits.items() if marks}, answers[decode.beams[-1]]
