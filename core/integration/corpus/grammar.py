"""The grammars of the `elementary` corpus: one for each technique of a calculus course, and free trees."""

from functools import cache

from core.integration.corpus.draws import Draw, fixed, one_of

x = fixed("x")
sqrt, exp, log = (fixed((name, "x")) for name in ("sqrt", "exp", "log"))
sin, cos, tan, cot, sec, csc = (fixed((name, "x")) for name in ("sin", "cos", "tan", "cot", "sec", "csc"))
sinh, cosh, tanh, coth, sech, csch = (
    fixed((name, "x")) for name in ("sinh", "cosh", "tanh", "coth", "sech", "csch")
)


def _functions(**weights: float) -> Draw:
    return one_of(*[(weight, fixed((name, "x"))) for name, weight in weights.items()])


# Numbers. Small ones are likelier.
SIZE = one_of((16, 1), (8, 2), (5, 3), (4, 4), (2.5, 5), 6, (0.6, 7), (0.8, 8), (1.4, 9))
SIGN = one_of((3, 1), (2, -1))
WHOLE = SIGN * one_of((40, SIZE), one_of(10, 12, 13, 15, 16, 16, 25, 25, 27, 36))
SLOPE = one_of((12, 1), (3, -1), (5, WHOLE))
RATE = one_of((8, 2), (4, 3), (2, 4), 5, (0.4, 6), (3, 1 / one_of((4, 2), 3, 4)), (0.4, fixed("pi")))
WEIGHT = one_of((6, 1), (2, -1), (5, WHOLE), (0.7, WHOLE / SIZE))
DEGREE = one_of((10, 1), (8, 2), (5, 3), (2.5, 4), (1.5, 5), (0.8, 6), (0.4, 7), (0.3, 8))
LOW = one_of((6, 1), (3, 2), 3)
HALVES = one_of((6, 1), (7, -1), (2, 3), (3, -3), (0.7, 5), -5, (0.3, -7)) / 2
FRACTION = one_of((8, HALVES), (2, one_of(1, 1, -1, -1, 2, -2, 4, -4, 5) / one_of((6, 3), (2, 4), 5)))
EXPONENT = one_of((3, DEGREE), (4, -LOW), (4, FRACTION), (0.2, one_of(9, 10, 12, 20, -4, -5)))

# Polynomials.
LINEAR = SLOPE * x + WHOLE
PURE_QUADRATIC = SLOPE * x**2 + WHOLE
QUADRATIC = one_of((5, PURE_QUADRATIC), (4, SLOPE * x**2 + WHOLE * x + WHOLE), SLOPE * x**2 + WHOLE * x)
BINOMIAL = SLOPE * x ** one_of((3, 2), (4, 3), (4, 4), 5, 6, (0.5, 8)) + WHOLE
CUBIC = SLOPE * x**3 + one_of(0, WHOLE, WHOLE) * x**2 + one_of(0, WHOLE, WHOLE) * x + one_of(0, WHOLE, WHOLE)
POLYNOMIAL = one_of((5, LINEAR), (5, QUADRATIC), (2, BINOMIAL), (2, CUBIC), (0.7, SLOPE * x**4 + CUBIC))
NUMERATOR = one_of((4, 1), (5, x**DEGREE), (6, POLYNOMIAL))
MONOMIAL = one_of((3, 1), (6, x**DEGREE), (4, x**-DEGREE))
ARGUMENT = one_of((12, x), (6, RATE * x), LINEAR)

# Rational functions.
_FACTOR = one_of((3, x), (7, x + WHOLE), (1.5, LINEAR), (3, x**2 + SIZE), (1.5, x**2 + WHOLE * x + SIZE))
_REPEATED = _FACTOR ** one_of((9, 1), (3, 2), 3, (0.3, 4))
_FACTORS = one_of((2, _REPEATED), (6, _REPEATED * _REPEATED), (2.5, _REPEATED * _FACTOR * _FACTOR))
DENOMINATOR = one_of(
    (5, _FACTORS),
    (4, _FACTORS.expanded()),
    (2, QUADRATIC**LOW),
    (2.5, one_of((2, 1), x**DEGREE) * BINOMIAL**LOW),
    (0.7, one_of((_FACTOR * _FACTOR).expanded(), QUADRATIC)(x ** one_of((3, 2), 3))),
)
RATIONAL = NUMERATOR / DENOMINATOR
SIMPLE_RATIONAL = one_of((3, MONOMIAL), (2, LINEAR), QUADRATIC) / one_of(
    (4, LINEAR**LOW), (3, QUADRATIC), (_FACTOR * _FACTOR).expanded(), _FACTOR * _FACTOR
)

