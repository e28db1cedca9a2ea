"""Values of trees: in floats at many points at once, or at one point with as many bits as it takes.

Both run a `Program`, in which equal subtrees are one step. Functions take their principal values.
"""

from collections.abc import Callable
from functools import cache
from operator import add, mul, sub, truediv
from typing import Any

import mpmath
import numpy as np

from core.integration.expressions.tree import Expr

_RECIPROCALS = {"cot": "tan", "sec": "cos", "csc": "sin", "coth": "tanh", "sech": "cosh", "csch": "sinh"}
ARITHMETIC: dict[str, Callable[..., Any]] = {"+": add, "-": sub, "*": mul, "/": truediv, "^": pow}
CAN_CANCEL = {"+", "-", "sin", "cos", "tan", "log"}
_COSTLY_WHEN_LARGE = {"^", "exp", "sin", "cos", "tan", "sinh", "cosh", "tanh"}

MAX_ARGUMENT_BITS = 64
MAX_VALUE_BITS = 2**17


class TooLarge(ArithmeticError):
    """A value is too large or too small to be worked with."""


def in_basic_functions(name: str, argument: Expr) -> Expr | None:
    """A function such as sec or acot by its definition. None for those that NumPy has."""
    if name in _RECIPROCALS:
        return ("/", 1, (_RECIPROCALS[name], argument))
    if name[1:] in _RECIPROCALS and name[0] == "a":
        return (f"a{_RECIPROCALS[name[1:]]}", ("/", 1, argument))
    return None


def float_leaf(leaf: int | str, x: np.ndarray) -> Any:
    if isinstance(leaf, int):
        return x.dtype.type(leaf if leaf.bit_length() < 1000 else np.inf)
    return x if leaf == "x" else x.dtype.type(getattr(np, leaf))


def float_step(name: str, *operands: Any) -> Any:
    """Real operands give NaN where the result isn't real."""
    if name in ("+", "-", "*", "/"):
        return ARITHMETIC[name](*operands)
    # Adding zero clears the sign of a zero imaginary part, which would pick the other side of a cut.
    return (pow if name == "^" else getattr(np, name))(operands[0] + 0, *operands[1:])


class Program:
    """Steps, each a leaf or an operator with the places of earlier steps."""

    def __init__(self) -> None:
        self.steps: dict[Expr, int] = {}
        # Derivatives share subtrees, and hashing those again and again would be quadratic.
        self._seen: dict[int, tuple[Expr, int]] = {}

    def add(self, expr: Expr) -> int:
        """The place of the step that gives the tree's value."""
        if not isinstance(expr, tuple):
            return self.steps.setdefault(expr, len(self.steps))
        if id(expr) not in self._seen:
            if definition := in_basic_functions(expr[0], expr[1]):
                place = self.add(definition)
            else:
                step = (expr[0], *map(self.add, expr[1:]))
                place = self.steps.setdefault(step, len(self.steps))
            self._seen[id(expr)] = expr, place
        return self._seen[id(expr)][1]

    def floats(self, x: np.ndarray) -> list[np.ndarray]:
        """Each step's values, real or complex as x is. A constant's has no dimensions."""
        values: list[np.ndarray] = []
        with np.errstate(all="ignore"):
            for step in self.steps:
                if isinstance(step, tuple):
                    values.append(float_step(step[0], *[values[place] for place in step[1:]]))
                else:
                    values.append(float_leaf(step, x))
        return values


def float_values(expr: Expr, x: np.ndarray) -> np.ndarray:
    program = Program()
    place = program.add(expr)
    return np.broadcast_to(program.floats(x)[place], x.shape)


def constant_value(expr: Expr) -> float:
    return float(float_values(expr, np.zeros(1))[0])


@cache
def _context(bits: int) -> Any:
    context = mpmath.MPContext()
    context.prec = bits
    return context


class PreciseRun:
    """A program's values at one point.

    It works with twice the bits that it trusts. What is left when more than the trusted bits cancel is
    rounding noise, and becomes exactly zero: so equal values have no difference, and 1/sin(pi) is undefined.
    """

    def __init__(self, x: float, trusted_bits: int) -> None:
        self.x = x
        self.trusted_bits = trusted_bits
        self.context = _context(2 * trusted_bits)
        self.values: list[Any] = []
        self.sizes: list[int] = []
        self.spread = 0
        """The most bits between 1 and any value so far."""

    def run(self, program: Program) -> None:
        """Raises ZeroDivisionError at the first step that is undefined, or TooLarge."""
        for step in program.steps:
            value = self._operate(*step) if isinstance(step, tuple) else self._leaf(step)
            if not self.context.isfinite(value):
                raise ZeroDivisionError
            size = self.context.mag(value) if value else 0
            if isinstance(step, tuple) and step[0] in CAN_CANCEL and self._is_noise(size, step[1]):
                value, size = self.context.zero, 0
            if abs(size) > MAX_VALUE_BITS:
                raise TooLarge
            self.spread = max(self.spread, abs(size))
            self.values.append(value if type(value) is self.context.mpf else self._without_noise(value, size))
            self.sizes.append(size)

    def _leaf(self, leaf: int | str) -> Any:
        if leaf in ("pi", "e"):
            return +getattr(self.context, str(leaf))
        return self.context.mpf(self.x if leaf == "x" else leaf)

    def _operate(self, name: str, *places: int) -> Any:
        operands = [self.values[place] for place in places]
        if name in _COSTLY_WHEN_LARGE and self.sizes[places[-1]] > MAX_ARGUMENT_BITS:
            raise TooLarge
        if name == "^" and not any(operands):
            raise ZeroDivisionError
        if name == "tanh":  # it nears 1 exponentially, and no step shows how closely
            self.spread = max(self.spread, int(2 * abs(operands[0])))
        return (ARITHMETIC.get(name) or getattr(self.context, name))(*operands)

    def _is_noise(self, size: int, operand: int) -> bool:
        return size < self.sizes[operand] - self.trusted_bits and bool(self.values[operand])

    def _without_noise(self, value: Any, size: int) -> Any:
        """Noise in one part of a complex number would decide its side of a branch cut."""
        floor = size - self.trusted_bits
        if self.context.mag(value.imag) < floor:
            return value.real
        return self.context.mpc(0, value.imag) if self.context.mag(value.real) < floor else value
