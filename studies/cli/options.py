"""Arguments and options that several commands share."""

from typing import Annotated

import typer

from studies.store.location import DEFAULT_STORE as DEFAULT_STORE
from studies.store.location import STORE_VARIABLE

StoreOption = Annotated[
    str,
    typer.Option("--store", envvar=STORE_VARIABLE, metavar="PATH_OR_URI", help="Where results are kept."),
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
AcceptStaleOption = Annotated[
    bool, typer.Option("--accept-stale", help="Keep the study's results although what they read has changed.")
]
RecomputeOption = Annotated[
    bool, typer.Option("--recompute", help="Compute again the runs that had other versions of a library.")
]
