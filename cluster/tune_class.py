"""Steps a subclass of Tune's `Trainable`, as its actor would.

A run loads this file by its path, so it imports nothing of Ablata's.
"""

import runpy
import shutil
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ray
from ray import tune

ray_private = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("ray_private.py"))))


class ClassTrainable:
    def __init__(self, trainable: Any, config: dict[str, Any], folder: Path, iteration: int) -> None:
        """It goes on from `iteration` where `folder` holds a checkpoint."""
        results: list[dict[str, Any]] = []

        in_folder: Any = ray_private.logging_to(trainable, folder)

        class InRun(in_folder):
            def step(self) -> dict[str, Any]:
                """`train` adds the host, times and the like to this."""
                results[:] = [super().step()]
                return results[0]

        # Ray would look up a route to a public address.
        address, ray.util.get_node_ip_address = ray.util.get_node_ip_address, lambda *_: "127.0.0.1"
        try:
            self._instance = InRun(config)
        finally:
            ray.util.get_node_ip_address = address
        self._results, self._saved = results, folder / "tune-checkpoint"
        self.can_save = trainable.save_checkpoint is not tune.Trainable.save_checkpoint
        if self._saved.is_dir():
            self._instance.restore(str(self._saved))
            ray_private.set_iteration(self._instance, iteration)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        while True:
            self._instance.train()
            yield self._results[0]

    def save(self) -> None:
        shutil.rmtree(self._saved, ignore_errors=True)
        self._instance.save(str(self._saved))

    def close(self) -> None:
        self._instance.stop()


def requested_resources(trainable: Any, config: dict[str, Any]) -> dict[str, float] | None:
    """What `tune.with_resources` or a class asks for, under a study's names."""
    if isinstance(trainable, type):
        request = trainable.default_resource_request(config)  # type: ignore[attr-defined]
    else:
        request = ray_private.resources_of(trainable)
    if request is None:
        return None
    request = request if isinstance(request, tune.PlacementGroupFactory | dict) else request(config)
    amounts = request if isinstance(request, dict) else request.required_resources
    amounts = {name.upper(): amount for name, amount in amounts.items()}
    return {"cpus": amounts.get("CPU") or 1, "gpus": amounts.get("GPU", 0)}
