"""The calculus rules as an integrator, on the items that the models are scored on.

They wrote the answers to most of the `elementary` corpus, so only a held-out table tells how good they are.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from statistics import fmean
from typing import Any

from core.integration.corpus.calculus.ansatz import guesses
from core.integration.corpus.calculus.integrator import SHORT, THOROUGH, integrate
from core.integration.corpus.elementary import tidy
from core.integration.corpus.settings import DATA_STAGE
from core.integration.corpus.splits import load_split, split_names
from core.integration.expressions.algebra import Form, add, expand
from core.integration.expressions.functions import from_tree
from core.integration.expressions.normal import to_tree
from core.integration.expressions.tree import Expr, from_prefix
from core.integration.solving import solve
from core.integration.verification import verify
from core.workload import Metrics, Run


def by_rules(integrand: Expr) -> Expr | None:
    """A verified antiderivative, if the rules lead to one."""
    # Tight limits come first, since a rule that they stop often makes way for one with a shorter answer.
    for limits in (SHORT, THOROUGH):
        with suppress(ArithmeticError, RecursionError):
            answer = to_tree(tidy(add(*[integrate((term,), limits) for term in from_tree(integrand)])))
            if verify(integrand, answer):
                return answer
    with suppress(ArithmeticError, RecursionError):
        return solve(integrand, map(to_tree, _likely_terms(from_tree(integrand))))
    return None


def _likely_terms(form: Form) -> list[Form]:
    """For a sum whose terms have an integral only together, and for what no rule is made for."""
    known = []
    for term in expand(form):
        with suppress(ArithmeticError):
            known.append(tidy(integrate((term,), SHORT)))
    return known + guesses(form)


def baseline_stage(config: Mapping[str, Any], run: Run) -> Metrics:
    folder = run.inputs[DATA_STAGE]
    metrics = {}
    for name in split_names(folder):
        if name != "train":
            pairs, start = load_split(folder, name), time.thread_time()
            answers = [by_rules(from_prefix(pair.integrand)) if pair.integrand else None for pair in pairs]
            metrics[f"{name}/accuracy@1"] = fmean(answer is not None for answer in answers)
            metrics[f"{name}/seconds_per_item"] = (time.thread_time() - start) / len(pairs)
    return metrics
