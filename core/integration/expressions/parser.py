"""Expressions as people type them: `3x^2 + 2x`, `sin² x`, `ln(x)/x`, `x**2*E**(-x)`.

Products without a sign bind like `*`, so `1/2x` is x/2. A function without brackets takes the product that
follows it, up to the next function or sign: `sin 2x cos x` is sin(2x) cos(x).
"""

import re
import unicodedata
from fractions import Fraction

from core.errors import InputError
from core.integration.expressions.tree import (
    FUNCTIONS,
    INVERSE,
    MAX_DEPTH,
    MAX_DIGITS,
    SYMBOLS,
    Expr,
    from_prefix,
    to_prefix,
)

MAX_LENGTH = 10_000

NAMES = (
    {name: name for name in (*FUNCTIONS, *SYMBOLS, "abs", "cbrt", "log10", "log2")}
    | {prefix + name[1:]: name for name in INVERSE for prefix in ("ar", "arc")}
    | {"ln": "log", "cosec": "csc", "tg": "tan", "arctg": "atan"}
)
CLOSERS = {"(": ")", "[": "]", "{": "}", "|": "|"}

_CALLS = set(NAMES.values()) - set(SYMBOLS)
_SIGNS = str.maketrans(
    dict.fromkeys("−–—‐‑", "-")
    | dict.fromkeys("×·⋅∙∗", "*")
    | dict.fromkeys("÷⁄∕", "/")
    | {"π": " pi ", "√": " sqrt ", "∛": " cbrt "}
)
_SUPERSCRIPTS = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ˣⁿ]+")
_VULGAR_FRACTION = re.compile(r"(\d*)([¼-¾⅐-⅞])")
_INTEGRAL_SIGNS = re.compile(r"^\s*∫|dx\s*$")
_NUMBER = re.compile(r"([0-9]+\.?[0-9]*|\.[0-9]+)(?:e([-+]?[0-9]+))?")
_SUBSCRIPTS = re.compile("[₀-₉]+")
# Digits after `log` are its base where an argument follows them, as in `log2 x` and not in `log2x`.
_BASE = r"(?<=log)\d+(?=\s*[(\[{]|\s+[\w|])"
_WORD = re.compile(rf"{_NUMBER.pattern}|[^\W\d]+(?:{_BASE})?|\S")
_NAME = re.compile("|".join(sorted(NAMES, key=len, reverse=True)))


def parse(text: str) -> Expr:
    """The tree of an expression in x. Raises InputError, with the cause, for anything else."""
    if len(text) > MAX_LENGTH:
        raise InputError(
            f"the expression is too long: {len(text):,} characters, and {MAX_LENGTH:,} are allowed"
        )
    reader = _Reader(_words(text))
    if not reader.next:
        raise InputError("the expression is empty")
    expr = reader.sum()
    if reader.next:
        raise reader.unexpected()
    return from_prefix(to_prefix(expr))  # a long sum is a deep tree, which this refuses


def _words(text: str) -> list[str]:
    text = _SUBSCRIPTS.sub(r"\g<0> ", _SUPERSCRIPTS.sub(r"^(\g<0>)", text))
    text = _VULGAR_FRACTION.sub(
        lambda match: f"({match[1] or 0}+{match[2]})" if match[1] else f"({match[2]})", text
    )
    text = unicodedata.normalize("NFKC", text).translate(_SIGNS).lower().replace("**", "^")
    text = _INTEGRAL_SIGNS.sub("", text)
    words = []
    for match in _WORD.finditer(text):
        words += (
            _names(match[0], text[match.end() : match.end() + 1]) if match[0][0].isalpha() else [match[0]]
        )
    return words


def _names(letters: str, following: str) -> list[str]:
    """The names in a run of letters, such as `xsinx`."""
    names = _NAME.findall(letters)
    if "".join(names) == letters:
        return [NAMES[name] for name in names]
    unknown = _NAME.sub("", letters)
    if following == "(" or len(unknown) > 1 or unknown.isdigit():
        raise InputError(f"unknown function {letters[:20]!r}")
    raise InputError(f"unknown variable {unknown!r}: write the expression in x alone")


