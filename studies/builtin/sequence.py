"""`ablata sequence`: fill, continue and describe one integer sequence."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from core.errors import InputError
from studies.analysis.formats import Format, write
from studies.builtin.options import OptionalModel
from studies.cli.lean import lean
from studies.cli.options import DEFAULT_STORE, StoreOption
from studies.cli.output import FormatOption

if TYPE_CHECKING:
    from core.sequences.findings import Finding

MIN_KNOWN = 3
MAX_TERMS = 1000
MAX_UNKNOWN = 100


@lean()
def sequence(
    terms: Annotated[str, typer.Argument(metavar="TERMS", help='Whole numbers and gaps: "1, 4, 9, ?, 25".')],
    model: OptionalModel = None,
    oeis: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="OEIS's `stripped` file, to name the entries that match."),
    ] = None,
    count: Annotated[int, typer.Option("--next", min=0, max=MAX_UNKNOWN, help="How many terms to add.")] = 3,
    format: FormatOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Fill a sequence's gaps and continue it: by an exact rule, from OEIS, and with a trained model."""
    import pyarrow as pa

    from core.sequences import findings

    given = _parse(terms)
    rows = [] if model is None else _ask_network(model, store, given, count)
    rows += findings.by_rule(given, count)
    if oeis is not None:
        matches = findings.matches(given, oeis)
        rows += findings.by_matches(given, count, matches)
        if len(matches) > findings.MAX_MATCHES:
            print(
                f"{len(matches):,} entries match; these are the first {findings.MAX_MATCHES}", file=sys.stderr
            )
        elif not matches:
            print("no entry of the file matches", file=sys.stderr)
    columns = dict.fromkeys(("kind", "name", "value", "source"), pa.string()) | {"probability": pa.float64()}
    if rows or format not in (None, Format.text):
        ordered = [row._asdict() for row in findings.in_order(rows)]
        write(pa.Table.from_pylist(ordered, pa.schema(columns)), format)
    if not rows and model is None:
        others = "--model" if oeis else "--oeis or --model"
        print(f"no rule fits with two terms to spare: give more terms, or {others}", file=sys.stderr)
        raise typer.Exit(1)


def _ask_network(model: str, store: str, given: tuple[int | None, ...], count: int) -> list["Finding"]:
    from studies.models import locate

    folders = locate(model, store, "sequences")

    from core.sequences.folder import TrainedModel
    from core.sequences.predict import by_network

    trained = TrainedModel(folders)
    rows = by_network(trained, given, count)
    if missing := given.count(None) + count - sum(row.is_term for row in rows):
        able = "unmasking" in trained.tasks or ("continuation" in trained.tasks and None not in given)
        cause = "it stops at 15 digits" if able else "it wasn't trained on unmasking"
        print(f"the network leaves {missing} of the terms open: {cause}", file=sys.stderr)
    return rows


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
