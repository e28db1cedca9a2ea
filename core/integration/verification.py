"""Whether an answer differentiates back to its integrand.

Polynomials are compared exactly. Otherwise the answer must be defined, and its derivative must equal the
integrand, wherever the integrand is real (or on the whole real line, if it is real nowhere). The answer
itself may be complex, as log(x) is for negative x.

The difference is analytic between branch points, so it vanishes on such a stretch if it does at a random
point of it. One point of each stretch is checked, with a precision that grows with the numbers involved.
Stretches are found from the roots of polynomials under branching functions, and from a scan in floats. All
limits are on sizes, never on time, and what can't be decided within them is rejected.
"""

from collections.abc import Iterator
from functools import lru_cache, reduce

import numpy as np

from core.integration.expressions import polynomial
from core.integration.expressions.derivative import differentiate
from core.integration.expressions.numeric import CAN_CANCEL, PreciseRun, Program, TooLarge, float_values
from core.integration.expressions.tree import INVERSE, Expr, subtrees

MIN_POINTS = 2
MAX_STRETCHES = 64
MAX_SUSPECTS = 12
MAX_ROOT_DEGREE = 24
MIN_TRUSTED_BITS = 128
MAX_TRUSTED_BITS = 4096


def _scan_points() -> np.ndarray:
    """Seeded random points from near 0 to a million, those of moderate size first."""
    random = np.random.default_rng(0)
    sizes = np.concatenate([random.uniform(0, 14, 240), 10 ** random.uniform(-4, 6, 80)])
    points = sizes * random.choice([-1, 1], len(sizes))
    return points[np.argsort(abs(np.log(sizes / 0.7)))]


SCAN = _scan_points()


def verify(integrand: Expr, antiderivative: Expr) -> bool:
    try:
        return polynomial.expand(integrand) == polynomial.derivative(polynomial.expand(antiderivative))
    except polynomial.NotExpandable:
        return _Comparison(integrand, antiderivative).holds()


def is_real_somewhere(expr: Expr) -> bool:
    return len(_real_points(expr, branch_points(expr))) > 0


def checked_points(integrand: Expr) -> np.ndarray:
    """Points at which an answer must hold, those of moderate size first."""
    return _domain(integrand, branch_points(integrand))


