"""Lets a function written for Ray Tune call `tune.report` and its kin, with someone else listening.

A run loads this file by its path, so it imports nothing of Ablata's.
"""

import runpy
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ray import tune

OnReport = Callable[[Mapping[str, Any], bool], None]


class _Session:
    """The part of Tune's own session that its public functions use."""

    world_rank = None

    def __init__(self, name: str, folder: Path, cpus: float, gpus: float, on_report: OnReport) -> None:
        self.trial_id = self.trial_name = self.experiment_name = self.run_id = name
        self.trial_dir = str(folder)
        self.trial_resources = tune.PlacementGroupFactory([{"CPU": cpus, "GPU": gpus}])
        self._saved = folder / "tune-checkpoint"
        self._on_report = on_report

    @property
    def loaded_checkpoint(self) -> tune.Checkpoint | None:
        return tune.Checkpoint(str(self._saved)) if self._saved.is_dir() else None

    def report(self, metrics: Mapping[str, Any], checkpoint: tune.Checkpoint | None = None) -> None:
        if checkpoint is not None:
            with checkpoint.as_directory() as source:
                self._keep(Path(source))
        self._on_report(metrics, checkpoint is not None)

    def _keep(self, source: Path) -> None:
        """By way of a copy elsewhere, since the source may be the last checkpoint or the trial's folder."""
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(source, Path(scratch) / "copy", ignore=self._last_checkpoint)
            shutil.rmtree(self._saved, ignore_errors=True)
            shutil.move(copy, self._saved)

    def _last_checkpoint(self, folder: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(folder, name) == self._saved]


def start_session(name: str, folder: Path, cpus: float, gpus: float, on_report: OnReport) -> None:
    """`on_report` gets each report's metrics, and whether a checkpoint came with it into `folder`."""
    ray_private = runpy.run_path(str(Path(__file__).with_name("ray_private.py")))
    ray_private["set_tune_session"](_Session(name, folder, cpus, gpus, on_report))
