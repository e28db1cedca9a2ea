"""Runs a source's work under one Ray Tune `Tuner`.

Tune spends about 20 ms on handing an actor from one trial to the next, and gives a freed actor to the oldest
pending trial, which starves workers that are still starting. So a trial here is a worker that stays, and
each of its steps is one piece of work, chosen at the moment the worker is free. The searcher asks for as
many workers as there is work for, and Tune places, watches and ends them.
"""

import os
import pickle
import re
import secrets
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any
from unittest import mock

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from cluster import ray_private
from cluster.nodes import alive_nodes
from cluster.work import ClusterError, Demand, Resources, Source, last_line
from cluster.worker import Worker, announce, wait

MOST_WORKERS = 10_000
MOST_FAILED_STARTS = 5
NODE_REFRESH_SECONDS = 2.0
MOST_IDLE_SECONDS = 120.0
"""A worker that waits for longer gives its resources back, to other users or to an autoscaler."""
DEATHS = {
    "running low on memory": "its node ran out of memory",
    "worker process has died": "its worker process was killed or crashed",
    "node was preempted": "its node was drained",
    "node has died": "its node was lost",
    "node was terminated": "its node was shut down",
    "is unavailable": "its node can't be reached",
}
"""What Ray says of a lost actor, among several sentences, and what that means."""
OUT_OF_REACH = ("node has died", "is unavailable")
"""All that the head knows is that it gets no answer."""

TUNE_SETTINGS = {
    # The store is the record: Tune's loggers and snapshots would only cost time.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": str(MOST_WORKERS),
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
}


