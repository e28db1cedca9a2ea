"""One study under plain Ray Tune. `versus_tune` starts it as a process of its own, and times that."""

import json
import os
import sys
import time
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.works import WORKS
from cluster.local import local_cluster

EMPTY = "empty"
TRIALS = "trials.json"


@dataclass(frozen=True)
class Job:
    work: str
    contender: str
    device: str
    folder: str
    cores: int
    slots: int
    """Trials at a time."""
    runs: int
    steps: int
    sampled: bool
    """Whether it is a short sample, from whose steady rate a longer study's time is estimated."""


def empty_trial(config: dict[str, Any]) -> dict[str, float]:
    return {"loss": 0.0, "ended": time.time()}


def training_trial(config: dict[str, Any]) -> dict[str, float]:
    import torch

    from benchmarks.plain_training import PlainTrainer
    from core.training.host import fast_host

    job, (seed, arm) = Job(**config["job"]), config["run"]
    work, folder = WORKS[job.work], Path(job.folder)
    stage = work.stage("train", arm, job.steps)
    synchronise = torch.get_device_module(job.device).synchronize
    with nullcontext() if job.contender == "stock" else fast_host():
        trainer = PlainTrainer(work.workload, stage, folder / "corpus", seed, job.device, job.contender)
        warm_up = job.steps // 4
        for step in range(warm_up):
            trainer.step(step)
        synchronise()
        waited = _wait_for_the_others(job, f"{seed}-{arm}") if job.sampled else 0.0
        start = time.perf_counter()
        for step in range(warm_up, job.steps):
            trainer.step(step)
        synchronise()
        step_seconds = (time.perf_counter() - start) / (job.steps - warm_up)
        torch.save(trainer.problem.model.state_dict(), folder / f"model-{seed}-{arm}.pt")
        return {"arm": arm, "loss": trainer.valid_loss(), "step_seconds": step_seconds, "waited": waited}


def _wait_for_the_others(job: Job, name: str) -> float:
    """Trials that share a device are timed together, as they would run for most of a long study."""
    start, folder = time.perf_counter(), Path(job.folder)
    (folder / f"ready-{name}").touch()
    while len(list(folder.glob("ready-*"))) < min(job.slots, job.runs) and time.perf_counter() < start + 120:
        time.sleep(0.02)
    return time.perf_counter() - start


def run_study(job: Job) -> list[dict[str, float]]:
    expert = job.contender != "stock"
    if expert:
        os.environ |= {
            "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
            "TUNE_MAX_PENDING_TRIALS_PG": str(job.slots),
        }
        # Tune runs a trial in a thread, whose own malloc arena would hand large blocks back at each step.
        os.environ["MALLOC_ARENA_MAX"] = "1"
    if job.work == EMPTY:
        function, space = empty_trial, {"run": list(range(job.runs))}
    else:
        work = WORKS[job.work]
        work.build_corpus(Path(job.folder, "corpus"), threads=job.cores)
        runs = list(product(range(job.runs), range(len(work.values))))[: job.runs]
        function, space = training_trial, {"job": [vars(job)], "run": runs}
    with local_cluster():
        from ray import tune
        from ray.tune.logger import JsonLoggerCallback

        # Ray keeps four decimals of a share, and a rounded-up one would leave a slot empty.
        share = 10_000 // job.slots / 10_000 if job.device == "cuda" else 0
        results = tune.Tuner(
            tune.with_resources(function, {"cpu": 1, "gpu": share}),
            param_space={name: tune.grid_search(values) for name, values in space.items()},
            tune_config=tune.TuneConfig(reuse_actors=expert),
            run_config=tune.RunConfig(
                storage_path=job.folder,
                **{"verbose": 0, "callbacks": [JsonLoggerCallback()]} if expert else {},
            ),
        ).fit()
    if results.errors:
        raise results.errors[0]
    names = ("arm", "loss", "step_seconds", "waited", "ended")
    return [{name: result.metrics[name] for name in names if name in result.metrics} for result in results]


if __name__ == "__main__":
    asked = Job(**json.loads(sys.argv[1]))
    Path(asked.folder, TRIALS).write_text(json.dumps(run_study(asked)))
