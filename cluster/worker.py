"""A Tune trial: one worker process, which does one piece of work in each of its steps."""

import contextlib
import json
import os
import pickle
import threading
import time
from collections.abc import Callable
from typing import Any

import ray
from ray import tune

from cluster import packages, ray_private
from cluster.work import DRAINING, STOPPING, UnfitError

IDLE_SECONDS = 0.1
LISTEN_SECONDS = 1.0
GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


def wait() -> None:
    time.sleep(IDLE_SECONDS)


def announce(channel: str, stopping: bool, draining: set[str]) -> None:
    """To all of a driver's workers, busy or not. By way of the head, since the store may be slow or down."""
    ray_private.put_on_head(channel, json.dumps([stopping, sorted(draining)]).encode())


def _listen(channel: str, node: str) -> None:
    while not STOPPING.is_set():
        with contextlib.suppress(ray.exceptions.RayError):
            stopping, draining = json.loads(ray_private.get_from_head(channel) or "[false, []]")
            if node in draining:
                DRAINING.set()
            if stopping:
                STOPPING.set()
        time.sleep(LISTEN_SECONDS)


class Worker(tune.Trainable):
    _work: Callable[[], Any] | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["cpus"], "GPU": config["gpus"]}])

    def setup(self, config: dict[str, Any]) -> None:
        if not config["gpus"]:
            # Ray narrows the view only of a worker that has some.
            os.environ.update(dict.fromkeys(GPU_VARIABLES, ""))
        packages.activate()
        self._node = ray.get_runtime_context().get_node_id()
        threading.Thread(target=_listen, args=(config["channel"], self._node), daemon=True).start()

    def assign(self, work: Callable[[], Any]) -> None:
        """Ray runs an actor's calls in order, so this comes before the step that Tune asks for next."""
        self._work = work

    def step(self) -> dict[str, Any]:
        work, self._work = self._work, None
        if work is None:
            return {"done": True}
        try:
            # As bytes, since Tune would flatten and copy a structure many times over.
            return {"outcome": pickle.dumps(work()), "node": self._node}
        except UnfitError as error:
            return {"unfit": str(error), "node": self._node}
