"""Runs from a folder of TensorBoard's event files."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from ruamel.yaml import YAML, YAMLError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams import metadata

from core.errors import InputError
from core.files import read_text
from studies.importing import names
from studies.importing.found import Foreign, ForeignRun, points_of
from studies.logs.events import EventFile
from studies.spec.keys import flattened

EVENTS = "*tfevents*"
SPLITS = ("train", "training", "val", "valid", "validation", "eval", "test")
"""As with Keras, a run may keep a folder for each."""
SETTINGS_FILES = ("hparams.yaml", "config.yaml", "config.json", "args.json", ".hydra/config.yaml")
HPARAMS_TAG = metadata.SESSION_START_INFO_TAG.encode()
STAND_IN = "hp_metric"
"""Lightning logs it as -1, to make the HParams tab appear."""


def read(source: Path) -> Foreign:
    folders = _run_folders(source)
    if not folders:
        raise InputError(f"{source} holds neither Ray Tune's trials nor TensorBoard's event files")
    runs: list[ForeignRun] = []
    points, places = [], []
    for folder, files in folders.items():
        place = folder.relative_to(source).as_posix()
        settings, own = names.settings_of("" if place == "." else place) | _saved_settings(folder), []
        for file in files:
            prefix = f"{file.parent.name}/" if file.parent != folder and file.parent.name in SPLITS else ""
            own += [(at, step, prefix + tag, value) for tag, step, value, at in EventFile(file).read()]
            settings |= _hparams(file)
        # By time, so that a resumed run's points replace those from before its crash.
        own = sorted((point for point in own if point[2:] != (STAND_IN, -1)), key=lambda point: point[0])
        if own:
            points += [(len(runs), *point[1:]) for point in own]
            runs.append(ForeignRun(settings, seconds=own[-1][0] - own[0][0], folder=str(folder.resolve())))
            places.append(place)
    return Foreign(runs, points_of(points), places.__getitem__)


def _run_folders(source: Path) -> dict[Path, list[Path]]:
    """PyTorch's `add_hparams` writes into a folder of its own, named by the time."""
    files = sorted(path for path in source.rglob(EVENTS) if path.is_file())
    folders = defaultdict(list)
    for file in files:
        folder = file.parent
        is_timed = folder.name.replace(".", "", 1).isdigit() and "." in folder.name[9:]
        folders[folder.parent if folder != source and (folder.name in SPLITS or is_timed) else folder].append(
            file
        )
    return folders


def _saved_settings(folder: Path) -> dict[str, Any]:
    for path in filter(Path.is_file, (folder / name for name in SETTINGS_FILES)):
        yaml = YAML(typ="safe")
        yaml.constructor.add_multi_constructor("tag:yaml.org,2002:python/", lambda *_: None)
        try:
            settings = yaml.load(read_text(path))
        except YAMLError as error:
            raise InputError(f"{path} can't be read: {str(error).splitlines()[0]}") from error
        if isinstance(settings, dict):
            return flattened(json.loads(json.dumps(settings, default=str)))
    return {}


def _hparams(file: Path) -> dict[str, Any]:
    for record in (record for record in EventFile(file).records() if HPARAMS_TAG in record):
        try:
            content = Event.FromString(record).summary.value[0].metadata.plugin_data.content
        except DecodeError:
            continue
        found = MessageToDict(metadata.parse_session_start_info_plugin_data(content)).get("hparams", {})
        return {
            key.replace("/", "."): int(value) if isinstance(value, float) and value.is_integer() else value
            for key, value in sorted(found.items())
        }
    return {}
