"""A run that lives in memory and one folder, for testing workloads without a store."""

from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name


@dataclass
class FakeRun:
    dir: Path
    seed: int = 0
    upstream: Path | None = None
    inputs: dict = field(default_factory=dict)
    device: str = "cpu"
    threads: int = 1
    wants_checkpoint: bool = False
    points: list = field(default_factory=list)
    versions: dict = field(default_factory=dict)

    def __post_init__(self):
        self.dir.mkdir(parents=True, exist_ok=True)

    def log(self, step, /, **values):
        self.points += [(step, name, float(value)) for name, value in values.items()]

    def progress(self, done, total):
        pass

    def uses(self, **versions):
        self.versions |= versions

    def checkpoint(self):
        pass


def finish(outcome):
    """The metrics of a stage function, whether it returned them or is a generator."""
    if not isinstance(outcome, Generator):
        return outcome
    while True:
        try:
            next(outcome)
        except StopIteration as end:
            return end.value


def run_stages(workload, config, folder, seed=0, device="cpu"):
    """Run every stage of one arm in this process. Gives each stage's metrics by name."""
    metrics = {}
    for stage in workload.stages(workload.settings.model_validate(config)):
        inputs = {name: folder / name for name in stage.needs}
        inputs |= {name: Path(path) for name, path in stage.files.items()}
        upstream = folder / stage.needs[-1] if stage.needs else None
        run = FakeRun(folder / stage.name, seed, upstream, inputs, device)
        metrics[stage.name] = finish(resolve_name(stage.function)(dict(stage.config), run))
    return metrics