# Powers and radicals.
_POWER_TERM = WEIGHT * x ** one_of((3, EXPONENT), 0)
_POWER_SUM = one_of((3, _POWER_TERM + _POWER_TERM), _POWER_TERM + _POWER_TERM + _POWER_TERM)
POWERS = one_of(
    _POWER_SUM,
    _POWER_SUM**LOW * x**EXPONENT,
    POLYNOMIAL**LOW * one_of(1, x**EXPONENT, POLYNOMIAL),
    (2, one_of(1, x**DEGREE, LINEAR) * one_of(LINEAR, BINOMIAL) ** EXPONENT),
)
_ROOT_OF_X = x ** (1 / one_of((6, 2), (2, 3), 4))
RADICAL = one_of(
    (4, one_of((3, MONOMIAL), POLYNOMIAL, 1 / LINEAR**LOW) * LINEAR**FRACTION),
    (6, one_of((4, MONOMIAL), (2, POLYNOMIAL)) * QUADRATIC**HALVES),
    (2, one_of((3, 1), x, LINEAR) / one_of(LINEAR**LOW, PURE_QUADRATIC) * QUADRATIC**HALVES),
    (4, x ** (SIGN * one_of((6, DEGREE), 0, 9, 11)) * BINOMIAL**FRACTION),
    (2, one_of(1, MONOMIAL) * SIMPLE_RATIONAL(one_of((2, _ROOT_OF_X), sqrt(LINEAR)))),
    (1.5, one_of((2, 1), x**EXPONENT) * LINEAR(one_of((3, _ROOT_OF_X), sqrt(LINEAR), 1 / x)) ** EXPONENT),
    (
        1.5,
        one_of((2, 1), MONOMIAL)
        * one_of((LINEAR / one_of(x, LINEAR)) ** FRACTION, LINEAR**HALVES * LINEAR**HALVES),
    ),
    one_of((2, 1), x**EXPONENT)
    / (
        one_of(x, _ROOT_OF_X, sqrt(LINEAR), WHOLE)
        + SLOPE * one_of(_ROOT_OF_X, sqrt(LINEAR), sqrt(PURE_QUADRATIC))
    ),
)

# Circular and hyperbolic functions.
CIRCULAR = one_of((4, sin), (4, cos), (2, tan), cot, (1.5, sec), csc)
HYPERBOLIC = one_of((4, sinh), (4, cosh), (2, tanh), coth, sech, csch)
INVERSE = _functions(
    atan=8, asin=7, acos=3, acot=1.5, asec=1, acsc=0.4, asinh=1, atanh=1, acosh=0.6, acoth=0.3
)


def _waves(any_: Draw, s: Draw, c: Draw) -> Draw:
    wave = one_of(s, c)
    powers = one_of(any_**DEGREE, (3, any_**DEGREE * any_**DEGREE))
    part = one_of((6, any_), (3, any_**2), (0.6, any_**3), s * c, wave(2 * x))
    sum_ = one_of((4, SLOPE * part + WHOLE), (2, SLOPE * part + SLOPE * part), SLOPE * s + WHOLE * c + WHOLE)
    factor = one_of((3, 1), (5, part), any_**LOW * any_**LOW)
    return one_of(
        (4, powers(ARGUMENT)),
        (
            2.5,
            any_(ARGUMENT) ** LOW * wave(one_of(RATE * x, ARGUMENT)) ** LOW * one_of((6, 1), wave(RATE * x)),
        ),
        (5, (one_of((3, factor), sum_) / sum_ ** one_of((5, 1), 2))(one_of((5, x), ARGUMENT))),
        (2, (factor * sum_**LOW)(one_of((3, x), ARGUMENT))),
        (3, (factor * one_of(any_, (2, sum_)) ** FRACTION)(one_of((5, x), ARGUMENT))),
    )


WAVES = one_of((5, _waves(CIRCULAR, sin, cos)), _waves(HYPERBOLIC, sinh, cosh))

