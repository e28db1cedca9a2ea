"""`ablata integrate`: verified antiderivatives from a trained model, the rules of calculus, or SymPy."""

import sys
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from core.errors import InputError
from studies.analysis import escaping
from studies.analysis.formats import Format, write
from studies.builtin.options import OptionalModel
from studies.cli.lean import lean
from studies.cli.options import DEFAULT_STORE, StoreOption
from studies.cli.output import FormatOption


class MethodName(StrEnum):
    network = "network"
    rules = "rules"
    sympy = "sympy"


_CREDITS = {
    "network": "the network",
    "solved": "the network, with solved coefficients",
    "rules": "the rules",
    "sympy": "SymPy",
}


@lean()
def integrate(
    integrands: Annotated[
        list[str], typer.Argument(metavar="INTEGRAND...", help='Functions of x, such as "3x^2 + 2x".')
    ],
    model: OptionalModel = None,
    method: Annotated[
        list[MethodName] | None, typer.Option(help="Try only these, in this order. Repeat it for several.")
    ] = None,
    beam: Annotated[int, typer.Option(min=1, max=100, help="How many answers the network tries.")] = 10,
    seconds: Annotated[float, typer.Option(min=0.01, max=3600, help="SymPy's CPU time for each.")] = 5,
    format: FormatOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Integrate with a model if one is given, then the rules, then SymPy. Every answer is verified."""
    from core.integration import methods
    from core.integration.expressions.printer import to_text

    trees = [methods.read_integrand(text) for text in integrands]
    available: dict[MethodName, methods.Method] = {}
    if model is not None:
        from core.integration import prediction
        from studies.models import locate

        integrator = prediction.load_model(locate(model, store, "integration"))
        available[MethodName.network] = partial(prediction.network, model=integrator, beam=beam)
    elif method and MethodName.network in method:
        raise InputError("--method network needs --model")
    available |= {MethodName.rules: methods.rules, MethodName.sympy: partial(methods.sympy, seconds=seconds)}
    tried = list(dict.fromkeys(method or available))
    answers = methods.integrate(trees, [available[name] for name in tried])

    texts = [found and to_text(found.antiderivative or 0) for found in answers]
    if format in (None, Format.text) and len(answers) == 1:
        if answers[0]:
            print(texts[0])
            print(f"found by {_CREDITS[answers[0].method]}, and verified", file=sys.stderr)
    else:
        import pyarrow as pa

        columns = {
            "integrand": integrands,
            "antiderivative": pa.array(texts, pa.string()),
            "verified": [found is not None for found in answers],
            "method": pa.array([found and found.method for found in answers], pa.string()),
        }
        write(pa.table(columns), format)
    misses = [text for text, found in zip(integrands, answers, strict=True) if found is None]
    for text in misses:
        credits = ", ".join(_CREDITS[name] for name in tried)
        print(f"found no antiderivative of {escaping.terminal(text)} (tried {credits})", file=sys.stderr)
    if misses:
        raise typer.Exit(1)
