"""From a path, a preset's name or a dict, with changes from the command line, to a checked study."""

import inspect
from collections.abc import Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.errors import InputError
from core.files import read_text
from studies.spec import keys, yaml
from studies.spec.model import ABLATION_KEYS, MetricSpec, StudySpec
from studies.spec.validation import nearest, validate

PRESETS = Path(__file__).parent.parent / "presets"
MOST_EXTENSIONS = 10
# Below these, a dotted name is one key. A star stands for any key.
FLAT_MAPPINGS = (
    "grid",
    "metrics",
    "labels",
    "variants.*",
    "published.*",
    "search.objective",
    *(f"{key}.*" for key in ABLATION_KEYS),
)


@dataclass(frozen=True)
class Study:
    spec: StudySpec
    raw: dict[str, Any]
    """The keys as they were written, after `extends` and `--set`."""
    folder: Path
    """Where its relative paths start, and where the user's code runs."""
    typed: frozenset[str] = frozenset()
    """Text from the command line. A path among it starts at the working folder."""
    git: tuple[str | None, bool] | None = None
    """The commit that a shipped study was at, and whether files differed from it."""
    file: Path | None = None
    is_changed: bool = False
    """By `--set`, so that the file may ask for more than this."""
    bundle: Path | None = None
    """What a shipped study came in."""

    def start_of(self, path: str) -> Path:
        return Path.cwd() if path in self.typed else self.folder

    def locate(self, path: str) -> Path:
        return (self.start_of(path) / Path(path).expanduser()).resolve()


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}


def load_study(source: str | Path | Mapping[str, Any], changes: Iterable[str] = ()) -> Study:
    file = None
    if isinstance(source, Mapping):
        folder = Path.cwd()
        raw = {"name": "study"} | _extended(_as_plain_values(source, folder), folder)
    else:
        path = _find(str(source), Path.cwd())
        folder = Path.cwd() if path.parent == PRESETS else path.parent.resolve()
        raw, file = read_study_file(path), path.resolve()
    written, typed = raw, set[str]()
    for change in changes:
        key, equals, text = change.partition("=")
        if not equals or not key:
            raise InputError(f"--set takes KEY=VALUE, not {change!r}")
        value = _parse_change(key, text)
        raw = _changed(raw, _path_of(raw, key), value)
        typed.update(keys.texts_in(value))
    return Study(
        validate(StudySpec, raw), raw, folder, frozenset(typed), file=file, is_changed=raw != written
    )


def _changed(raw: dict[str, Any], path: list[str], value: Any) -> dict[str, Any]:
    # `loss: min` is short for a mapping, to which a margin can be added.
    if path[0] == "metrics" and path[2:] and isinstance(word := (raw.get("metrics") or {}).get(path[1]), str):
        raw = keys.replaced(raw, path[:2], {"direction": word})
    return keys.replaced(raw, path, value)


def _parse_change(key: str, text: str) -> Any:
    return yaml.parse(text, f"--set {key}", lambda path: _is_setting((*key.split("."), *path)))


def _is_setting(path: tuple[str, ...]) -> bool:
    sections = ("config", "variants", "grid", "exclude", *ABLATION_KEYS)
    return len(path) > 1 and (path[0] in sections or path[:2] in (("search", "space"), ("stages", "each")))


def read_study_file(path: Path, depth: int = 0) -> dict[str, Any]:
    raw = yaml.parse(read_text(path, yaml.MOST_BYTES), path, _is_setting)
    if not isinstance(raw, dict):
        raise InputError(f"{path} should hold keys such as `workload`, `config` and `seeds`")
    return _extended({"name": path.stem} | raw, path.parent, depth)


def _find(source: str, folder: Path) -> Path:
    if (folder / source).is_file():
        return folder / source
    if source in presets():
        return presets()[source]
    if Path(source).suffix or "/" in source:
        raise InputError(f"there is no study file {source}")
    raise InputError(f"{source!r} is neither a file nor a preset; {nearest(source, list(presets()))}")


def _extended(raw: dict[str, Any], folder: Path, depth: int = 0) -> dict[str, Any]:
    if "extends" not in raw:
        return raw
    if depth >= MOST_EXTENSIONS:
        raise InputError("`extends` goes round in a circle")
    path = _find(str(raw["extends"]), folder)
    if path.parent != PRESETS and path.parent.resolve() != folder.resolve():
        raise InputError("`extends` takes a preset, or a file in the same folder, so that paths hold")
    return keys.merged(read_study_file(path, depth + 1), {k: v for k, v in raw.items() if k != "extends"})


def _path_of(raw: dict[str, Any], key: str) -> list[str]:
    parts = key.split(".")
    if parts[0] == "metrics" and len(parts) > 2 and parts[-1] in MetricSpec.model_fields:
        return ["metrics", ".".join(parts[1:-1]), parts[-1]]
    for pattern in (mapping.split(".") for mapping in FLAT_MAPPINGS):
        depth = len(pattern)
        if len(parts) > depth and all(p in ("*", part) for p, part in zip(pattern, parts, strict=False)):
            return [*parts[:depth], ".".join(parts[depth:])]
    if key.startswith("search.space."):
        name, _, last = key.removeprefix("search.space.").rpartition(".")
        if keys.lookup(raw, f"search.space.{name}") is not keys.MISSING:
            return ["search", "space", name, last]
        return ["search", "space", key.removeprefix("search.space.")]
    return keys.split(raw, key)


def _as_plain_values(value: Any, folder: Path) -> Any:
    """From Python, a workload can be the function itself, a path a `Path`, and a list an array."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _as_plain_values(item, folder) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)  # Its own order differs between processes.
    if isinstance(value, Sequence | Iterator | KeysView | ValuesView) and not isinstance(value, str | bytes):
        return [_as_plain_values(item, folder) for item in value]
    if inspect.isfunction(value):
        file = Path(inspect.getfile(inspect.unwrap(value))).resolve()
        if value.__qualname__ != value.__name__ or not value.__name__.isidentifier() or not file.is_file():
            raise InputError(f"{value.__qualname__} must be defined at the top level of a .py file")
        return f"{file.relative_to(folder) if file.is_relative_to(folder) else file}:{value.__name__}"
    return str(value) if isinstance(value, Path) else value
