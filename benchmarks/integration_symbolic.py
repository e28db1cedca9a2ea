"""Time the making of pairs and the checking of answers against SymPy, in CPU time on one core.

python -m benchmarks.integration_symbolic [--table integrals.tsv]
"""

import argparse
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any

import sympy

from core.integration.corpus import elementary, polynomials
from core.integration.corpus.splits import spell
from core.integration.corpus.sympy_baseline import to_sympy
from core.integration.corpus.tables import parse_prefix, read_integrals
from core.integration.expressions.polynomial import to_tree
from core.integration.expressions.tree import Expr, from_prefix, to_prefix
from core.integration.verification import verify

X = sympy.Symbol("x")
SIMPLIFY_SECONDS = 5


class OutOfTime(BaseException):
    """Not an Exception, which SymPy might catch."""


def timed(work: Callable[[Any], Any], items: Sequence[Any]) -> tuple[float, list[Any]]:
    """Milliseconds for an item, and the results."""
    start = time.thread_time()
    results = [work(item) for item in items]
    return 1000 * (time.thread_time() - start) / len(items), results


def compare(
    name: str, ours: Callable[..., Any], theirs: Callable[..., Any], items: Sequence[Any]
) -> list[Any]:
    """The first items warm both ways up. Gives both ways' results on the rest."""
    for work in (ours, theirs):
        timed(work, items[:5])
    (fast, found), (slow, expected) = timed(ours, items[5:]), timed(theirs, items[5:])
    print(f"{name}: {fast:.3f} ms against {slow:.3f} ms for each of {len(found):,}, {slow / fast:.0f}x")
    return list(zip(found, expected, strict=True))


def our_pair(tree: Expr) -> list[str]:
    return [spell(to_tree(side)) for side in polynomials.make_pair(tree) or ()]


def sympy_pair(tree: Expr) -> Any:
    """Without the check of the limits and the prefix text, both of which our side includes."""
    return sympy.diff(sympy.expand(to_sympy(tree)), X)


def generation(count: int) -> None:
    """On distinct trees that the corpus keeps, since SymPy can take minutes to expand one that it drops."""
    random = Random(0)
    trees: dict[Expr, None] = {}
    while len(trees) < count:
        if polynomials.make_pair(tree := polynomials.random_tree(random)):
            trees[tree] = None
    results = compare("polynomial pairs", our_pair, sympy_pair, list(trees))
    if any(to_sympy(parse_prefix(ours[0])) != theirs for ours, theirs in results):
        raise SystemExit("the two ways give different integrands")


def simplifies(pair: tuple[Expr, Expr]) -> bool:
    def stop(*_: object) -> None:
        raise OutOfTime

    signal.signal(signal.SIGPROF, stop)
    with suppress(OutOfTime):
        signal.setitimer(signal.ITIMER_PROF, SIMPLIFY_SECONDS)
        try:
            return sympy.simplify(sympy.diff(to_sympy(pair[1]), X) - to_sympy(pair[0])) == 0
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    return False


def spoiled(answer: Expr, random: Random) -> Expr:
    """With one number changed, as in a beam's wrong candidates."""
    tokens = to_prefix(answer)
    if not (places := [place for place, token in enumerate(tokens) if isinstance(token, int)]):
        return ("*", 2, answer)
    place = random.choice(places)
    tokens[place] = int(tokens[place]) + 1
    return from_prefix(tokens)


def verification(name: str, pairs: list[tuple[Expr, Expr]]) -> None:
    random = Random(0)
    wrong = [(integrand, spoiled(answer, random)) for integrand, answer in pairs]
    for label, items in (("right", pairs), ("changed", wrong)):
        results = compare(f"{name}, {label} answers", lambda pair: verify(*pair), simplifies, items)
        accepted = [sum(side) for side in zip(*results, strict=True)]
        print(f"  accepted: {accepted[0]} by verify, {accepted[1]} by simplify")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trees", type=int, default=5000)
    parser.add_argument("--answers", type=int, default=100)
    parser.add_argument("--table", type=Path, help="also check a sample of this table of integrals")
    arguments = parser.parse_args()
    generation(arguments.trees + 5)
    for name, module in (("polynomial", polynomials), ("elementary", elementary)):
        rows = list(dict(module.draw_chunk("benchmark")).values())[: arguments.answers + 5]
        verification(name, [(parse_prefix(row.integrand), parse_prefix(row.antiderivative)) for row in rows])
    if arguments.table:
        integrals = read_integrals(arguments.table)
        pairs = [
            (row.integrand, row.antiderivative) for row in integrals if row.integrand and row.antiderivative
        ]
        verification("table", Random(0).sample(pairs, min(len(pairs), arguments.answers + 5)))


if __name__ == "__main__":
    main()
