"""The settings under `config.data`, and the stages that they call for. Light enough for planning."""

from typing import Any, Literal

from pydantic import Field

from core.workload import Settings, Stage

Kind = Literal["polynomial", "elementary"]

MAX_PAIRS = 20_000_000
DATA_STAGE = "data"
HELD_OUT = "textbook"
"""The split that a held-out table of integrals becomes."""


class CorpusSettings(Settings):
    """Everything that decides a corpus, apart from the content of files."""

    corpus: Kind = "polynomial"
    """The generator, and the normal form that integrands are put in."""
    train: int | None = Field(default=None, ge=1, le=MAX_PAIRS)
    """By default 18,000 polynomial pairs, a million elementary ones, or all that a user's corpus has left."""
    valid: int = Field(default=2_000, ge=1, le=100_000)
    test: int = Field(default=2_000, ge=1, le=100_000)
    seed: int = Field(default=0, ge=0)
    textbook_skip: tuple[str, ...] = ()
    """Rows of the held-out table whose `source` starts with one of these are not scored."""


class SympySettings(Settings):
    seconds: float = Field(default=5.0, gt=0, le=3600)
    """CPU time for one integrand. Running out of it is a miss."""
    items: int | None = Field(default=None, ge=0)
    """Score only this many items of each split. All by default, and 0 leaves the baseline out."""


class DataSettings(CorpusSettings):
    pairs: str | None = None
    """A user's corpus to train on in the place of a generated one."""
    textbook: str | None = None
    """A table of integrals that is scored as the split `textbook`, and never trained on."""
    sympy: SympySettings = SympySettings()
    rules: bool | None = None
    """Whether the calculus rules are scored as a baseline. By default, whenever SymPy is."""


def data_stage(data: DataSettings) -> Stage:
    files = {name: path for name, path in (("pairs", data.pairs), (HELD_OUT, data.textbook)) if path}
    config = data.model_dump(mode="json", include=set(CorpusSettings.model_fields))
    return Stage(DATA_STAGE, "core.integration.corpus.build:build_stage", config, "data", files=files)


def baseline_stages(data: DataSettings) -> list[Stage]:
    configs: dict[str, dict[str, Any]] = {}
    if data.rules or (data.rules is None and data.sympy.items != 0):
        configs["rules"] = {}
    if data.sympy.items != 0:
        configs["sympy"] = data.sympy.model_dump(mode="json")
    return [
        Stage(
            name, f"core.integration.corpus.{name}_baseline:baseline_stage", config, "baseline", (DATA_STAGE,)
        )
        for name, config in configs.items()
    ]