def _number(match: re.Match[str]) -> Expr:
    if len(match[0]) >= MAX_DIGITS or len(match[1]) + abs(int(match[2] or 0)) >= MAX_DIGITS:
        raise InputError(f"a number is too long: it must have fewer than {MAX_DIGITS} digits")
    value = Fraction(match[0])
    return value.numerator if value.denominator == 1 else ("/", value.numerator, value.denominator)


def _negative(expr: Expr) -> Expr:
    return -expr if isinstance(expr, int) else ("*", -1, expr)


def _call(name: str, argument: Expr) -> Expr:
    if name == "abs":
        return ("sqrt", ("^", argument, 2))
    if name == "cbrt":
        return ("^", argument, ("/", 1, 3))
    if name in ("log2", "log10"):
        return ("/", ("log", argument), ("log", int(name[3:])))
    return (name, argument)


class _Reader:
    """Recursive descent, with a method for each level of precedence."""

    def __init__(self, words: list[str]) -> None:
        self.words = ["", *reversed(words)]
        self.closer = ""
        self.depth = 0

    @property
    def next(self) -> str:
        return self.words[-1]

    def take(self, *choices: str) -> str:
        return self.words.pop() if self.next in choices else ""

    def unexpected(self) -> InputError:
        if not self.next:
            return InputError("the expression ends too early")
        hint = ": put * or ^ before it" if _NUMBER.fullmatch(self.next) else ""
        return InputError(f"unexpected {self.next[:20]!r} in the expression{hint}")

    def sum(self) -> Expr:
        expr = self.product()
        while sign := self.take("+", "-"):
            expr = (sign, expr, self.product())
        return expr

    def product(self) -> Expr:
        expr = self.factor()
        while (sign := self.take("*", "/")) or self.at_factor():
            expr = (sign or "*", expr, self.factor())
        return expr

    def at_factor(self) -> bool:
        """Whether a factor follows without a sign. A number can't: `x2` and `1 000` are likely slips."""
        return self.next in NAMES or (self.next in CLOSERS and self.next != self.closer)

    def factor(self) -> Expr:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise InputError(f"the expression is nested more than {MAX_DEPTH} deep")
        if sign := self.take("+", "-"):
            expr = self.factor() if sign == "+" else _negative(self.factor())
        else:
            expr = self.call() if self.next in _CALLS else self.operand()
            if self.take("^"):
                expr = ("^", expr, self.exponent(expr))
        self.depth -= 1
        return expr

    def exponent(self, base: Expr) -> Expr:
        bracketed = self.next in CLOSERS
        exponent = self.factor()
        if (
            self.next == "x"
            and not bracketed
            and isinstance(exponent, int)
            and (base == "e" or isinstance(base, int))
        ):
            raise InputError("a power such as e^2x is ambiguous: write e^(2x) or e^2*x")
        return exponent

    def operand(self) -> Expr:
        if opener := self.take(*CLOSERS):
            outer, self.closer = self.closer, CLOSERS[opener]
            expr = self.sum()
            if not self.take(self.closer):
                raise self.unexpected() if self.next else InputError(f"{opener!r} is never closed")
            self.closer = outer
            return _call("abs", expr) if opener == "|" else expr
        if match := _NUMBER.fullmatch(self.next):
            self.words.pop()
            return _number(match)
        if symbol := self.take(*SYMBOLS):
            return symbol
        raise self.unexpected()

    def call(self) -> Expr:
        name = self.words.pop()
        exponent: Expr = 1
        if self.take("^"):
            exponent = _negative(self.operand()) if self.take("-") else self.operand()
        if exponent == -1 and f"a{name}" in INVERSE:
            name, exponent = f"a{name}", 1
        expr = _call(name, self.operand() if self.next in CLOSERS else self.bare_argument(name))
        return expr if exponent == 1 else ("^", expr, exponent)

    def bare_argument(self, name: str) -> Expr:
        expr = self.factor()
        # A root sign covers one factor: √2x is x√2.
        while self.next in ("x", "pi") and name not in ("sqrt", "cbrt"):
            expr = ("*", expr, self.factor())
        return expr
