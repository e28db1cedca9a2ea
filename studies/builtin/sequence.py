"""`ablata sequence`: fill, continue and describe one integer sequence with a trained model."""

import sys
from typing import Annotated

import typer

from core.errors import InputError
from studies.analysis.formats import write
from studies.cli.lean import lean
from studies.cli.options import DEFAULT_STORE, ModelOption, StoreOption
from studies.cli.output import FormatOption

MIN_KNOWN = 3
MAX_TERMS = 1000
MAX_UNKNOWN = 100


@lean()
def sequence(
    terms: Annotated[str, typer.Argument(metavar="TERMS", help='Whole numbers and gaps: "1, 4, 9, ?, 25".')],
    model: ModelOption,
    count: Annotated[int, typer.Option("--next", min=0, max=MAX_UNKNOWN, help="How many terms to add.")] = 3,
    format: FormatOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Fill a sequence's gaps, continue it, and estimate its classes and complexity."""
    from studies.models import locate

    given = _parse(terms)
    folders = locate(model, store, "sequences")

    import pyarrow as pa

    from core.sequences.folder import TrainedModel
    from core.sequences.predict import NETWORK, findings

    trained = TrainedModel(folders)
    rows = [finding._asdict() for finding in findings(trained, given, count)]
    answered = sum(row["kind"] in ("gap", "next") and row["source"] == NETWORK for row in rows)
    if missing := given.count(None) + count - answered:
        able = "unmasking" in trained.tasks or ("continuation" in trained.tasks and None not in given)
        cause = "it stops at 15 digits" if able else "it wasn't trained on unmasking"
        print(f"the network leaves {missing} of the terms open: {cause}", file=sys.stderr)
    columns = dict.fromkeys(("kind", "name", "value", "source"), pa.string()) | {"probability": pa.float64()}
    write(pa.Table.from_pylist(rows, pa.schema(columns)), format)


def _parse(text: str) -> tuple[int | None, ...]:
    from core.sequences.data.entries import parse_sequence

    entry = parse_sequence(text)
    gaps = entry.terms.count(None)
    if len(entry.terms) - gaps < MIN_KNOWN:
        raise InputError(f"give at least {MIN_KNOWN} terms, of up to 15 digits each")
    if len(entry.terms) > MAX_TERMS or gaps > MAX_UNKNOWN:
        raise InputError(f"give at most {MAX_TERMS:,} terms, with at most {MAX_UNKNOWN} gaps")
    if entry.cut:
        print(
            f"term {len(entry.terms) + 1} has over 15 digits, so the sequence is read up to it",
            file=sys.stderr,
        )
    return entry.terms
