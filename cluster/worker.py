"""A Tune trial: one worker process, which does one piece of work in each of its steps."""

import pickle
import time
from collections.abc import Callable
from typing import Any

from ray import tune

IDLE_SECONDS = 0.1


def wait() -> None:
    time.sleep(IDLE_SECONDS)


class Worker(tune.Trainable):
    _work: Callable[[], Any] | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([{"CPU": config["cpus"], "GPU": config["gpus"]}])

    def assign(self, work: Callable[[], Any]) -> None:
        """Ray runs an actor's calls in order, so this comes before the step that Tune asks for next."""
        self._work = work

    def step(self) -> dict[str, Any]:
        work, self._work = self._work, None
        # As bytes, since Tune would flatten and copy a structure many times over.
        return {"done": True} if work is None else {"outcome": pickle.dumps(work())}
