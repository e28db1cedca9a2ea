"""`ablata data integrals`: build, import, inspect and export corpora of integrals."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from core.errors import InputError
from studies.analysis.formats import Format, write
from studies.builtin.progress_bar import progress_bar
from studies.cli.output import FormatOption

app = typer.Typer(help="Build, import, inspect and export corpora of integrals.", no_args_is_help=True)

Corpus = Annotated[Path, typer.Argument(metavar="DIR", help="A corpus that was built or imported.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")]
Kind = Annotated[
    str, typer.Option("--corpus", metavar="polynomial|elementary", help="As config.data.corpus.")
]
Size = Annotated[int | None, typer.Option(metavar="N", help="Pairs in this split, as in config.data.")]
Seed = Annotated[int, typer.Option(help="As config.data.seed.")]
Textbook = Annotated[Path | None, typer.Option(metavar="FILE", help="A table of integrals to hold out.")]
Skip = Annotated[
    list[str] | None, typer.Option(metavar="PREFIX", help="Don't score held-out rows whose source starts so.")
]
Threads = Annotated[int | None, typer.Option(min=1, help="The corpus is the same for any number.")]


@app.command()
def build(
    output: Output,
    corpus: Kind = "polynomial",
    pairs: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="Import a table, Parquet, or a folder with p_expr.txt and p_intg.txt."
        ),
    ] = None,
    train: Size = None,
    valid: Size = None,
    test: Size = None,
    seed: Seed = 0,
    textbook: Textbook = None,
    textbook_skip: Skip = None,
    threads: Threads = None,
    format: FormatOption = None,
) -> None:
    """Generate or import a corpus, write its splits as Parquet, and show its make-up."""
    from pydantic import ValidationError

    from core.integration.corpus import build as building
    from core.integration.corpus.makeup import makeup
    from core.integration.corpus.settings import CorpusSettings
    from core.integration.corpus.splits import write_splits

    given = {"corpus": corpus, "train": train, "valid": valid, "test": test, "seed": seed}
    given = {key: value for key, value in given.items() if value is not None}
    try:
        settings = CorpusSettings.model_validate(given | {"textbook_skip": textbook_skip or ()})
    except ValidationError as error:
        raise InputError("--{loc[0]}: {msg}".format_map(error.errors()[0])) from error
    with _new_folder(output) as folder, progress_bar("Building") as progress:
        write_splits(
            folder, building.build(settings, pairs, textbook, threads or os.cpu_count() or 1, progress)
        )
    _show(makeup(output), format)


@app.command()
def inspect(
    corpus: Corpus,
    rows: Annotated[int | None, typer.Option(min=1, metavar="N", help="Show N pairs of each split.")] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Check each pair shown by differentiation.")
    ] = False,
    format: FormatOption = None,
) -> None:
    """Show the make-up of a corpus, or some of its pairs."""
    from core.integration.corpus.makeup import examples, makeup

    if verify and not rows:
        raise InputError("--verify checks the pairs that are shown, so it needs --rows N")
    _show(examples(corpus, rows, verify) if rows else makeup(corpus), format)


@app.command()
def export(corpus: Corpus, output: Output) -> None:
    """Write each split as the paper's p_expr.txt and p_intg.txt, in a folder of its name."""
    from core.integration.corpus.settings import HELD_OUT
    from core.integration.corpus.splits import load_table, split_names
    from core.integration.corpus.tables import write_paper_files

    with _new_folder(output) as folder:
        for split in split_names(corpus):
            if split != HELD_OUT:
                write_paper_files(folder / split, load_table(corpus, split))
    typer.echo(f"Wrote {output}.", err=True)


@contextmanager
def _new_folder(path: Path) -> Iterator[Path]:
    """The folder appears whole or not at all, and never takes the place of a user's files."""
    from core.files import replacing

    if path.exists():
        raise InputError(f"{path} already exists: name a new folder")
    with replacing(path) as partial:
        yield partial


def _show(rows: list[dict[str, Any]], format: Format | None) -> None:
    import pyarrow as pa

    write(pa.Table.from_pylist(rows), format)
