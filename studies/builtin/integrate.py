"""`ablata integrate`: verified antiderivatives from a trained model."""

import sys
from typing import Annotated

import typer

from studies.analysis import escaping
from studies.analysis.formats import Format, write
from studies.cli.lean import lean
from studies.cli.options import DEFAULT_STORE, ModelOption, StoreOption
from studies.cli.output import FormatOption

_LIMITS = {"polynomial": " (this model learned only antiderivatives with whole coefficients up to 3000)"}


@lean()
def integrate(
    integrands: Annotated[
        list[str], typer.Argument(metavar="INTEGRAND...", help='Functions of x, such as "3x^2 + 2x".')
    ],
    model: ModelOption,
    beam: Annotated[int, typer.Option(min=1, max=100, help="How many answers to try for each.")] = 10,
    format: FormatOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Integrate with a trained model. Only an answer that differentiates back is given."""
    from core.integration import prediction
    from studies.models import locate

    integrator = prediction.load_model(locate(model, store, "integration"))
    rows = prediction.integrate(integrator, integrands, beam)
    if format in (None, Format.text) and len(rows) == 1:
        if rows[0]["verified"]:
            print(rows[0]["antiderivative"])
    else:
        import pyarrow as pa

        columns = {"integrand": pa.string(), "antiderivative": pa.string(), "verified": pa.bool_()}
        write(pa.Table.from_pylist(rows, pa.schema(columns)), format)
    misses = [row["integrand"] for row in rows if not row["verified"]]
    for integrand in misses:
        limits = _LIMITS.get(integrator.blueprint.corpus, "")
        print(f"found no antiderivative of {escaping.terminal(integrand)}{limits}", file=sys.stderr)
    if misses:
        raise typer.Exit(1)
