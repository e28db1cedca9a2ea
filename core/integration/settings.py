"""The settings of the `integration` workload. The defaults are the paper's base model and its training."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from core.integration.corpus.settings import DataSettings, Kind
from core.integration.encodings.table import ENCODINGS
from core.training.settings import OptimSettings, TrainSettings
from core.workload import Settings

MAX_BEAM = 100
MAX_LENGTH = 512


def _known_encoding(name: str) -> str:
    if name not in ENCODINGS:
        raise ValueError(f"unknown encoding {name!r}: choose from {', '.join(ENCODINGS)}")
    return name


EncodingName = Annotated[str, AfterValidator(_known_encoding)]
Beams = Annotated[
    tuple[Annotated[int, Field(ge=1, le=MAX_BEAM)], ...],
    AfterValidator(lambda beams: tuple(sorted(set(beams)))),
]
Targets = Literal["answers", "terms"]


class ModelSettings(Settings):
    """Table I. There are `layers` blocks in the encoder and as many in the decoder."""

    layers: int = Field(default=3, ge=1)
    width: int = Field(default=256, ge=2)
    ff: int = Field(default=2048, ge=1)
    heads: int = Field(default=4, ge=1)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    pre_norm: bool = True
    positions: Literal["sinusoids", "landmarks"] = "sinusoids"
    """`landmarks` counts from each x and from the end of each number, and not from the sequence's start."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads don't divide a width of {self.width}")
        return self


class ValueSettings(Settings):
    """What the paper leaves open about the `value` encoding. The other encodings ignore it."""

    scale: Literal["asinh", "sqrt", "linear"] = "asinh"
    """How a number becomes the model's input and its regression target."""
    weight: float = Field(default=1.0, gt=0)
    """The weight of the squared error, beside the cross-entropy."""


class IntegratorTraining(TrainSettings):
    steps: int = Field(default=28_100, ge=0)
    """50 epochs of 18,000 pairs."""
    batch: int = Field(default=32, ge=1)
    eval_every: int = Field(default=562, ge=1)
    label_smoothing: float = Field(default=0.0, ge=0, lt=1)


class DecodeSettings(Settings):
    """How a trained model is scored."""

    beams: Beams = Field(default=(1, 3), min_length=1)
    solve: Beams = ()
    """The beams whose terms get their coefficients from least squares, each scored as `solved@k`."""
    by_term: bool = True
    """Whether solving also asks the network about each term of the integrand."""
    constrained: bool = False
    """Allow only the tokens that can lead to a whole prefix expression."""
    train_items: int = Field(default=2000, ge=0)
    """The size of the sample that training accuracy is measured on."""


class _Integrator(Settings):
    encoding: EncodingName = "token"
    targets: Targets = "answers"
    """`terms` trains on the answers without their outer coefficients, and leaves those to `decode.solve`."""
    model: ModelSettings = ModelSettings()
    value: ValueSettings = ValueSettings()
    decode: DecodeSettings = DecodeSettings()


class _Training(_Integrator):
    optim: OptimSettings = OptimSettings()
    train: IntegratorTraining = IntegratorTraining()

    @model_validator(mode="after")
    def _terms_are_solved(self) -> Self:
        if self.targets == "terms" and not self.decode.solve:
            raise ValueError(
                "with targets: terms the network writes no coefficients: set decode.solve, as in [10]"
            )
        return self


class IntegrationSettings(_Training):
    """A study's `config`."""

    data: DataSettings = DataSettings()


class StageSettings(_Training):
    """What the training stage is handed."""

    corpus: Kind = "polynomial"


class Blueprint(_Integrator):
    """What a model's folder records: enough to rebuild it and to put an integrand in the form it knows."""

    corpus: Kind = "polynomial"
    length: int = Field(default=80, ge=2, le=MAX_LENGTH)
    """The most tokens that it reads or writes, with the one that ends a sequence."""
