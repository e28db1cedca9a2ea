"""Circular and hyperbolic functions. With `sign` -1 and 1 for the two, c' = sign s and c^2 = 1 + sign s^2."""

from functools import lru_cache, reduce

from core.integration.corpus.calculus.base import Integrate, NoRule, atoms, substitute_back, term
from core.integration.expressions.algebra import (
    CACHE,
    HALF,
    ONE,
    WAVES,
    X_ATOM,
    Atom,
    Form,
    Monomial,
    X,
    add,
    as_number,
    distribute,
    divide,
    expand,
    lone,
    multiply,
    number,
    power,
    scale,
    subtract,
    varies,
)
from core.integration.expressions.functions import call, rewrite, slope
from core.integration.expressions.polynomial import Rational, ratio, size


def _sign(name: str) -> int:
    return 1 if name.endswith("h") else -1


def _named(name: str, sign: int, argument: Form = X) -> Form:
    return call(name + "h" * (sign > 0), argument)


def _plain_waves(form: Form) -> int | None:
    """The sign, if x occurs only as the whole argument of sines and cosines of one kind."""
    found = [base for base, _ in atoms(form)]
    waves = [base for base in found if base.name in WAVES and base.argument == X]
    signs = {_sign(base.name) for base in waves}
    return signs.pop() if len(signs) == 1 and len(waves) == found.count(X_ATOM) else None


def wave_powers(monomial: Monomial, integrate: Integrate) -> Form | None:
    if not all(base.name in WAVES and base.argument == X and type(n) is int for base, n in monomial):
        return None
    sign = _plain_waves(term(monomial))
    exponents = {base.name[:3]: int(n) for base, n in monomial}
    m, n = exponents.get("sin", 0), exponents.get("cos", 0)
    return _powers(m, n, sign) if sign and abs(m) + abs(n) <= 14 else None