def drive(source: Source, spare_requests: int = 0) -> None:
    """Work until the source is finished. Ray must be connected.

    `spare_requests` is how many workers to ask for beyond what the cluster holds now, which an autoscaler
    sees as demand and a joining node takes up at once.
    """
    pool = _Pool(source, spare_requests)
    with (
        tempfile.TemporaryDirectory(prefix="ablata-tune-") as folder,
        mock.patch.dict(os.environ, TUNE_SETTINGS),
    ):
        tune.Tuner(
            Worker,
            tune_config=tune.TuneConfig(search_alg=_Requests(pool), num_samples=-1),
            run_config=tune.RunConfig(
                storage_path=folder,
                verbose=0,
                callbacks=[_Events(pool)],
                stop=_Finish(pool),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    ray_private.put_on_head(pool.channel, None)
    if pool.error is not None:
        raise pool.error


@dataclass
class _Slot:
    size: Resources
    work: Callable[[], Any] | None = None
    started: bool = False
    warm: bool = False
    idle_since: float | None = None
    node: str | None = None


class _Pool:
    """The workers that have been asked for, by trial id."""

    def __init__(self, source: Source, spare_requests: int) -> None:
        self.source = source
        self.error: Exception | None = None
        self._spare_requests = spare_requests
        self._slots: dict[str, _Slot] = {}
        self._unfit: dict[str, _Slot] = {}
        """These stay, idle, so that no other worker is given the same broken GPU."""
        self.channel = secrets.token_hex(8)
        self._announced: tuple[bool, set[str]] = False, set()
        self._read_nodes()
        self._failed_starts = 0
        self._waited_too_long: set[Resources] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune pickles its searcher and callbacks for a restore that never happens.
        return (object, ())

    @property
    def finished(self) -> bool:
        return self.error is not None or self.source.finished

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Tune would wrap the source's error in its own, or swallow it."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error

    def _read_nodes(self) -> None:
        self._draining = ray_private.draining_nodes()
        self._nodes, self._nodes_read = alive_nodes(but=self._draining), time.monotonic()

    def tick(self) -> None:
        if time.monotonic() - self._nodes_read > NODE_REFRESH_SECONDS:
            self._read_nodes()
        self.source.tick(self._nodes)
        if self._announced != (self.source.stopping, self._draining):
            self._announced = self.source.stopping, self._draining
            announce(self.channel, *self._announced)

    def request(self, trial_id: str) -> Resources | None:
        """The size of one more worker, if one is wanted."""
        present = Counter(slot.size for slot in self._slots.values())
        for size, wanted in self._wanted().items():
            if present[size] < wanted:
                self._slots[trial_id] = _Slot(size)
                return size
        return None

    def _wanted(self) -> dict[Resources, int]:
        """Workers for the ready work; and for later work too, where they keep nobody else waiting."""
        busy = Counter(slot.size for slot in self._slots.values() if slot.work is not None)
        demand = dict.fromkeys(busy, Demand(0, 0)) | dict(self.source.demand())
        now, ahead = {}, {}
        for size, (ready, later) in demand.items():
            room = size.copies_in(self._nodes)
            now[size] = min(busy[size] + ready, room + self._spare_requests, MOST_WORKERS)
            later = 0 if size in self._waited_too_long else later
            ahead[size] = max(now[size], min(busy[size] + ready + later, room))
        sizes = [size for size, count in ahead.items() if count]
        fits = all(
            sum(getattr(size, kind) * ahead[size] for size in sizes)
            <= sum(getattr(node, kind) for node in self._nodes)
            for kind in ("cpus", "gpus")
        )
        return ahead if len(sizes) == 1 or fits else now

    def start(self, trial: Trial) -> None:
        self._slots[trial.trial_id].started = True
        self._failed_starts = 0
        self._assign(trial)

    def step_ended(self, trial: Trial, result: dict[str, Any]) -> None:
        slot = self._slots.get(trial.trial_id)
        if slot is None:
            if trial.trial_id in self._unfit and result.get("node") not in self._draining:
                _hand(trial, wait)
            return
        work, slot.work, slot.node = slot.work, None, result["node"]
        if work is not None and "unfit" in result:
            self._set_aside(trial, work, result["unfit"])
        elif work is None or self.source.complete(work, pickle.loads(result["outcome"])):
            self._assign(trial)
        else:
            slot.work = work
            _hand(trial, work)

    def _set_aside(self, trial: Trial, work: Callable[[], Any], cause: str) -> None:
        slot = self._unfit[trial.trial_id] = self._slots.pop(trial.trial_id)
        self.source.give_back(work, cause)
        if sum(other.size == slot.size for other in self._unfit.values()) >= slot.size.copies_in(self._nodes):
            raise ClusterError(cause)
        _hand(trial, wait)

    def _assign(self, trial: Trial) -> None:
        """Give a free worker its next step. A worker that is given none ends."""
        slot = self._slots[trial.trial_id]
        if slot.node in self._draining:
            del self._slots[trial.trial_id]
            return
        peers = [other for other in self._slots.values() if other.size == slot.size]
        free = min(len(peers), slot.size.copies_in(self._nodes)) - sum(p.work is not None for p in peers)
        step = slot.work = None if self.finished else self.source.take(slot.size, max(free, 1))
        if step is not None:
            slot.idle_since = None
            self._waited_too_long.discard(slot.size)
        else:
            slot.idle_since = slot.idle_since or time.monotonic()
            if time.monotonic() - slot.idle_since > MOST_IDLE_SECONDS:
                self._waited_too_long.add(slot.size)
            if sum(peer.started for peer in peers) > self._wanted().get(slot.size, 0):
                del self._slots[trial.trial_id]
                return
            step = wait if slot.warm else self.source.warm_up(slot.size)
        slot.warm = True
        _hand(trial, step)

    def fail(self, trial: Trial) -> None:
        self._unfit.pop(trial.trial_id, None)
        slot = self._slots.pop(trial.trial_id, None)
        if slot is None:
            return
        error = ray_private.error_of(trial)
        cause = next((meaning for words, meaning in DEATHS.items() if words in error), _raised(error))
        if slot.work is not None:
            self.source.lose(slot.work, cause, may_go_on=any(words in error for words in OUT_OF_REACH))
            return
        self._failed_starts += not slot.started
        if self._failed_starts >= MOST_FAILED_STARTS:
            raise ClusterError(f"workers fail to start: {cause}")


def _raised(error: str) -> str:
    return last_line(re.sub(r"\x1b\[\d+m", "", error) or "its worker process ended")


def _hand(trial: Trial, step: Callable[[], Any]) -> None:
    ray_private.actor_of(trial).assign.remote(step)


class _Requests(Searcher):
    def __init__(self, pool: _Pool) -> None:
        super().__init__()
        self._pool = pool

    def suggest(self, trial_id: str) -> Any:
        if self._pool.finished:
            return Searcher.FINISHED
        with self._pool.guarded():
            if size := self._pool.request(trial_id):
                return asdict(size) | {"channel": self._pool.channel}
        return None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _Events(tune.Callback):
    def __init__(self, pool: _Pool) -> None:
        self._pool = pool

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        with self._pool.guarded():
            self._pool.tick()

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        with self._pool.guarded():
            self._pool.start(trial)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        with self._pool.guarded():
            self._pool.step_ended(trial, result)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        with self._pool.guarded():
            self._pool.fail(trial)


class _Finish(tune.Stopper):
    def __init__(self, pool: _Pool) -> None:
        self._pool = pool

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._pool.finished
