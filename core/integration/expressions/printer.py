"""Trees as text that people, `parse` and SymPy's parser all read the same way."""

from core.integration.expressions.tree import Expr

SUM, PRODUCT, POWER, ATOM = range(4)


def to_text(expr: Expr) -> str:
    return _text(expr)[0]


def _text(expr: Expr) -> tuple[str, int]:
    """The text, and how tightly its outermost operator binds."""
    if not isinstance(expr, tuple):
        return str(expr), PRODUCT if isinstance(expr, int) and expr < 0 else ATOM
    if len(expr) == 2:
        return f"{expr[0]}({to_text(expr[1])})", ATOM
    sign, left, right = expr
    if sign == "^":
        return f"{_within(left, ATOM)}^{_within(right, ATOM)}", POWER
    if sign in "+-":
        second = _within(right, SUM if sign == "+" else PRODUCT)
        if second.startswith("-"):
            sign, second = "-" if sign == "+" else "+", second[1:]
        return f"{to_text(left)} {sign} {second}", SUM
    second = _within(right, PRODUCT if sign == "*" else POWER)
    if second.startswith("-"):
        second = f"({second})"
    if sign == "*" and left == -1:
        return f"-{second}", PRODUCT
    return f"{_within(left, PRODUCT)}{sign}{second}", PRODUCT


def _within(expr: Expr, binding: int) -> str:
    text, own = _text(expr)
    return text if own >= binding else f"({text})"
