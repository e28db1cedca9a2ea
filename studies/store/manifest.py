"""A study as it was last run. Readers go by this record, never by the study's source."""

import json
from typing import Any, Literal

from pydantic import BaseModel

from core.workload import Direction

Status = Literal["pending", "running", "done", "pruned", "failed"]
"""Of a run in a study, and of a trial."""


class Arm(BaseModel, frozen=True):
    """One configuration."""

    name: str
    settings: dict[str, Any] = {}
    """What the designs and the search set for this arm, by dotted key."""
    variant: str | None = None
    grid: dict[str, Any] = {}
    """The arm's cell of the grid."""
    components: list[str] | None = None
    """The components that it keeps, under an ablation."""
    seeds: list[int] = []
    """With folds, each fold of a seed has its own number: seed * folds + fold."""
    role: Literal["arm", "trial", "finalist"] = "arm"
    """A search tries `trial`s and reruns the best as `finalist`s on fresh seeds.

    The best finalist becomes an `arm`, under the name of the arm that was searched.
    """
    search: str | None = None
    """The arm whose search suggested this one."""
    trial: int | None = None

    def problem(self, across: str | None) -> str | None:
        """Its value of the setting whose values are separate problems, as its name has it."""
        if across is None or across not in self.grid:
            return None
        value = self.grid[across]
        return (
            value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        )

    def within(self, across: str | None) -> str:
        """Its name within its problem."""
        if (problem := self.problem(across)) is None:
            return self.name
        return f",{self.name},".replace(f",{across}={problem},", ",", 1)[1:-1] or "default"


class Trial(BaseModel, frozen=True):
    """One suggestion of a search, and what came of it."""

    number: int
    params: dict[str, Any]
    space: dict[str, dict[str, Any]] = {}
    """The ranges that an Optuna objective asked for, in a study file's terms."""
    sampler_notes: dict[str, Any] = {}
    """What Optuna's sampler attached to the trial, such as its generation."""
    reads: list[str] | None = None
    """What the runs had read whose results came in since the last suggestion. None from Ablata 0.1."""
    state: Status = "running"
    values: list[float] | None = None
    """Each objective's mean over the seeds."""
    rungs: dict[int, float] = {}
    """The mean of the metric that decides on early stopping, by step."""


class SearchRecord(BaseModel, frozen=True):
    key: str
    """Names the folder of its suggestions."""
    recipe: str
    """A hash of the question that it asks."""
    trials: list[Trial]


class Provenance(BaseModel, frozen=True):
    """What is needed, beside the spec, to repeat a study."""

    versions: dict[str, str] = {}
    git_commit: str | None = None
    git_dirty: bool = False
    data_hashes: dict[str, str] = {}


class Manifest(BaseModel, frozen=True):
    name: str
    created: str
    """ISO 8601, in UTC."""
    spec: dict[str, Any]
    """The study file's content, after `--set`, and without its secrets."""
    file: str | None = None
    """The study file's full path, on the machine where it was written."""
    is_changed: bool = False
    """By `--set`."""
    workload: str
    """A registered workload's name, or the user's functions."""
    design: Literal["leave_one_out", "only_one", "factorial", "cumulative"] | None = None
    components: list[str] = []
    grid: dict[str, list[Any]] = {}
    arms: list[Arm]
    baseline: str
    primary: list[str] = []
    directions: dict[str, Direction] = {}
    """As the study declares them. A registered workload knows its own."""
    labels: dict[str, str] = {}
    """What tables and figures call arms, metrics and settings."""
    formats: dict[str, str] = {}
    """By metric, as Python formats a number."""
    imported: str | None = None
    """The name of the file or folder that its results come from, where Ablata didn't compute them."""
    import_key: str | None = None
    """Names the folder that holds them."""
    paired: bool = True
    """Whether equal seeds tie runs of different arms together."""
    margins: dict[str, float] = {}
    """By metric: a difference within this is of no interest."""
    select: tuple[str, Direction] | None = None
    """Each result is its curve's value at the step where this metric was best."""
    across: str | None = None
    """The key of the grid whose values are separate problems."""
    folds: int | None = None
    looks: list[int] = []
    """The counts of seeds at which an arm may stop. Empty where the seeds are fixed."""
    published: dict[str, dict[str, float]] = {}
    """Figures from elsewhere, by row label and metric."""
    accepted_stale: dict[str, str] = {}
    """Runs kept at the user's request although what they read has changed, each with the first change."""
    searches: dict[str, SearchRecord] = {}
    """By the arm that is searched."""
    provenance: Provenance = Provenance()
