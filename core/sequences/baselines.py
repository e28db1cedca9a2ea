"""Methods without learning, scored on the models' questions.

The few numbers that one needs, such as a threshold, are taken from the training split of the source that it
is scored on.

Shapes: B sequences, T = 50 places, M sequences in the pool.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from core.sequences.arithmetic import Flanks, interpolated_logs, log_size, relative_size, signed_log
from core.sequences.batch import Batch, View
from core.sequences.data.arrays import TERM_LIMIT, TERMS, UNKNOWN, load_splits
from core.sequences.data.settings import DATA_STAGE
from core.sequences.evaluation import evaluate, fixed_draws, lookup_pool
from core.sequences.exact import Belief, last_hidden, ways
from core.sequences.heads import Guess
from core.sequences.holonomic import fill_holonomic
from core.sequences.recurrence import Terms, fill_gaps
from core.sequences.settings import TaskName
from core.sequences.tasks.base import Solver
from core.sequences.tasks.contrastive import TOP
from core.sequences.tasks.nspp import HALF, splice
from core.workload import Metrics, Run

Config = Mapping[str, Any]
Method = Callable[[Batch], Solver]
"""From training sequences to a solver."""
Rule = Callable[[Terms, int], tuple[object, list[int]] | None]
"""From terms with gaps, and how many must be to spare, to a rule and the whole sequence."""

FITTING_ITEMS = 50_000
CHUNK = 250


def _scored(config: Config, run: Run, methods: Mapping[TaskName, Method]) -> Metrics:
    splits = load_splits(run.inputs[DATA_STAGE])

    @cache
    def solver(task: TaskName, training: str) -> Solver:
        return methods[task](Batch.of((splits[training] or splits["train"])[:FITTING_ITEMS]))

    return evaluate(splits, config["items"], methods, solver)


def constant(config: Config, run: Run) -> Metrics:
    """The median term with a plus sign, the commonest class, the mean complexity, and "it belongs"."""

    def always(answer: Tensor) -> Solver:
        return lambda view: answer.expand(len(view), *answer.shape)

    def median_term(train: Batch) -> Solver:
        log, norm = (measure(train.terms)[train.present].median() for measure in (log_size, relative_size))
        guess = Guess.rounded(torch.tensor(False), log, norm)
        return lambda view: Guess(*(part.expand_as(view.terms) for part in guess))

    def commonest_class(train: Batch) -> Solver:
        counts = (train.labels == 1).sum(0)
        return always((counts == counts.max()).float())

    methods: dict[TaskName, Method] = {
        "unmasking": median_term,
        "classification": commonest_class,
        "complexity": lambda train: always(train.complexity.nanmean(0)),
        "nspp": lambda train: always(torch.tensor(True)),
    }
    return _scored(config, run, methods)


def interpolation(config: Config, run: Run) -> Metrics:
    """Linear interpolation of the logs, with a plus sign."""

    def solve(view: View) -> Guess:
        log = interpolated_logs(view)
        norm = (10**log - 1) / view.terms.abs().amax(1, keepdim=True).clamp_min(1)
        return Guess.rounded(torch.zeros_like(view.hidden), log, norm)

    return _scored(config, run, {"unmasking": lambda train: solve})


def length_only(config: Config, run: Run) -> Metrics:
    """Each class is predicted for the lengths that give it the best F1."""

    def fit(train: Batch) -> Solver:
        def by_length(flags: Tensor) -> Tensor:
            return torch.zeros(TERMS + 1, flags.shape[1]).index_add_(0, train.lengths, flags.float())

        true, known = by_length(train.labels == 1), by_length(train.labels != UNKNOWN)
        share = true / known.clamp_min(1)
        ranked, order = share.sort(0, descending=True)
        f1 = true.gather(0, order).cumsum(0) / (known.gather(0, order).cumsum(0) + true.sum(0)).clamp_min(1)
        predicted = share >= ranked.gather(0, f1.argmax(0, keepdim=True))
        return lambda view: predicted[view.lengths].float()

    return _scored(config, run, {"classification": fit})


def jump_threshold(config: Config, run: Run) -> Metrics:
    """A second half belongs if the log jumps little at the join."""

    def jump(terms: Tensor) -> Tensor:
        return (signed_log(terms[:, HALF]) - signed_log(terms[:, HALF - 1])).abs()

    def fit(train: Batch) -> Solver:
        with fixed_draws("nspp"):
            question = splice(train.full_length())
        jumps, order = jump(question.terms).sort()
        threshold = jumps[(question.target[order] * 2 - 1).cumsum(0).argmax()]
        return lambda view: jump(view.terms) <= threshold

    return _scored(config, run, {"nspp": fit})


def _last_visible(view: View) -> Tensor:
    return view.terms.gather(1, Flanks.of(view).left)


def repeat_last(config: Config, run: Run) -> Metrics:
    return _scored(config, run, {"continuation": lambda train: lambda view: Guess.of(_last_visible(view))})


def _by_recurrence(view: View, rules: Sequence[Rule]) -> Tensor:
    """[B, T]: by the first rule that fits with a term to spare, or else the last visible term again."""
    values = _last_visible(view)
    sizes = zip(view.terms.tolist(), view.visible.sum(1).tolist(), view.lengths.tolist(), strict=True)
    for row, (terms, shown, length) in enumerate(sizes):
        fills = (rule(terms[:shown] + [None] * (length - shown), 1) for rule in rules)
        if filled := next(filter(None, fills), None):
            values[row, :length] = torch.tensor([max(-TERM_LIMIT, min(n, TERM_LIMIT)) for n in filled[1]])
    return values


def linear_recurrence(config: Config, run: Run) -> Metrics:
    return _continued(config, run, [fill_gaps])


def polynomial_recurrence(config: Config, run: Run) -> Metrics:
    """With constant coefficients where those fit, and else with polynomials in n."""
    return _continued(config, run, [fill_gaps, fill_holonomic])


def _continued(config: Config, run: Run, rules: Sequence[Rule]) -> Metrics:
    return _scored(
        config, run, {"continuation": lambda train: lambda view: Guess.of(_by_recurrence(view, rules))}
    )


def equal_votes(config: Config, run: Run) -> Metrics:
    """The exact head without a network: every way of writing a term counts the same."""

    def vote(view: View) -> tuple[Tensor, Tensor]:
        at = last_hidden(view, int(view.hidden[0].sum()))
        values, usable = (part.flatten(0, 1) for part in ways(view, at))
        belief = Belief(F.pad(values, (0, 1)), F.pad(usable / usable.sum(1, keepdim=True), (0, 1)))
        logs = log_size(view.terms).scatter(1, at, belief.median_log().view_as(at))
        return view.terms.scatter(1, at, belief.mode()[0].view_as(at)), logs

    def solve(view: View) -> Guess:
        values, logs = map(torch.cat, zip(*map(vote, view.chunks(CHUNK)), strict=True))
        return Guess.of(values)._replace(log=logs)

    return _scored(config, run, {"continuation": lambda train: solve})


def _look_up(config: Config, run: Run, query: Callable[[View], tuple[Tensor, Tensor]]) -> Method:
    """`query` gives logs [B, T], and the places at which the pool's are to be near them."""
    pool = lookup_pool(load_splits(run.inputs[DATA_STAGE]), config["pool"])
    logs = log_size(pool).double()

    def nearest(view: View) -> Tensor:
        wanted, counted = (part.double() for part in query(view))
        # The squared distance, less the query's own square, which changes no ranking.
        gaps = counted @ logs.square().T - 2 * (wanted * counted) @ logs.T
        return gaps.topk(max(TOP), largest=False).indices

    return lambda train: lambda view: pool[torch.cat([nearest(chunk) for chunk in view.chunks(CHUNK)])]


