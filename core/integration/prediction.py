"""A trained integrator at work on people's own integrands, typed or in a file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from core.errors import InputError
from core.integration.corpus.settings import Kind
from core.integration.expressions.normal import normal_form
from core.integration.expressions.printer import to_text
from core.integration.expressions.tree import Expr, Token, to_prefix
from core.integration.methods import Found
from core.integration.model import Integrator
from core.integration.scoring import Answer, Question, answer, score, solve_misses
from core.integration.workload import TRAIN_STAGE
from core.workload import Evaluation


def load_model(folders: Mapping[str, Path]) -> Integrator:
    if TRAIN_STAGE not in folders:
        raise InputError(f"this is not an integrator: it has no stage named {TRAIN_STAGE}")
    return Integrator.load(folders[TRAIN_STAGE])


def network(integrands: Sequence[Expr], model: Integrator, beam: int) -> list[Found]:
    """The likeliest of a beam's answers that verifies, or else one solved from its terms."""
    questions = [_question("", integrand, model.blueprint.corpus) for integrand in integrands]
    answers = solve_misses(model, questions, answer(model, questions, beam, constrained=True), beam)
    return [Found(found.verified, "solved" if found.rank is None else "network") for found in answers]


def evaluate(folders: Mapping[str, Path], path: Path) -> Evaluation:
    """Score a file as the model's own splits were scored. A row that it can't be asked is a miss."""
    # It brings in Parquet, which `integrate` does without.
    from core.integration.corpus.tables import read_integrals

    integrals = read_integrals(path)
    model = load_model(folders).to("cuda" if torch.cuda.is_available() else "cpu")
    kind = model.blueprint.corpus
    questions = [
        _question(row.text, row.integrand, kind, _reference(row.antiderivative, kind), row.problem)
        for row in integrals
    ]
    hits, answers = score(model, questions)
    hits["readable"] = [not found.problem for found in answers]
    return Evaluation(
        [(f"data/{name}", sum(marks) / len(marks), len(marks)) for name, marks in hits.items()],
        [
            _row(question, found) | {"rank": found.rank, "problem": found.problem}
            for question, found in zip(questions, answers, strict=True)
        ],
    )


def _question(
    text: str, integrand: Expr | None, kind: Kind, reference: Sequence[Token] = (), unreadable: str = ""
) -> Question:
    if integrand is None:
        return Question(text, None, reference=reference, problem=unreadable)
    try:
        return Question(text, integrand, to_prefix(normal_form(integrand, kind)), reference)
    except InputError as error:
        return Question(text, integrand, reference=reference, problem=str(error))


def _reference(antiderivative: Expr | None, kind: Kind) -> Sequence[Token]:
    if antiderivative is None:
        return ()
    with suppress(InputError):
        return to_prefix(normal_form(antiderivative, kind))
    return to_prefix(antiderivative)


def _row(question: Question, found: Answer) -> dict[str, Any]:
    antiderivative = None if found.verified is None else to_text(found.verified)
    return {
        "integrand": question.text,
        "antiderivative": antiderivative,
        "verified": antiderivative is not None,
    }
