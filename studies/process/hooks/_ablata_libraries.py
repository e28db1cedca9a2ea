"""Hooks into libraries that scripts use: W&B and MLflow for what they log, and argparse for true and false.

Like `sitecustomize`, this runs in every Python that a run starts.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

CALLS = "ABLATA_CALLS"
"""Names the file that logged values are added to."""
ARGS = "ABLATA_ARGS"
"""The settings that the command line passes, as JSON."""


class _AfterImport:
    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[Any], None]]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name in self.actions else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_act(module: Any) -> None:
                execute(module)
                for action in self.actions[name]:
                    action(module)

            spec.loader.exec_module = execute_and_act
        return spec


_finder = _AfterImport()


def after_import(name: str, action: Callable[[Any], None]) -> None:
    """Act on a library now if it is loaded, or else as soon as anyone imports it."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        _finder.actions.setdefault(name, []).append(action)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` gets the original first. A user's own module may have the library's name, and lack it."""
    import functools

    if original := getattr(owner, name, None):
        setattr(owner, name, functools.wraps(original)(lambda *a, **k: wrapper(original, *a, **k)))


def _passed_settings() -> dict[str, Any]:
    import json

    return json.loads(os.environ.get(ARGS, "{}"))


def _record(library: str, values: Any, step: Any) -> None:
    import json

    def number(value: Any) -> Any:
        try:
            return float(value)
        except (TypeError, ValueError, RuntimeError):
            return ""

    if calls := os.environ.get(CALLS):
        line = json.dumps([library, dict(values), step], default=number, skipkeys=True)
        with open(calls, "ab", buffering=0) as file:
            file.write(line.encode() + b"\n")


def _watch_wandb(wandb: Any) -> None:
    def has_account() -> bool:
        return bool(os.environ.get("WANDB_IDENTITY_TOKEN_FILE") or wandb.api.api_key)

    def log(original: Any, data: Any, step: Any = None, *more: Any, **named: Any) -> None:
        original(data, step, *more, **named)
        _record("WANDB", data, step)

    def init(original: Any, *arguments: Any, **named: Any) -> Any:
        if not (named.get("mode") or os.environ.get("WANDB_MODE") or has_account()):
            named["mode"] = "offline"
        earlier, run = wandb.run, original(*arguments, **named)
        if run is not earlier:
            _wrap(run, "log", log)
            # As under a sweep's agent, so that a script may take its settings from `wandb.config`.
            run.config.update_locked(_passed_settings(), "sweep", _allow_val_change=True)
        wandb.log = run.log
        return run

    def login(original: Any, *arguments: Any, **named: Any) -> Any:
        return original(*arguments, **named) if arguments or named.get("key") or has_account() else False

    if hasattr(wandb, "sdk"):  # And not a project's own stand-in for it.
        _wrap(wandb, "init", init)
        _wrap(wandb, "login", login)


def _watch_mlflow(client: Any) -> None:
    counts: dict[str, int] = {}

    def record(name: str, value: Any, step: Any) -> None:
        # MLflow puts 0 where no step is given.
        _record("MLFLOW", {name: value}, step or counts.get(name, 0))
        counts[name] = counts.get(name, 0) + 1

    def log_metric(
        original: Any, self: Any, run_id: Any, key: Any, value: Any, *more: Any, **named: Any
    ) -> Any:
        record(key, value, more[1] if len(more) > 1 else named.get("step"))
        return original(self, run_id, key, value, *more, **named)

    def log_batch(original: Any, self: Any, run_id: Any, metrics: Any = (), *more: Any, **named: Any) -> Any:
        for metric in metrics:
            record(metric.key, metric.value, metric.step)
        return original(self, run_id, metrics, *more, **named)

    _wrap(getattr(client, "MlflowClient", None), "log_metric", log_metric)
    _wrap(getattr(client, "MlflowClient", None), "log_batch", log_batch)


def _parse_known_args(original: Any, parser: Any, args: Any = None, namespace: Any = None) -> Any:
    """Parsers spell true and false in several ways, and most take a wrong one for true."""
    if ARGS not in os.environ or (args is not None and list(args) != sys.argv[1:]):
        return original(parser, args, namespace)
    words, options = sys.argv[1:], parser._option_string_actions
    flags = {
        f"--{key}": value
        for key, value in _passed_settings().items()
        if isinstance(value, bool) and f"--{key}" in options
    }
    for option, value in flags.items():
        action = options[option]
        if value and option in words and action.nargs is None:
            following = words[words.index(option) + 1 :][:1]
            if not following or following[0].startswith("-"):
                words[words.index(option)] = f"{option}=True"
        elif not value and action.default and not any(word.split("=")[0] == option for word in words):
            if action.nargs != 0:
                words.append(f"{option}={'' if action.type is bool else False}")
            elif f"--no-{option[2:]}" in options:
                words.append(f"--no-{option[2:]}")
    parsed, rest = original(parser, words, namespace)
    for option, value in flags.items():
        action = options[option]
        is_named_so = action.dest == option[2:].replace("-", "_") and action.const is not False
        if not value and is_named_so and getattr(parsed, action.dest, None) is True:
            parser.error(f"{option[2:]} is false in the study, but was read as True; pass it with {{args}}")
    return parsed, rest


def refuse_breakpoint(*arguments: Any, **named: Any) -> None:
    raise RuntimeError("breakpoint() has no terminal in a study; use `ablata debug`")


def install() -> None:
    sys.meta_path.insert(0, _finder)
    after_import("wandb", _watch_wandb)
    after_import("mlflow.tracking.client", _watch_mlflow)
    after_import(
        "argparse",
        lambda module: _wrap(getattr(module, "ArgumentParser", None), "parse_known_args", _parse_known_args),
    )
