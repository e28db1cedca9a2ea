"""The `integration` workload: a corpus, an integrator trained on it, and SymPy on the same items."""

from core.identity import drop_defaults
from core.integration.corpus.settings import DATA_STAGE, baseline_stages, data_stage
from core.integration.encodings.table import ENCODINGS
from core.integration.settings import IntegrationSettings
from core.training.settings import PACK
from core.workload import Direction, Stage, Workload, is_not_for_validation

TRAIN_STAGE = "train"

_DIRECTIONS: dict[str, Direction] = {
    "accuracy": "max",
    "top1": "max",
    "solved": "max",
    "structure": "max",
    "readable": "max",
    "loss": "min",
    "value_loss": "min",
    "seconds_per_item": "min",
    "timeouts": "min",
}


def stages(settings: IntegrationSettings) -> list[Stage]:
    # Settings that a run ignores must stay out of its identity.
    unused = {"data"} if ENCODINGS[settings.encoding].has_values else {"data", "value"}
    config = settings.model_dump(mode="json", exclude=unused) | {"corpus": settings.data.corpus}
    drop_defaults(config, settings, ["targets", "decode.solve", "decode.by_term"])
    train = Stage(
        TRAIN_STAGE,
        "core.integration.training:train_stage",
        config,
        needs=(DATA_STAGE,),
        libraries=("torch",),
        pack=PACK,
    )
    return [data_stage(settings.data), train, *baseline_stages(settings.data)]


def direction(metric: str) -> Direction | None:
    return _DIRECTIONS.get(metric.rpartition("/")[2].partition("@")[0])


def measured_by(metric: str) -> list[str]:
    if not metric.endswith("loss"):
        return []
    return [
        "encoding",
        "targets",
        "value",
        *(["train.label_smoothing"] if metric.startswith("train/") else []),
    ]


WORKLOAD = Workload(
    IntegrationSettings,
    stages,
    direction,
    evaluate="core.integration.prediction:evaluate",
    is_held_out=is_not_for_validation,
    measured_by=measured_by,
)