@lru_cache(CACHE)
def _powers(m: int, n: int, sign: int) -> Form:
    """The integral of s^m c^n."""
    s, c = _named("sin", sign), _named("cos", sign)
    square = scale(lone(X_ATOM, 2), sign)

    def both(j: int, k: int) -> Form:
        return multiply(power(s, j), power(c, k))

    def through(inner: Form, k: int, sum_: Form, count: int) -> Form:
        """The integral of u^k sum^count."""
        terms = reduce(distribute, [sum_] * count, lone(X_ATOM, k))
        return substitute_back(add(*[scale(power_rule(mono), weight) for mono, weight in terms]), inner)

    def step(edge: Form, weight: int, j: int, k: int, divisor: int) -> Form:
        return scale(add(edge, scale(_powers(j, k, sign), weight) if weight else ()), ratio(1, divisor))

    if m + n < 0 and (m + n) % 2 == 0 and (m, n) not in ((1, -3), (-3, 1)):
        return through(_named("tan", sign), m, subtract(ONE, square), -(m + n) // 2 - 1)
    if n > 0 and n % 2 and not (0 < m < n and m % 2):
        return through(s, m, add(ONE, square), n // 2)
    if m > 0 and m % 2:
        return scale(through(c, n, subtract(square, number(sign)), m // 2), sign)
    if m >= 0 and n >= 0:
        return X if m == n == 0 else _integrate_harmonics(harmonics(both(m, n)[0][0]))
    if m >= 2 and n <= -2:
        return step(both(m - 1, n + 1), 1 - m, m - 2, n + 2, sign * (n + 1))
    if n >= 2 and m <= -2:
        return step(both(m + 1, n - 1), sign * (1 - n), m + 2, n - 2, m + 1)
    if n <= -2:
        return step(scale(both(m + 1, n + 1), -1), m + n + 2, m, n + 2, n + 1)
    if m <= -2:
        return step(both(m + 1, n + 1), -sign * (m + n + 2), m + 2, n, m + 1)
    if m >= 2:
        return step(both(m - 1, n + 1), 1 - m, m - 2, n, sign * (m + n))
    if n >= 2:
        return step(both(m + 1, n - 1), n - 1, m, n - 2, m + n)
    return scale(call("atanh", c), -1) if m else call("atan" if sign > 0 else "atanh", s)


def power_rule(monomial: Monomial) -> Form:
    """The integral of 1, or of a power of x."""
    n = monomial[0][1] if monomial else 0
    return call("log", X) if n == -1 else scale(lone(X_ATOM, n + 1), ratio(1, n + 1))


def one_plus_wave(monomial: Monomial, integrate: Integrate) -> Form | None:
    """Powers of 1 + w, for w = sin, cos or their negatives, by a reduction formula."""
    base, p = monomial[0]
    if (
        len(monomial) > 1
        or base.name != "group"
        or p.denominator > 2
        or size(p) > 4
        or (type(p) is int and p > 0)
    ):
        return None
    sign = -1 if type(p) is int and base.argument[0][1] == -1 else 1
    wave = subtract(scale(base.argument, sign), ONE)
    if wave not in [scale(_named(name, -1), side) for name in ("sin", "cos") for side in (1, -1)]:
        return None
    return scale(_one_plus(wave, p), sign if p % 2 else 1)


def _one_plus(wave: Form, p: Rational) -> Form:
    """With B = 1 + w, the derivative of -w' B^(p - 1) is p B^p - (2p - 1) B^(p - 1)."""

    def edge(k: Rational) -> Form:
        return multiply(scale(slope(wave), -1), power(add(ONE, wave), k - 1))

    if p == -HALF:
        root = power(number(2), HALF)
        return multiply(root, call("atanh", divide(edge(HALF), root)))
    if p > 0:
        return scale(add(edge(p), scale(_one_plus(wave, p - 1), 2 * p - 1) if p > 1 else ()), ratio(1, p))
    return scale(
        subtract(scale(_one_plus(wave, p + 1), p + 1) if p < -1 else (), edge(p + 1)), ratio(1, 2 * p + 1)
    )


def _integrate_harmonics(form: Form) -> Form:
    parts = []
    for monomial, weight in form:
        if not monomial:
            parts.append(scale(X, weight))
            continue
        base = monomial[0][0]
        sign = _sign(base.name)
        other = (
            scale(_named("cos", sign, base.argument), sign)
            if "sin" in base.name
            else _named("sin", sign, base.argument)
        )
        parts.append(scale(divide(other, slope(base.argument)), weight))
    return add(*parts)


@lru_cache(CACHE)
def harmonics(monomial: Monomial) -> Form:
    """A product of sines and cosines as a sum of them."""
    total = ONE
    for base, n in monomial:
        for _ in range(int(n)):
            total = add(*[scale(_product_to_sum(mono, base), weight) for mono, weight in total])
    return total


def _product_to_sum(monomial: Monomial, second: Atom) -> Form:
    if not monomial:
        return lone(second)
    first = monomial[0][0]
    sign = _sign(first.name)
    if sign != _sign(second.name) or not first.varies:
        raise NoRule
    first, second = sorted((first, second), key=lambda base: "cos" in base.name)
    name = "cos" if first.name == second.name else "sin"
    plus, minus = (_named(name, sign, join(first.argument, second.argument)) for join in (add, subtract))
    return scale(scale(subtract(plus, minus), sign) if "sin" in second.name else add(plus, minus), HALF)


def product_to_sum(monomial: Monomial, integrate: Integrate) -> Form | None:
    waves = tuple((base, n) for base, n in monomial if base.name in WAVES)
    if not all(type(n) is int and n > 0 for _, n in waves) or not 2 <= sum(n for _, n in waves) <= 6:
        return None
    rest = tuple(factor for factor in monomial if factor not in waves)
    if not all((base.name in ("x", "exp") and n > 0) or base.name == "exp" for base, n in rest):
        return None
    return integrate(distribute(harmonics(waves), term(rest)))


def exponential(monomial: Monomial, integrate: Integrate) -> Form | None:
    """An exponential g, alone or times a sine or cosine w.

    With g' = a g and w'' = sign b^2 w, the integral of g w is g (a w - w') / (a^2 - sign b^2).
    """
    if all(base.name == "exp" for base, _ in monomial):
        rate = expand(divide(slope(term(monomial)), term(monomial)))
        return None if varies(rate) else divide(term(monomial), rate)
    growth, (wave, n) = term(monomial[:-1]), monomial[-1]
    if wave.name not in WAVES or n != 1 or any(base.name != "exp" for base, _ in monomial[:-1]):
        return None
    a, b = divide(slope(growth), growth), slope(wave.argument)
    if varies(a) or varies(b):
        return None
    divisor = subtract(power(a, 2), scale(power(b, 2), _sign(wave.name)))
    factor = subtract(multiply(a, lone(wave)), slope(lone(wave)))
    return distribute(factor, divide(growth, divisor))


def multiple_angles(monomial: Monomial, integrate: Integrate) -> Form | None:
    """Sines and cosines of 2x to 6x in those of x."""

    def image(base: Atom, n: Rational) -> Form | None:
        k = as_number(divide(base.argument, X)) if base.name in WAVES else None
        if k in (2, 3, 4, 5, 6):
            return power(_angle(int(k or 0), _sign(base.name))["cos" in base.name], n)
        return None

    if len({base.argument for base, _ in atoms(term(monomial)) if base.name in WAVES}) < 2:
        return None
    simpler = rewrite(term(monomial), image)
    return integrate(simpler) if _plain_waves(simpler) else None


def _angle(k: int, sign: int) -> tuple[Form, Form]:
    """The sine and cosine of kx, by Chebyshev's recurrence."""
    s, c = _named("sin", sign), _named("cos", sign)
    sines, cosines = [(), s], [ONE, c]
    for row in (sines, cosines):
        while len(row) <= k:
            row.append(subtract(distribute(scale(c, 2), row[-1]), row[-2]))
    return sines[k], cosines[k]


def wave_substitution(monomial: Monomial, integrate: Integrate) -> Form | None:
    """u = sin, cos or tan where the symmetry allows it (Bioche's rules), or else tan of the half angle."""
    sign = _plain_waves(term(monomial))
    if not sign:
        return None
    for inner, sine, cosine, dx, radical in _substitutions(sign):
        changed = multiply(_with_waves(term(monomial), sine, cosine), dx)
        if not any(base == radical and type(n) is not int for base, n in atoms(changed)):
            return substitute_back(integrate(changed), inner)
    return None


def _with_waves(form: Form, sine: Form, cosine: Form) -> Form:
    def image(base: Atom, n: Rational) -> Form | None:
        if base.name in WAVES and base.argument == X:
            return power(cosine if "cos" in base.name else sine, n)
        return None

    return rewrite(form, image)


@lru_cache
def _substitutions(sign: int) -> list[tuple[Form, Form, Form, Form, Atom | None]]:
    """u, the sine, the cosine, dx/du, and the radical that has to cancel."""
    square = scale(lone(X_ATOM, 2), sign)
    cosine, sine = power(add(ONE, square), HALF), power(subtract(square, number(sign)), HALF)
    flat = subtract(ONE, square)
    secant = power(flat, HALF)
    half_angle = divide(scale(X, 2), flat), divide(add(ONE, square), flat), divide(number(2), flat)
    return [
        (_named("sin", sign), X, cosine, power(cosine, -1), cosine[0][0][0][0]),
        (_named("cos", sign), sine, X, scale(power(sine, -1), sign), sine[0][0][0][0]),
        (_named("tan", sign), divide(X, secant), power(secant, -1), power(flat, -1), secant[0][0][0][0]),
        (_named("tan", sign, scale(X, HALF)), *half_angle, None),
    ]


def hyperbolic_as_exponentials(monomial: Monomial, integrate: Integrate) -> Form | None:
    def image(base: Atom, n: Rational) -> Form | None:
        if base.name in ("sinh", "cosh"):
            up, down = call("exp", base.argument), call("exp", scale(base.argument, -1))
            return power(scale((add if base.name == "cosh" else subtract)(up, down), HALF), n)
        return None

    names = {base.name for base, _ in atoms(term(monomial))}
    return integrate(rewrite(term(monomial), image)) if "exp" in names and names & {"sinh", "cosh"} else None
