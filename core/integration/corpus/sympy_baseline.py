"""SymPy's `integrate` on the items that the models are scored on.

SymPy runs in forked processes, which the kernel ends when an item has used its CPU time. So nothing in SymPy
can catch or outlast the limit, and the machine's load barely matters.
"""

import multiprocessing
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from multiprocessing.connection import Connection
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from core.errors import InputError
from core.integration.corpus.samples import POINTS
from core.integration.corpus.settings import DATA_STAGE, SympySettings
from core.integration.corpus.splits import load_split, split_names
from core.integration.corpus.workers import ordered_map
from core.integration.expressions.numeric import ARITHMETIC, float_values
from core.integration.expressions.parser import parse
from core.integration.expressions.tree import Expr, from_prefix
from core.integration.verification import verify
from core.workload import Metrics, Run

CHUNK = 10
CHECK_SECONDS = 20.0


class Outcome(NamedTuple):
    solved: bool
    seconds: float
    timed_out: bool = False
    answer: Expr | None = None
    """The answer, where our notation can write it and `verify` accepts it."""


def baseline_stage(config: Mapping[str, Any], run: Run) -> Metrics:
    settings = SympySettings.model_validate(config)
    folder = run.inputs[DATA_STAGE]
    splits = {
        name: load_split(folder, name, settings.items) for name in split_names(folder) if name != "train"
    }
    trees = [
        from_prefix(pair.integrand) if pair.integrand else None for pairs in splits.values() for pair in pairs
    ]
    chunks = (trees[start : start + CHUNK] for start in range(0, len(trees), CHUNK))
    outcomes: list[Outcome] = []
    for chunk in ordered_map(
        partial(attempt_all, seconds=settings.seconds), chunks, run.threads, isolated=True
    ):
        outcomes += chunk
        run.progress(len(outcomes), len(trees))
    metrics = {}
    for name, pairs in splits.items():
        own, outcomes = outcomes[: len(pairs)], outcomes[len(pairs) :]
        metrics[f"{name}/accuracy@1"] = fmean(outcome.solved for outcome in own)
        metrics[f"{name}/seconds_per_item"] = fmean(outcome.seconds for outcome in own)
        metrics[f"{name}/timeouts"] = fmean(outcome.timed_out for outcome in own)
        metrics[f"{name}/items"] = float(len(own))
    return metrics


def attempt_all(integrands: Sequence[Expr | None], seconds: float) -> list[Outcome]:
    """One child works through the items, and another takes over after each one that ends it."""
    _warm_up()
    context = multiprocessing.get_context("fork")
    outcomes: list[Outcome] = []
    while len(outcomes) < len(integrands):
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_work, args=(integrands[len(outcomes) :], seconds, sender))
        child.start()
        sender.close()
        used = None
        with receiver, suppress(EOFError):
            while True:
                used = receiver.recv()
                solved, answer = receiver.recv()
                outcomes.append(Outcome(solved, used, answer=answer))
                used = None
        child.join()
        if len(outcomes) < len(integrands):
            timed_out = used is None and child.exitcode == -signal.SIGPROF
            outcomes.append(Outcome(False, seconds if used is None else used, timed_out))
    return outcomes


@cache
def _warm_up() -> None:
    """SymPy loads modules and builds tables on first use, which no item should pay for."""
    import sympy

    for text in ("3x^2 + 1", "x exp(x)", "sqrt(x)/sqrt(1 + x)"):
        sympy.integrate(to_sympy(parse(text)), sympy.Symbol("x"))


def _work(integrands: Sequence[Expr | None], seconds: float, sender: Connection) -> None:
    import sympy

    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    for integrand in integrands:
        answer, written, solved = None, None, False
        start = time.thread_time()
        signal.setitimer(signal.ITIMER_PROF, seconds)
        with suppress(Exception):  # SymPy gives up with errors of many kinds
            answer = None if integrand is None else sympy.integrate(to_sympy(integrand), sympy.Symbol("x"))
        signal.setitimer(signal.ITIMER_PROF, CHECK_SECONDS)
        sender.send(time.thread_time() - start)
        if integrand is not None and answer is not None:
            with suppress(Exception):
                solved = is_right(integrand, answer)
                written = as_verified_tree(integrand, answer)
        sender.send((solved, written))


def to_sympy(expr: Expr) -> Any:
    import sympy

    if isinstance(expr, int):
        return sympy.Integer(expr)
    if isinstance(expr, str):
        return {"x": sympy.Symbol("x"), "pi": sympy.pi, "e": sympy.E}[expr]
    return (ARITHMETIC.get(expr[0]) or getattr(sympy, expr[0]))(*map(to_sympy, expr[1:]))


def is_right(integrand: Expr, answer: Any) -> bool:
    """By `verify` where it can read the answer. Cases, root sums and special functions count too."""
    import sympy

    if answer.has(sympy.Integral):
        return False
    answer = answer.replace(sympy.floor, lambda _: 0)  # steps that only make the answer continuous
    with suppress(InputError):
        return verify(integrand, parse(str(answer)))
    x = sympy.Symbol("x")
    slope, wanted = answer.diff(x), to_sympy(integrand)
    points = POINTS[np.isfinite(float_values(integrand, POINTS))]
    for point in map(sympy.Rational, (points if len(points) else POINTS)[::3].tolist()):
        found, value = (complex(side.subs(x, point).evalf(30)) for side in (slope, wanted))
        if not abs(found - value) <= 1e-12 * abs(value):
            return False
    return True


def as_verified_tree(integrand: Expr, answer: Any) -> Expr | None:
    """The answer in our notation. Of an answer with cases, one that holds on the whole domain."""
    import sympy

    answer = sympy.piecewise_fold(answer.replace(sympy.floor, lambda _: 0))
    for case in [piece.expr for piece in answer.args] if isinstance(answer, sympy.Piecewise) else [answer]:
        with suppress(InputError):
            if verify(integrand, tree := parse(str(case))):
                return tree
    return None
