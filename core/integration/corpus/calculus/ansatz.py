"""The method of undetermined coefficients: guess an answer's terms from the integrand's own factors."""

from collections.abc import Iterator
from itertools import islice, product

from core.integration.corpus.calculus.base import atoms, split_x, term
from core.integration.expressions.algebra import X_ATOM, Atom, Form, Monomial, atom, expand, from_factors
from core.integration.expressions.functions import PARTNERS, call
from core.integration.expressions.polynomial import Rational

MAX_GUESSES = 200


def guesses(form: Form) -> list[Form]:
    """Differentiating lowers a factor's exponent by one, or trades a sine for a cosine. These undo that."""
    logs = [call("log", from_factors(((base, 1),))) for base, n in atoms(form) if n < 0]
    each = [_neighbours(monomial) for monomial, _ in expand(form)]
    share = MAX_GUESSES // max(len(each), 1)
    return list(dict.fromkeys([*logs, *(guess for own in each for guess in islice(own, share))]))


def _neighbours(monomial: Monomial) -> Iterator[Form]:
    constants = tuple(factor for factor in monomial if not factor[0].varies)
    m, rest = split_x(monomial[len(constants) :])
    exponents: dict[Atom, Rational] = {base: 0 for base, _ in atoms(term(rest)) if base != X_ATOM}
    exponents |= {atom(PARTNERS[base.name], base.argument): 0 for base in exponents if base.name in PARTNERS}
    exponents |= dict(rest)
    steps = [
        (0,) if base.name == "exp" and n else (0, 1, -1) if n > 0 else (0, 1) for base, n in exponents.items()
    ]
    for moves in islice(product(*steps), MAX_GUESSES):
        others = tuple((base, n + move) for (base, n), move in zip(exponents.items(), moves, strict=True))
        for k in dict.fromkeys([m + 1, m, m - 1, 0, 1, 2]):
            yield from_factors((*constants, (X_ATOM, k), *others))