def nearest_logs(config: Config, run: Run) -> Metrics:
    """Euclidean distance between the logs of the visible terms."""
    look_up = _look_up(config, run, lambda view: (log_size(view.terms), view.visible))
    methods: dict[TaskName, Method] = {
        "contrastive_unmasking": look_up,
        "contrastive_continuation": look_up,
        "similarity": lambda train: lambda view: log_size(view.terms),
    }
    return _scored(config, run, methods)


def nearest_guess(config: Config, run: Run) -> Metrics:
    """The hidden terms are guessed as `interpolation` and `linear_recurrence` do, and looked up alone."""
    methods: dict[TaskName, Method] = {
        "contrastive_unmasking": _look_up(config, run, lambda view: (interpolated_logs(view), view.hidden)),
        "contrastive_continuation": _look_up(
            config, run, lambda view: (log_size(_by_recurrence(view, [fill_gaps])), view.hidden)
        ),
    }
    return _scored(config, run, methods)


def chance(config: Config, run: Run) -> Metrics:
    """Random embeddings."""
    # Its own generator, so that the draws of the questions stay what they are for a model.
    generator = torch.Generator().manual_seed(0)
    return _scored(
        config, run, {"similarity": lambda _: lambda view: torch.rand(len(view), 8, generator=generator)}
    )