class _Comparison:
    def __init__(self, integrand: Expr, antiderivative: Expr) -> None:
        self.integrand, self.antiderivative = integrand, antiderivative
        self.program = Program()
        self.integrand_place = self.program.add(integrand)
        self.answer_place = self.program.add(antiderivative)
        self.difference_place = self.program.add(("-", integrand, differentiate(antiderivative)))
        self.literal_bits = sum(step.bit_length() for step in self.program.steps if isinstance(step, int))

    def holds(self) -> bool:
        # Nearly every wrong answer fails here, before the search for stretches.
        first = checked_points(self.integrand)[:MIN_POINTS].tolist()
        if not all(self.agrees_at(x) for x in first):
            return False
        cuts = tuple(sorted({*branch_points(self.integrand), *branch_points(self.antiderivative)}))
        points = _domain(self.integrand, cuts)
        stretches = np.unique(np.searchsorted(cuts, points), return_index=True)[1]
        if len(stretches) > MAX_STRETCHES:
            return False
        values = self.program.floats(points.astype(complex))
        others = {
            *points[stretches].tolist(),
            *self.sign_changes(points, values),
            *self.suspects(points, values),
        }
        return all(self.agrees_at(x) is not False for x in sorted(others - set(first), key=abs))

    def agrees_at(self, x: float) -> bool | None:
        """None where the integrand is undefined, or where no difference shows but a tiny one could hide."""
        bits = MIN_TRUSTED_BITS
        while True:
            run = PreciseRun(x, bits)
            try:
                run.run(self.program)
                verdict: bool | None = not run.values[self.difference_place]
            except TooLarge:
                return None if len(run.values) <= self.integrand_place else False
            except ZeroDivisionError:
                verdict = None if len(run.values) <= self.integrand_place else False
            needed = MIN_TRUSTED_BITS // 2 + 2 * run.spread + self.literal_bits
            if needed <= bits:
                return verdict
            if bits == MAX_TRUSTED_BITS:
                return None if verdict else verdict
            bits = min(MAX_TRUSTED_BITS, 1 << needed.bit_length())

    def sign_changes(self, points: np.ndarray, values: list[np.ndarray]) -> list[float]:
        """The first point with each pattern of signs among the values under branching functions."""
        below: set[int] = set()
        signs = []
        steps = list(self.program.steps)
        for place, step in reversed(list(enumerate(steps))):
            if isinstance(step, tuple) and (place in below or _branches(step[0], steps[step[-1]])):
                below.update(step[1:])
                if place in below and step[0] in CAN_CANCEL and values[place].ndim:
                    signs.append(values[place].real < 0)
        firsts: dict[bytes, float] = {}
        for pattern, x in zip(np.transpose(signs), points.tolist(), strict=False):
            firsts.setdefault(pattern.tobytes(), x)
        return list(firsts.values())[:MAX_SUSPECTS]

    def suspects(self, points: np.ndarray, values: list[np.ndarray]) -> list[float]:
        """Points from the runs of neighbours at which floats show a difference, or no answer."""
        size, gap, answer = (
            np.broadcast_to(abs(values[place]), points.shape)
            for place in (self.integrand_place, self.difference_place, self.answer_place)
        )
        defined = np.isfinite(gap) & np.isfinite(answer)
        differs = defined & (gap > 1e-6 * size) & (size > 1e-100)
        if differs.any():  # floats say nothing once a step nears overflow
            differs &= reduce(np.maximum, map(abs, values)) < 1e100
        found = [run[len(run) // 2] for run in _runs(points, differs)]
        # These are mostly overflows, which are cheapest to clear where they begin.
        found += [
            min(run, key=abs) for run in _runs(points, ~defined & np.isfinite(size) & (abs(points) < 14))
        ]
        return sorted(found, key=abs)[:MAX_SUSPECTS]


def _runs(points: np.ndarray, chosen: np.ndarray) -> list[list[float]]:
    if not chosen.any():
        return []
    order = np.argsort(points)
    edges = np.flatnonzero(np.diff(chosen[order], prepend=False, append=False)).reshape(-1, 2)
    return [points[order[start:stop]].tolist() for start, stop in edges]


def _branches(name: str, last_operand: Expr) -> bool:
    return name in ("sqrt", "log", *INVERSE) or (name == "^" and not isinstance(last_operand, int))


def _domain(integrand: Expr, cuts: tuple[float, ...]) -> np.ndarray:
    points = _real_points(integrand, cuts)
    return points if len(points) else _points_around(cuts)


@lru_cache(256)
def _real_points(expr: Expr, cuts: tuple[float, ...]) -> np.ndarray:
    points = _points_around(cuts)
    values = float_values(expr, points)
    real = ~np.isnan(values)
    # sqrt(-1/cosh(x)) isn't real where the quotient underflows, though floats say so.
    return points[real] if real.all() or values[np.isfinite(values)].any() else points[:0]


def _points_around(cuts: tuple[float, ...]) -> np.ndarray:
    """The scan, then two points in each stretch, however narrow or far away it is."""
    if not cuts:
        return SCAN
    ends = np.array([cuts[0] - 1 - abs(cuts[0]) / 64, *cuts, cuts[-1] + 1 + abs(cuts[-1]) / 64])
    return np.concatenate([SCAN, *(ends[:-1] + share * np.diff(ends) for share in (1 / np.e, 2 / np.pi))])


@lru_cache(256)
def branch_points(expr: Expr) -> tuple[float, ...]:
    """Where a polynomial under a root or a logarithm is 0, or under an inverse function 0, 1 or -1."""
    points: set[float] = set()
    for node in subtrees(expr):
        if isinstance(node, tuple) and _branches(node[0], node[-1]):
            bounded = node[0] in INVERSE and node[0] not in ("atan", "asinh")
            points.update(_crossings(node[1], (-1, 0, 1) if bounded else (0,)))
    return tuple(sorted(points))


@lru_cache(4096)
def _crossings(expr: Expr, levels: tuple[int, ...]) -> tuple[float, ...]:
    """Where the tree, or else each factor or polynomial in it, meets one of the levels."""
    if isinstance(expr, tuple) and expr[0] in ("*", "^") and levels == (0,):
        return _crossings(expr[1], levels) + _crossings(expr[2], levels)
    try:
        expanded = polynomial.expand(expr)
    except polynomial.NotExpandable:
        operands = expr[1:] if isinstance(expr, tuple) else ()
        return tuple(point for operand in operands for point in _crossings(operand, (0,)))
    return tuple(root for level in levels for root in _real_roots(polynomial.add(expanded, {0: -level})))


def _real_roots(expanded: polynomial.Polynomial) -> Iterator[float]:
    degree = max(expanded, default=0)
    if not 0 < degree <= MAX_ROOT_DEGREE or max(map(polynomial.bits, expanded.values())) > 400:
        return
    for root in np.roots([float(expanded.get(power, 0)) for power in range(degree, -1, -1)]):
        # Rounding moves a repeated root off the real line.
        if abs(root.imag) <= 1e-3 * abs(root.real):
            yield float(f"{root.real:.12g}")
