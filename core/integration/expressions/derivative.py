"""Differentiation of trees. The result shares subtrees with its input, and is not simplified."""

from core.integration.expressions.parser import parse
from core.integration.expressions.tree import Expr, substitute

_DERIVATIVES = {
    "sqrt": "1/(2 sqrt(x))",
    "exp": "exp(x)",
    "log": "1/x",
    "sin": "cos(x)",
    "cos": "-sin(x)",
    "tan": "sec(x)^2",
    "cot": "-csc(x)^2",
    "sec": "sec(x) tan(x)",
    "csc": "-csc(x) cot(x)",
    "sinh": "cosh(x)",
    "cosh": "sinh(x)",
    "tanh": "sech(x)^2",
    "coth": "-csch(x)^2",
    "sech": "-sech(x) tanh(x)",
    "csch": "-csch(x) coth(x)",
    "asin": "1/sqrt(1 - x^2)",
    "acos": "-1/sqrt(1 - x^2)",
    "atan": "1/(1 + x^2)",
    "acot": "-1/(1 + x^2)",
    "asinh": "1/sqrt(1 + x^2)",
    "atanh": "1/(1 - x^2)",
    "acoth": "1/(1 - x^2)",
    # The shorter forms found in tables hold for positive arguments only.
    "asec": "1/(x^2 sqrt(1 - 1/x^2))",
    "acsc": "-1/(x^2 sqrt(1 - 1/x^2))",
    "acosh": "1/(sqrt(x - 1) sqrt(x + 1))",
    "asech": "-1/(x^2 sqrt(1/x - 1) sqrt(1/x + 1))",
    "acsch": "-1/(x^2 sqrt(1 + 1/x^2))",
}
DERIVATIVES = {name: parse(text) for name, text in _DERIVATIVES.items()}


def differentiate(expr: Expr) -> Expr:
    if not isinstance(expr, tuple):
        return int(expr == "x")
    if len(expr) == 2:
        return _times(substitute(DERIVATIVES[expr[0]], expr[1]), differentiate(expr[1]))
    sign, u, v = expr
    du, dv = differentiate(u), differentiate(v)
    if sign in "+-":
        return _join(sign, du, dv)
    if sign == "*":
        return _join("+", _times(du, v), _times(u, dv))
    if sign == "/":
        top = _join("-", du, _times(expr, dv))
        return ("/", top, v) if top else 0
    lowered = ("^", u, v - 1 if isinstance(v, int) else ("-", v, 1))
    return _join("+", _times(_times(v, lowered), du), _times(("*", expr, ("log", u)), dv))


def _join(sign: str, first: Expr, second: Expr) -> Expr:
    if second == 0:
        return first
    return second if first == 0 and sign == "+" else (sign, first, second)


def _times(first: Expr, second: Expr) -> Expr:
    if first == 0 or second == 0:
        return 0
    if first == 1:
        return second
    return first if second == 1 else ("*", first, second)
