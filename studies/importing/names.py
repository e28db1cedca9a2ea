"""What a column's or a run's name tells about it."""

import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any

from core.errors import InputError
from studies.spec.validation import nearest

NAME = "name"
"""The setting that holds a run's name, less its seed."""

# Each is matched against the whole of `plain(name)`.
SEED = re.compile(r"(.*_)?(seed|random_state)(_id|_everything)?")
RUN = re.compile(r"((run|trial|job|display)_?)?(name|id)|run|trial|(run|trial)_(no|number)|rep(eat|licate)?")
STATE = re.compile(r"state|status")
SECONDS = re.compile(r"runtime|time_total_s")
METRIC = re.compile(r"metric(_name)?|tag|key|measure|variable")
VALUE = re.compile(r"(metric_)?value|score|result")
STEPS = ("step", "global_step", "trainer_global_step", "training_iteration", "iteration", "iter", "epoch")
BOOKKEEPING = re.compile(
    r"|index|unnamed_\d+|notes?|comments?|description|user(name)?|tags|sweep|commit|github|job_type|pid|url"
    r"|(.*_)?(date|datetime|timestamp|created|updated|hostname|dir|logdir|folder)(_at|_start|_complete)?"
    r"|(wall|start|end)_time|wandb(_.*)?|(run|exp|experiment)_(name|id|tag)|node_ip|gpu_(count|type)"
)
SETTING = re.compile(
    r"(config|params?|hparams?)_.+|(.*_)?("
    r"arm|method|model|variant|group|algo(rithm)?|arch(itecture)?|dataset|task|env|optimi[sz]er|scheduler"
    r"|lr|learning_rate|batch(_size)?|bs|dropout|weight_decay|wd|momentum|epochs|layers|depth|width|heads"
    r"|hidden(_size|_dim)?|dim|warmup(_steps|_ratio)?|max_steps|workers|label_smoothing|fold)"
)
NUMBERED = re.compile(
    r"(?:^|[\W_]+)(?:seed[\W_]?(?P<seed>\d+)|s(?P<short>\d+)$|(?:run|rep|repeat|version|trial)[\W_]?\d+)"
    r"(?![^\W_]|\.\d)",
    re.IGNORECASE,
)
ASSIGNMENT = re.compile(r"([^\W\d_][\w.]*)=([^,/=]+?)(?=[,/]|_[^\W\d][\w.]*=|$)")


def plain(name: str) -> str:
    """`Learning Rate` and `_learning-rate` are both `learning_rate`."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def own_key(column: str) -> str:
    """A setting's key, without what Tune, Optuna and MLflow put before it in their tables."""
    return re.sub(r"^(config[/.]|params[._])", "", column)


def having(role: re.Pattern[str], names: Iterable[str]) -> str | None:
    """The shortest of the names that have a role."""
    return min((name for name in names if role.fullmatch(plain(name))), key=len, default=None)


def named(wanted: str, names: Iterable[str], option: str) -> str:
    """The name that an option means, whatever its case and spacing."""
    known = list(names)
    for name in [wanted] if wanted in known else (name for name in known if plain(name) == plain(wanted)):
        return name
    raise InputError(f"{option} {wanted!r} isn't in the source; {nearest(wanted, known)}")


def settings_of(run_name: str) -> dict[str, Any]:
    """From `lr=0.1,seed=3`, `wide/seed_3` or `Run 7`. A number after `run` only tells repeats apart."""
    settings = {key: _value(text) for key, text in ASSIGNMENT.findall(run_name)}
    rest = ASSIGNMENT.sub("", run_name)
    for match in NUMBERED.finditer(rest):
        if seed := match["seed"] or match["short"]:
            settings["seed"] = int(seed)
    rest = NUMBERED.sub("", rest).strip(" ,/_-")
    return {NAME: rest} | settings if rest else settings


def _value(text: str) -> Any:
    with contextlib.suppress(ValueError):
        return json.loads(text)
    return text
