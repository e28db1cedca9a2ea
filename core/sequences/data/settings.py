"""The `data` group of settings, and the stage that it asks for. Quick to import."""

from typing import Self

from pydantic import Field, model_validator

from core.identity import drop_defaults
from core.workload import Settings, Stage

DATA_STAGE = "data"
PAPER_SIZE = 3_249_506
MIN_SIZE = 500
MAX_SIZE = 20_000_000


class DataSettings(Settings):
    size: int = Field(
        default=PAPER_SIZE, ge=MIN_SIZE, le=MAX_SIZE, description="Distinct synthetic sequences."
    )
    seed: int = Field(default=0, ge=0, description="The corpus's own seed, which all runs of a study share.")
    recurrences: bool = Field(
        default=False, description="Add linear recurrences to the synthetic training split."
    )
    oeis: str | None = Field(
        default=None, min_length=1, description="OEIS's `stripped` file, plain or gzipped."
    )
    oeis_labels: str | None = Field(default=None, min_length=1, description="A table of `id` and classes.")
    oeis_short: bool = Field(default=False, description="Also split OEIS's sequences of 10 to 49 terms.")

    @model_validator(mode="after")
    def _oeis_is_given(self) -> Self:
        for key in ("oeis_labels", "oeis_short"):
            if getattr(self, key) and not self.oeis:
                raise ValueError(f"{key} needs oeis, the file with the sequences")
        return self


def data_stage(settings: DataSettings) -> Stage:
    """One stage for both sources, because each one's training split depends on the other's evaluation."""
    files = {"oeis", "oeis_labels"}
    config = settings.model_dump(exclude=files)
    drop_defaults(config, settings, ["oeis_short"])
    return Stage(
        name=DATA_STAGE,
        function="core.sequences.data.stage:prepare",
        config=config,
        kind="data",
        files=settings.model_dump(include=files, exclude_none=True),
    )
