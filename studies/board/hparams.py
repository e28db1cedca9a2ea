"""The HParams tab: one schema for all arms, and one row for each arm, averaged over its seeds."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2

from studies.analysis.wording import level
from studies.store.manifest import Manifest

FINAL = "final/"
"""Goes before a final score's name, to keep it apart from the curve of that name."""
UNSET = "(unset)"

Settings = dict[str, Any]


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for key, value in settings.items():
        nested = isinstance(value, dict) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def arm_settings(manifest: Manifest, configs: Iterable[tuple[str, str]]) -> dict[str, Settings]:
    """Each arm's value of every setting that some arm sets. `configs` holds its stages' JSON."""
    own = {arm.name: flatten(arm.settings) for arm in manifest.arms}
    varied = dict.fromkeys(key for settings in own.values() for key in settings)
    for arm, config in configs:
        if arm in own:
            own[arm] = flatten(json.loads(config)) | own[arm]
    return {
        arm: {key: settings[key] for key in varied if settings.get(key) is not None} | {"(arm)": arm}
        for arm, settings in own.items()
    }


def numeric_keys(arms: Iterable[Settings]) -> dict[str, bool]:
    """Whether each setting is a number wherever it is set. Any other is shown as text."""
    numeric: dict[str, bool] = {}
    for settings in arms:
        for key, value in settings.items():
            numeric[key] = numeric.get(key, True) and type(value) in (int, float)
    return numeric


def schema(numeric: Mapping[str, bool], metrics: Iterable[str]) -> Summary:
    experiment = api_pb2.Experiment()
    for key, is_number in numeric.items():
        kind = api_pb2.DATA_TYPE_FLOAT64 if is_number else api_pb2.DATA_TYPE_STRING
        experiment.hparam_infos.add(name=key, type=kind)
    for metric in metrics:
        experiment.metric_infos.add(name=api_pb2.MetricName(tag=FINAL + metric), display_name=metric)
    return _summary(metadata.EXPERIMENT_TAG, experiment=experiment)


def session(group: str, settings: Settings, numeric: Mapping[str, bool]) -> Summary:
    start = plugin_data_pb2.SessionStartInfo(group_name=group)
    for key, is_number in numeric.items():
        if not is_number:
            start.hparams[key].string_value = level(settings.get(key, UNSET))
        elif key in settings:
            start.hparams[key].number_value = settings[key]
    return _summary(metadata.SESSION_START_INFO_TAG, session_start_info=start)


def _summary(tag: str, **content: Any) -> Summary:
    summary = Summary()
    about = metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(**content))
    summary.value.add(tag=tag, metadata=about, tensor=metadata.NULL_TENSOR)
    return summary
