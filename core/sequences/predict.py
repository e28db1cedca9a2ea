"""What a trained model has to say about one sequence."""

import math
from collections.abc import Iterator

import torch

from core.errors import InputError
from core.sequences.batch import View
from core.sequences.data.arrays import CLASSES, COMPLEXITY, TERM_LIMIT, TERMS
from core.sequences.findings import Finding
from core.sequences.folder import TrainedModel
from core.sequences.heads import Guess
from core.sequences.recurrence import Terms
from core.sequences.settings import TaskName
from core.sequences.tasks.classification import THRESHOLD

NETWORK = "network"


def by_network(model: TrainedModel, terms: Terms, count: int) -> list[Finding]:
    """The gaps and `count` further terms, then the classes and the complexity."""
    if not {"unmasking", "continuation", "classification", "complexity"} & set(model.tasks):
        raise InputError(
            f"this model can't say anything about one sequence: its tasks are {', '.join(model.tasks)}"
        )
    filled, guesses = _fill(model, [*terms, *[None] * count])
    found = [Finding.term(terms, place, filled[place], NETWORK, chance) for place, chance in guesses.items()]
    return [*found, *_descriptions(model, filled[: min(len(terms), TERMS)])]


def _view(terms: Terms) -> View:
    padding = [0] * (TERMS - len(terms))
    values = torch.tensor([[term or 0 for term in terms] + padding])
    hidden = torch.tensor([[term is None for term in terms] + padding], dtype=torch.bool)
    return View.of(values, torch.tensor([len(terms)]), hidden)


def _as_prefix(model: TrainedModel, task: TaskName, terms: Terms) -> View:
    """In the form in which the model has met a sequence that goes on."""
    return _view([*terms, None] if model.card(task).prefixes and len(terms) < TERMS else terms)


def _fill(model: TrainedModel, terms: Terms) -> tuple[list[int | None], dict[int, float | None]]:
    """The terms with their gaps filled from left to right, and the probability of each guess."""
    filled, chances = list(terms), {}
    known = max(place for place, term in enumerate(terms) if term is not None) + 1
    for place in (place for place, term in enumerate(terms) if term is None):
        task: TaskName = "continuation" if place >= known and "continuation" in model.tasks else "unmasking"
        if task not in model.tasks:
            continue
        end = place + 1 if place >= known else min(known, max(TERMS, place + TERMS // 2))
        start = max(0, end - TERMS)
        window = filled[start:end]
        guess: Guess = model.solver(task)(
            _view(window) if place >= known else _as_prefix(model, task, window)
        )
        value, chance = int(guess.value[0, place - start]), float(guess.chance[0, place - start])
        if abs(value) >= TERM_LIMIT - 1:
            break
        filled[place], chances[place] = value, None if math.isnan(chance) else chance
    return filled, chances


def _descriptions(model: TrainedModel, terms: Terms) -> Iterator[Finding]:
    if "classification" in model.tasks:
        chances = model.solver("classification")(_as_prefix(model, "classification", terms))[0].tolist()
        for name, chance in zip(CLASSES, chances, strict=True):
            # The first terms can't show that a sequence ends, though a model takes a short one to.
            if name != "finite":
                yield Finding("class", name, "yes" if chance > THRESHOLD else "no", NETWORK, chance)
    if "complexity" in model.tasks:
        sizes = model.solver("complexity")(_as_prefix(model, "complexity", terms))[0].clamp_min(1).tolist()
        for name, size in zip(COMPLEXITY, sizes, strict=True):
            yield Finding("complexity", name, f"{size:.1f}", NETWORK)
