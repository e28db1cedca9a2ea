"""Arguments and options that several commands share."""

from typing import Annotated

import typer

DEFAULT_STORE = "results"

StoreOption = Annotated[
    str,
    typer.Option("--store", envvar="ABLATA_STORE", metavar="PATH_OR_URI", help="Where results are kept."),
]
StoredStudy = Annotated[str, typer.Argument(metavar="STUDY", help="The name of a study in the store.")]
StudySource = Annotated[str, typer.Argument(metavar="STUDY", help="A study file, or a preset's name.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the study, as in seeds=5."),
]
ModelOption = Annotated[
    str, typer.Option("--model", metavar="M", help="STUDY[/ARM] in the store, or an exported folder.")
]
