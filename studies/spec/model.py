"""The keys of a study file. Field descriptions end up in the JSON Schema that editors read."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, StrictInt, field_validator, model_validator

from core.workload import Direction, ResourceSpec, Settings
from studies.spec import keys, secrets

MOST_RUNS = 100_000
VIEW_NAMES = ("runs", "metrics", "curves", "scores", "baselines", "preparations")
SEARCH_SEEDS_FROM = 1_000_000
"""Fresh seeds, on which a search confirms its best trials, count up from here."""
ABLATION_KEYS = ("leave_one_out", "only_one", "factorial", "cumulative")
GROWTH = 1.3
"""Of the seeds from one round to the next. Each round makes the test stricter, and a long one wastes runs."""

Overrides = dict[str, JsonValue]
Values = Annotated[list[JsonValue], Field(min_length=1)]
Components = str | Annotated[dict[str, Overrides], Field(min_length=1)]
FunctionOrCommand = str | Annotated[list[str | bool | int | float], Field(min_length=1)]
Seed = Annotated[StrictInt, Field(ge=0, lt=2**32)]
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _in_seconds(written: Any) -> Any:
    if not isinstance(written, str):
        return written
    if not re.fullmatch(r"(\d+(\.\d+)?[smhd] ?)+", written):
        raise ValueError(f"give a time such as 90s, 30m or 2h, not {written!r}")
    return sum(float(count) * UNITS[unit] for count, unit in re.findall(r"([\d.]+)(\w)", written))


def _listed(written: Any) -> Any:
    return [written] if isinstance(written, str) else written


Seconds = Annotated[float, Field(gt=0), BeforeValidator(_in_seconds, json_schema_input_type=str | float)]
Texts = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=str | list[str])]


class StageSpec(Settings):
    name: str = Field(min_length=1)
    workload: FunctionOrCommand
    uses: list[str] | None = Field(
        default=None, description="The keys of `config` that it sees; all by default."
    )
    each: dict[str, Values] = Field(
        default={}, description="One run for each value, which prefixes its metrics."
    )
    resources: ResourceSpec | None = None


class VersionedInput(Settings):
    """Data that already sits on the cluster, and is neither hashed nor shipped."""

    uri: str
    version: str | int


class Dimension(Settings):
    """A range of numbers, or a list of choices."""

    low: StrictInt | float | None = None
    high: StrictInt | float | None = None
    log: bool = False
    step: StrictInt | float | None = Field(None, gt=0)
    choices: Values | None = None
    when: Overrides = Field({}, description="It exists only where each key has this value, or one of these.")

    @model_validator(mode="before")
    @classmethod
    def _list_is_choices(cls, value: Any) -> Any:
        return {"choices": value} if isinstance(value, list) else value

    @model_validator(mode="after")
    def _range_or_choices(self) -> Self:
        if self.choices is not None:
            if self.low is not None or self.high is not None or self.log or self.step:
                raise ValueError("give either `choices` or `low` and `high`")
            # By `==`, as Optuna compares them: it takes 0 and false for one choice.
            plain = [choice for choice in self.choices if not isinstance(choice, list | dict)]
            if len(set(plain)) < len(plain):
                raise ValueError("two choices are equal")
        elif self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("give `low` and a greater `high`, or a list of choices")
        elif self.log and (self.low <= 0 or self.step):
            raise ValueError("with `log`, `low` must be above 0 and there is no `step`")
        elif repr((self.low, self.high, self.step)) == "(0, 1, None)":
            raise ValueError("write `low: 0.0` for every number from 0 to 1, or `[0, 1]` for only those two")
        return self

    def exact(self, value: Any) -> Any:
        """A point of a range with a `step`, as it would be written: 0.3 and not 0.30000000000000004."""
        if self.step is None or self.low is None or not isinstance(value, float):
            return value
        return float(Decimal(str(self.low)) + round((value - self.low) / self.step) * Decimal(str(self.step)))


class EarlyStopping(Settings):
    after: int = Field(ge=1, description="The step of the first rung.")
    reduction: int = Field(3, ge=2, description="One trial in this many goes on, this many times as far.")
    metric: str | None = Field(None, description="Which of several objectives decides.")


class SearchSpec(Settings):
    trials: int = Field(ge=1, description="For each arm. Raising it continues the search.")
    objective: dict[str, Direction] = Field(min_length=1)
    space: dict[str, Dimension] = Field({}, description="An Optuna objective needs none.")
    sampler: Literal["tpe", "random", "qmc", "nsga2"] = "tpe"
    seed: int = Field(0, description="Another value starts another search.")
    parallel: int | None = Field(None, ge=1, description="Most trials at once; by default a quarter of all.")
    early_stopping: EarlyStopping | None = None
    confirm: int = Field(3, ge=0, description="How many of the best trials are rerun on fresh seeds.")

    @field_validator("sampler", mode="before")
    @classmethod
    def _as_people_spell_it(cls, name: Any) -> Any:
        return name.lower().replace("-", "").replace("nsgaii", "nsga2") if isinstance(name, str) else name

    @model_validator(mode="after")
    def _one_metric_decides_on_stopping(self) -> Self:
        if self.early_stopping and self.stopping_metric not in self.objective:
            raise ValueError(f"early_stopping.metric must be one of: {', '.join(self.objective)}")
        return self

    @property
    def stopping_metric(self) -> str | None:
        named = self.early_stopping.metric if self.early_stopping else None
        return named or (next(iter(self.objective)) if len(self.objective) == 1 else None)


class MetricSpec(Settings):
    direction: Direction | None = None
    margin: float | None = Field(None, gt=0, description="A difference within this is `equivalent`.")
    format: str | None = Field(None, description="As Python formats a number: `.1%`, `.3f`.")

    @model_validator(mode="before")
    @classmethod
    def _word_is_direction(cls, value: Any) -> Any:
        return {"direction": value} if isinstance(value, str) else value

    @field_validator("format")
    @classmethod
    def _formats_a_number(cls, pattern: str | None) -> str | None:
        if pattern is not None and not re.fullmatch(r"[+ ]?,?(\.\d{1,2})?[efg%]", pattern):
            raise ValueError(f"give one such as `.1%`, `.3f` or `.2e`, not {pattern!r}")
        return pattern


class SeedRange(Settings):
    """Seeds in rounds: more only for the arms whose verdict is still open."""

    min: StrictInt = Field(3, ge=2)
    max: StrictInt = Field(le=MOST_RUNS)

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.max < self.min:
            raise ValueError(f"`max` is {self.max}, which is below the `min` of {self.min}")
        return self

    @property
    def rounds(self) -> list[int]:
        """How many seeds an arm has after each round."""
        counts = [self.min]
        while counts[-1] < self.max:
            counts.append(min(self.max, max(counts[-1] + 1, round(counts[-1] * GROWTH))))
        return counts


class StudySpec(Settings):
    """An Ablata study."""

    name: str = Field(min_length=1, max_length=80, description="By default the file's name.")
    description: str = ""
    workload: FunctionOrCommand | None = Field(
        None, description="`sequences`, `integration`, `file.py:function`, or a command as a list."
    )
    stages: list[StageSpec] = Field([], description="Several steps, in place of `workload`.")
    config: Overrides = Field({}, description="The settings that all arms start from.")
    seeds: Annotated[StrictInt, Field(ge=1)] | Annotated[list[Seed], Field(min_length=1)] | SeedRange = Field(
        3, description="A count, a list, or `{min, max}` to add seeds until each verdict is settled."
    )
    folds: StrictInt | None = Field(None, ge=2, description="Each seed runs once for each fold.")
    variants: dict[str, Overrides | None] | None = Field(
        None, min_length=1, description="Named overrides; the first is the baseline."
    )
    grid: dict[str, Values] | None = Field(None, min_length=1, description="Values by dotted key.")
    exclude: list[Overrides] = Field([], description="Cells of the grid to leave out.")
    leave_one_out: Components | None = Field(
        None, description="The key of a list, or each component with the overrides that remove it."
    )
    only_one: Components | None = None
    factorial: Components | None = None
    cumulative: Components | None = Field(None, description="Each arm adds one component to the one before.")
    across: str | None = Field(None, description="A key of the grid whose values are separate problems.")
    baseline: str | None = Field(None, description="The arm that the others are compared with.")
    search: SearchSpec | None = None
    primary: list[str] = Field([], description="The metrics that verdicts are about.")
    select: str | None = Field(None, description="Results are read at the step where this metric was best.")
    metrics: dict[str, MetricSpec] = Field({}, description="Whether less or more of each is better.")
    labels: dict[str, str] = Field({}, description="What tables and figures call arms, metrics and settings.")
    published: dict[str, dict[str, float]] = Field({}, description="Figures to show, by label and metric.")
    inputs: list[str | VersionedInput] = Field(
        [], description="Data to ship, and data whose reading can't be seen."
    )
    shared: list[str] = Field([], description="Folders that all runs may write to, such as a download cache.")
    read: Texts = Field([], description="Lines of plain output; {name} is a number, and the rest is literal.")
    checkpoints: Texts = Field([], description="Files that a script resumes from by itself, as `out/*.ckpt`.")
    timeout: Seconds | None = Field(None, description="For one run: 90s, 30m or 2h.")
    stop: dict[str, float] = Field({}, description="A run is done once `step` or a metric has reached this.")
    packages: list[str] = Field([], description="Requirements that Ray installs for the workers.")
    resources: ResourceSpec | None = Field(None, description="For one run; chosen when absent.")

    @model_validator(mode="before")
    @classmethod
    def _range_of_a_real_setting_is_real(cls, raw: Any) -> Any:
        space = keys.lookup(raw, "search.space")
        for key, axis in space.items() if isinstance(space, dict) else ():
            is_whole = isinstance(axis, dict) and type(axis.get("low")) is int and "step" not in axis
            if is_whole and isinstance(keys.lookup(raw.get("config"), key), float):
                raw = keys.replaced(raw, ["search", "space", key, "low"], float(axis["low"]))
        return raw

    @field_validator("grid", "variants", mode="before")
    @classmethod
    def _left_blank_is_empty(cls, value: Any) -> Any:
        return {} if value is None else value

    @field_validator("name")
    @classmethod
    def _usable_as_view(cls, name: str) -> str:
        if name.lower() in VIEW_NAMES or name.startswith("_") or not name.isprintable():
            raise ValueError(f"{name!r} can't name a study, since it couldn't name its SQL view")
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.workload is None) == (not self.stages):
            raise ValueError("give either `workload` or `stages`")
        if len({stage.name for stage in self.stages}) < len(self.stages):
            raise ValueError("two stages have the same name")
        if isinstance(self.seeds, list) and len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is listed twice")
        if sum(getattr(self, key) is not None for key in ABLATION_KEYS) > 1:
            raise ValueError("give only one of `leave_one_out`, `only_one`, `factorial` and `cumulative`")
        if self.search and self.looks:
            raise ValueError("a search's trials all get the same seeds: give `seeds` as a count or a list")
        if self.across is not None and self.across not in (self.grid or {}):
            raise ValueError(f"`across` names {self.across!r}, which should be a key of `grid`")
        secrets.check(self.config, self.variants, self.grid, self.search.space if self.search else None)
        return self

    @property
    def directions(self) -> dict[str, Direction]:
        declared = {name: metric.direction for name, metric in self.metrics.items() if metric.direction}
        return (self.search.objective if self.search else {}) | declared

    @property
    def decisive(self) -> tuple[str, ...]:
        """The metrics without which a run is of no use. With none, every metric is."""
        return (*self.primary, *(self.search.objective if self.search else ()))

    @property
    def looks(self) -> list[int]:
        """The counts of seeds at which verdicts are looked at. Empty where the seeds are fixed."""
        return self.seeds.rounds if isinstance(self.seeds, SeedRange) else []

    @property
    def seed_count(self) -> int:
        """The most that an arm may get."""
        if isinstance(self.seeds, SeedRange):
            return self.seeds.max
        return self.seeds if isinstance(self.seeds, int) else len(self.seeds)

    @property
    def seed_list(self) -> list[int]:
        """What each arm starts with. With `folds`, each fold of a seed has a number: seed * folds + fold."""
        given, folds = self.seeds.min if isinstance(self.seeds, SeedRange) else self.seeds, self.folds or 1
        seeds = range(given) if isinstance(given, int) else given
        return [seed * folds + fold for seed in seeds for fold in range(folds)]