# Exponentials, logarithms and integration by parts.
GROWTH = one_of((8, exp(SIGN * ARGUMENT)), one_of(2, 2, 3, 4, 5, 10) ** (SIGN * ARGUMENT))
_ALGEBRAIC = one_of((3, SIMPLE_RATIONAL), (2, MONOMIAL * one_of(LINEAR, PURE_QUADRATIC) ** EXPONENT))
EXPONENTIAL = one_of(
    (4, _ALGEBRAIC(one_of((3, exp), GROWTH))),
    (2, one_of(1, GROWTH) * (SLOPE * GROWTH + one_of(WHOLE, SLOPE * GROWTH)) ** EXPONENT),
    GROWTH * one_of(GROWTH, HYPERBOLIC(ARGUMENT) ** LOW),
)
_OSCILLATION = one_of(
    (6, one_of(sin, cos)(ARGUMENT) ** LOW), one_of(sinh, cosh)(ARGUMENT) ** LOW, sin**LOW * cos**LOW
)
_INSIDE = one_of((8, x), (2, RATE * x), (2, LINEAR), (2, _ROOT_OF_X), x ** one_of(2, 2, 3, -1), sqrt(LINEAR))
_LOGARITHM = one_of(
    (4, log(_INSIDE) ** LOW),
    (2, log(one_of((3, QUADRATIC), BINOMIAL, LINEAR / LINEAR, x + sqrt(PURE_QUADRATIC), sqrt + WHOLE))),
    (5, INVERSE(_INSIDE) ** one_of((5, 1), 2)),
    INVERSE(one_of(LINEAR / LINEAR, sqrt(PURE_QUADRATIC), x / sqrt(PURE_QUADRATIC), sqrt(x / LINEAR))),
)
_UNIT_QUADRATIC = one_of(1 - x**2, 1 + x**2, x**2 - 1)
PARTS = one_of(
    (
        4,
        one_of((3, x**DEGREE), POLYNOMIAL)
        * one_of((3, GROWTH), (3, _OSCILLATION), CIRCULAR**LOW * one_of(1, CIRCULAR)),
    ),
    (2, one_of((4, 1), x**LOW) * GROWTH * _OSCILLATION),
    (6, one_of((5, MONOMIAL), x**FRACTION, POLYNOMIAL, LINEAR**EXPONENT) * _LOGARITHM),
    (2, MONOMIAL * _UNIT_QUADRATIC ** one_of((2, HALVES), -LOW) * one_of((3, INVERSE), log, _LOGARITHM)),
    (
        1.5,
        one_of(1, MONOMIAL) * one_of(GROWTH, _OSCILLATION, _ALGEBRAIC)(one_of(log, _ROOT_OF_X, x**EXPONENT)),
    ),
    (0.7, CIRCULAR**LOW * one_of(1, CIRCULAR) * log(one_of((2, CIRCULAR), CIRCULAR + WHOLE))),
)

# Free trees.
FUNCTION = one_of((5, sqrt), (4, exp), (4, log), (9, CIRCULAR), (3, INVERSE), (1.5, HYPERBOLIC))


@cache
def tree(operators: int) -> Draw:
    if not operators:
        return one_of((8, x), RATE * x, x + WHOLE, (2, x**DEGREE))
    below = tree(operators - 1)
    pairs = [(tree(left), tree(operators - 1 - left)) for left in range(operators)]
    joined = one_of(*[one_of((3, a * b), (2.5, a / b), (2, a + SLOPE * b)) for a, b in pairs])
    return one_of((5, FUNCTION(below)), (5, joined), (2, below**EXPONENT), (2, WHOLE + SLOPE * below))


SHORT_TREE = one_of(tree(1), (3, tree(2)), (4, tree(3)), (2, tree(4)))
ANY_TREE = one_of(tree(2), (3, tree(3)), (3, tree(4)), (2, tree(5)), tree(6))

# Substitution: f(g(x)) g'(x), for an OUTER f and an INNER g.
OUTER = one_of(
    (5, x**EXPONENT),
    (4, one_of(GROWTH, CIRCULAR, CIRCULAR**2, HYPERBOLIC, log, INVERSE)),
    (5, _ALGEBRAIC),
    (2, QUADRATIC ** one_of(-1, HALVES)),
    (2, one_of(PARTS, RADICAL, WAVES)),
)
INNER = one_of(
    (3, x**EXPONENT),
    (3, POLYNOMIAL),
    (7, one_of((5, CIRCULAR), (2, exp), (2, log), HYPERBOLIC, (1.5, INVERSE))(one_of((3, x), ARGUMENT))),
    (3, one_of(tree(1), tree(2))),
)

# Answers whose derivatives are short once they are over one denominator.
_KERNEL = one_of(
    (3, GROWTH), (4, one_of(LINEAR, QUADRATIC, BINOMIAL) ** FRACTION), log, CIRCULAR, exp(tree(1))
)
_SURD = one_of(x, LINEAR, PURE_QUADRATIC, 1) * one_of(QUADRATIC, BINOMIAL, LINEAR) ** (SIGN / fixed(2))
COMPACT = one_of(
    (4, one_of(NUMERATOR, SIMPLE_RATIONAL, MONOMIAL) * _KERNEL),
    (2, one_of(log, INVERSE)(one_of(_SURD, SIMPLE_RATIONAL, _SURD + LINEAR))),
    one_of(x, 1, tree(1)) / (tree(0) + SLOPE * tree(1)),
)

# Linearity.
_PLAIN = one_of(
    (5, x**EXPONENT),
    1,
    (2, GROWTH),
    (4, CIRCULAR(ARGUMENT) ** one_of((3, 1), 2)),
    HYPERBOLIC(ARGUMENT),
    log,
    1 / QUADRATIC ** one_of(1, 1 / fixed(2)),
    1 / LINEAR,
)
_SUMMAND = one_of((5, _PLAIN), one_of(PARTS, RADICAL, WAVES, EXPONENTIAL, SIMPLE_RATIONAL))
SUMS = one_of(
    (4, WEIGHT * _SUMMAND + WEIGHT * _SUMMAND),
    WEIGHT * _PLAIN + WEIGHT * _PLAIN + WEIGHT * _PLAIN,
    (2, (_PLAIN + SLOPE * _PLAIN) ** one_of(1, 2) * one_of(1, _PLAIN)),
)
