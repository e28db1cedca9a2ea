"""`ablata data`: build, inspect, import and download sequences, and the group for integrals."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from core.errors import InputError
from studies.analysis.formats import Format, write
from studies.builtin import data_integrals
from studies.builtin.progress_bar import progress_bar
from studies.cli.output import FormatOption

if TYPE_CHECKING:
    from core.sequences.data.makeup import Rows

OEIS_URL = "https://oeis.org/stripped.gz"
OEIS_CREDIT = "The On-Line Encyclopedia of Integer Sequences, (c) The OEIS Foundation, CC BY-SA 4.0"

app = typer.Typer(help="Build, inspect, import and download corpora.", no_args_is_help=True)
app.add_typer(data_integrals.app, name="integrals")

ParquetOutput = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE.parquet", help="Where to write.")
]


@app.command()
def build(
    output: ParquetOutput,
    size: Annotated[int | None, typer.Option(help="Distinct sequences.  [default: the paper's]")] = None,
    seed: Annotated[int, typer.Option(help="As config.data.seed.")] = 0,
    recurrences: Annotated[bool, typer.Option("--recurrences", help="Add linear recurrences.")] = False,
    threads: Annotated[int, typer.Option(min=1, help="The corpus is the same for any number.")] = 4,
    format: FormatOption = None,
) -> None:
    """Build the synthetic sequence corpus, and show its make-up."""
    from pydantic import ValidationError

    from core.files import replacing
    from core.sequences.data.corpus import build_corpus
    from core.sequences.data.makeup import corpus_makeup
    from core.sequences.data.parquet import write_corpus
    from core.sequences.data.settings import PAPER_SIZE, DataSettings

    try:
        settings = DataSettings(size=PAPER_SIZE if size is None else size, seed=seed, recurrences=recurrences)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"--{problem['loc'][0]}: {problem['msg']}") from error
    with replacing(_parquet_path(output)) as partial, progress_bar("Building") as progress:
        corpus = build_corpus(settings, threads, progress)
        write_corpus(corpus, partial)
    _show(corpus_makeup([corpus]), format)


@app.command()
def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A built corpus, or any file of sequences.")],
    rows: Annotated[int | None, typer.Option(min=1, metavar="N", help="Show the first N sequences.")] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Check a corpus against its formulas.")] = False,
    format: FormatOption = None,
) -> None:
    """Show the make-up of a corpus or a file of sequences."""
    from core.sequences.data import makeup, parquet
    from core.sequences.data.readers import is_parquet, read_sequences

    is_corpus = is_parquet(file) and parquet.is_corpus(file)
    if verify and not is_corpus:
        raise InputError(f"--verify needs a corpus with formulas, and {file} is not one")
    if is_corpus:
        parts = parquet.read_corpus(file)
        parts = map(makeup.verified, parts) if verify else parts
        _show(makeup.corpus_rows(parts, rows) if rows else makeup.corpus_makeup(parts), format)
    else:
        entries = read_sequences(file)
        _show(makeup.entry_rows(entries[:rows]) if rows else makeup.entries_makeup(entries), format)


@app.command("import")
def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files of sequences, in any form.")],
    output: ParquetOutput,
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="A table of ids and classes.")] = None,
    format: FormatOption = None,
) -> None:
    """Gather files of sequences into one Parquet file, for evaluate or config.data.oeis."""
    from core.files import replacing
    from core.sequences.data.makeup import entries_makeup
    from core.sequences.data.oeis import with_labels
    from core.sequences.data.parquet import write_entries
    from core.sequences.data.readers import read_sequences

    with replacing(_parquet_path(output)) as partial:
        entries = [entry for file in files for entry in read_sequences(file)]
        entries = with_labels(entries, labels) if labels else entries
        write_entries(entries, partial)
    _show(entries_makeup(entries), format)


@app.command()
def download(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write.")] = Path(
        "stripped.gz"
    ),
    url: Annotated[str, typer.Option(help="OEIS or a mirror.")] = OEIS_URL,
    format: FormatOption = None,
) -> None:
    """Download OEIS's stripped.gz, for config.data.oeis."""
    from core.sequences.data.download import download_stripped
    from core.sequences.data.makeup import entries_makeup

    with progress_bar("Downloading") as progress:
        entries = download_stripped(url, output, progress)
    typer.echo(f"Saved {output}. Data: {OEIS_CREDIT}.", err=True)
    _show(entries_makeup(entries), format)


def _parquet_path(output: Path) -> Path:
    """A slip such as `-o stripped.gz` must not replace the source."""
    if output.suffix.lower() != ".parquet":
        raise InputError(f"the output is Parquet, so its name must end in .parquet: {output}")
    return output


def _show(rows: Rows, format: Format | None) -> None:
    import pyarrow as pa

    write(pa.Table.from_pylist(rows), format)
