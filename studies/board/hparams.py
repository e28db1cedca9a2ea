"""The HParams tab: one schema for all arms, and a row for each arm's seeds of one status, averaged."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2

from studies.analysis.scores import matching
from studies.analysis.wording import setting
from studies.board.runs import Runs
from studies.spec.keys import flattened
from studies.spec.secrets import hidden
from studies.store.manifest import Manifest

FINAL = "~final/"
"""Goes before a final score's name. TensorBoard sorts by name, so these single dots come after all curves."""
UNSET = "(unset)"
STATUS = "(status)"
FIRST = "(first metric)"
SHOWN_AT_FIRST = 5
"""So many metrics are ticked when the tab opens."""
STATUSES = {
    "done": api_pb2.STATUS_SUCCESS,
    "pruned": api_pb2.STATUS_SUCCESS,
    "running": api_pb2.STATUS_RUNNING,
    "failed": api_pb2.STATUS_FAILURE,
    "diverged": api_pb2.STATUS_FAILURE,
    "pending": api_pb2.STATUS_UNKNOWN,
}


class Columns:
    """Every setting that some study varies, with its value in every arm."""

    def __init__(
        self, manifests: Sequence[Manifest], runs: Mapping[str, Runs], reported: Sequence[tuple[str, str]]
    ) -> None:
        """`reported` has each study's metrics."""
        self._metrics, self.firsts = _metrics(manifests, reported)
        self._is_one_study = len(manifests) == 1
        own = {(one.name, arm.name): flattened(arm.settings) for one in manifests for arm in one.arms}
        varied = dict.fromkeys(key for settings in own.values() for key in settings)
        self._settings: dict[tuple[str, str], dict[str, Any]] = {}
        for study, arms in runs.items():
            for arm, seeds in arms.items():
                configs = (flattened(json.loads(run.config)) for run in next(iter(seeds.values())))
                known = {key: value for config in configs for key, value in config.items()}
                known |= own.get((study, arm), {})
                self._settings[study, arm] = hidden({key: known[key] for key in varied if key in known})
        # The parallel coordinates leave out a row with a blank, so a number that some arm lacks is text.
        self._numeric = {
            key: all(type(settings.get(key)) in (int, float) for settings in self._settings.values())
            for key in varied
        } | {STATUS: False}
        self._sessions: dict[tuple[str, str, str], bytes] = {}

    def schema(self) -> bytes:
        experiment = api_pb2.Experiment()
        for key in sorted(self._numeric, key=lambda key: key != STATUS):
            kind = api_pb2.DATA_TYPE_FLOAT64 if self._numeric[key] else api_pb2.DATA_TYPE_STRING
            experiment.hparam_infos.add(name=key, type=kind)
        for metric in self._metrics:
            experiment.metric_infos.add(name=api_pb2.MetricName(tag=FINAL + metric), display_name=metric)
        return _summary(metadata.EXPERIMENT_TAG, experiment=experiment)

    def session(self, study: str, arm: str, status: str) -> bytes:
        if (key := (study, arm, status)) not in self._sessions:
            group = ("" if self._is_one_study else f"{study}/") + arm + f" ({status})" * (status != "done")
            start = plugin_data_pb2.SessionStartInfo(group_name=group)
            settings = self._settings[study, arm] | {STATUS: status}
            for name, is_number in self._numeric.items():
                if is_number:
                    start.hparams[name].number_value = settings[name]
                else:
                    start.hparams[name].string_value = setting(settings.get(name, UNSET))
            end = plugin_data_pb2.SessionEndInfo(status=STATUSES[status])
            # Messages that are joined merge into one.
            self._sessions[key] = _summary(
                metadata.SESSION_START_INFO_TAG, session_start_info=start
            ) + _summary(metadata.SESSION_END_INFO_TAG, session_end_info=end)
        return self._sessions[key]


def _metrics(
    manifests: Sequence[Manifest], reported: Sequence[tuple[str, str]]
) -> tuple[list[str], dict[str, str]]:
    """The columns, of which those that are ticked at first have no blanks; and what `FIRST` is, by study."""
    ordered = {}
    for manifest in manifests:
        if own := [metric for study, metric in reported if study == manifest.name]:
            primary = [name for pattern in manifest.primary for name in matching(pattern, own)]
            ordered[manifest.name] = dict.fromkeys(primary + own)
    every = list(dict.fromkeys(metric for own in ordered.values() for metric in own))
    shared = [metric for metric in every if all(metric in own for own in ordered.values())]
    firsts = {study: next(iter(own)) for study, own in ordered.items()}
    if set(firsts.values()) <= set(shared):
        firsts = {}
    columns = [FIRST] * bool(firsts) + shared
    return list(dict.fromkeys(columns + every)) if len(columns) >= SHOWN_AT_FIRST else columns, firsts


def _summary(tag: str, **content: Any) -> bytes:
    data = plugin_data_pb2.HParamsPluginData(version=metadata.PLUGIN_DATA_VERSION, **content)
    summary = Summary()
    about = summary.value.add(tag=tag, tensor=metadata.NULL_TENSOR).metadata.plugin_data
    about.plugin_name, about.content = metadata.PLUGIN_NAME, data.SerializeToString(deterministic=True)
    return summary.SerializeToString()
