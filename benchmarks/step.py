"""Time the bare training step, and say how far it is from the machine's limit.

python -m benchmarks.step --work sequences --packs 1 4 8 --plain stock best --profile
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

from benchmarks.hardware import describe_hardware, measure_peaks
from benchmarks.plain_training import PADDINGS, PlainTrainer
from benchmarks.problems import PROBLEMS, Problem
from benchmarks.works import WORKS, Work, bare_run
from core.layers.feedforward import FeedForward
from core.layers.join import Join
from core.training.host import fast_host
from core.training.loop import fit
from core.training.order import DataOrder
from core.training.pack import side_by_side
from core.workload import Steps

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
GPU = DEVICE == "cuda"
WARM_UP = 100 if GPU else 8


def clock() -> float:
    """On a CPU, the time that this process has had: other work on the machine doesn't count."""
    if not GPU:
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def our_problem(work: Work, corpus: Path, seed: int) -> Problem:
    return PROBLEMS[work.workload](work.stage("train", steps=10**9).config, corpus, seed, DEVICE, "none")


def pack_rate(work: Work, corpus: Path, size: int, steps: int, profiler: Any = None) -> float:
    """Steps a second, summed over a pack, once all its runs have warmed up."""
    done = [0] * size

    def train(seed: int) -> Steps:
        problem, run = our_problem(work, corpus, seed), bare_run(corpus / "unused", seed=seed, device=DEVICE)
        run.progress = lambda step, total: done.__setitem__(seed, step)
        settings: dict[str, Any] = {
            name: getattr(problem, name) for name in ("examples", "optim", "train", "buckets")
        }
        for _ in fit(run, problem.model, problem.loss, dict, **settings):
            if next(watcher, None) is not None:
                return {"rate": rates[0]}
            yield
        return {}

    def watch() -> Iterator[float | None]:
        while min(done) < WARM_UP:
            yield None
        if profiler:
            clock()
            profiler.start()
        first, start = sum(done), clock()
        while sum(done) < first + steps * size:
            yield None
        rates.append((sum(done) - first) / (clock() - start))
        if profiler:
            profiler.stop()
        yield rates[0]

    rates: list[float] = []
    watcher = watch()
    _, outcome = next(side_by_side([partial(train, seed) for seed in range(size)], range(size), DEVICE))
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome["rate"]


def plain_rate(work: Work, corpus: Path, contender: str, steps: int) -> float:
    trainer = PlainTrainer(work.workload, work.stage("train", steps=10**9), corpus, 0, DEVICE, contender)
    for step in range(WARM_UP):
        trainer.step(step)
    start = clock()
    for step in range(WARM_UP, WARM_UP + steps):
        trainer.step(step)
    return steps / (clock() - start)


def least_work(work: Work, corpus: Path, steps: int) -> tuple[float, float]:
    """The operations and bytes that a mean step can't do without.

    Operations are those of the weights' matrix products on real tokens: two for each weight and row, forward,
    and twice that backward. Bytes are Adam's (four reads and three writes of each weight), and one write
    and one read of each feed-forward block's hidden layer and each norm's input.
    """
    problem = PROBLEMS[work.workload](work.stage("train").config, corpus, 0, "cpu", "none")
    totals = [0.0, 0.0]

    def count(module: Any, inputs: Any, output: Any) -> None:
        rows = inputs[0].numel() // inputs[0].shape[-1]
        if isinstance(module, Join):
            totals[1] += 2 * 4 * inputs[0].numel()
            return
        totals[0] += 6 * rows * sum(weight.numel() for weight in module.parameters() if weight.dim() == 2)
        if isinstance(module, FeedForward):
            totals[1] += 2 * (2 if GPU else 4) * rows * module.up.out_features

    for module in problem.model.modules():
        if isinstance(module, torch.nn.Linear | FeedForward | Join):
            module.register_forward_hook(count)
    order = DataOrder(problem.examples, problem.train.batch, 0, torch.device("cpu"))
    with torch.no_grad():
        for step in range(WARM_UP, WARM_UP + steps):
            problem.loss(*order.at(step))
    weights = sum(weight.numel() for weight in problem.model.parameters() if weight.requires_grad)
    return totals[0] / steps, totals[1] / steps + 7 * 4 * weights


def print_profile(measure: Callable[[Any], float], steps: int) -> None:
    profiler = profile(activities=[ProfilerActivity.CUDA if GPU else ProfilerActivity.CPU])
    measure(profiler)
    costs = [
        (event.self_device_time_total if GPU else event.self_cpu_time_total, event.count, event.key)
        for event in profiler.key_averages()
    ]
    costs = sorted((cost for cost in costs if cost[0]), reverse=True)
    total = (sum(cost[0] for cost in costs), sum(cost[1] for cost in costs), "all")
    for microseconds, calls, name in [total, *costs[:30]]:
        print(f"  {microseconds / steps:10.0f} us {calls / steps:6.1f} calls  {name[:150]}")


def report(name: str, corpus: Path, options: argparse.Namespace) -> None:
    work, steps = replace(WORKS[name], precision=options.precision), options.steps
    work.build_corpus(corpus, threads=1)
    rates = []
    for size in options.packs:
        rates.append(pack_rate(work, corpus, size, steps))
        print(f"{name}: Ablata, pack of {size}: {rates[-1]:.4g} steps/s", flush=True)
    operations, moved = least_work(work, corpus, min(steps, 10))
    peak_operations, peak_bytes = measure_peaks(DEVICE)
    print(
        f"{name}: a step needs {operations / 1e9:.1f} GFLOP and {moved / 1e6:.0f} MB. Ablata reaches "
        f"{operations * max(rates) / peak_operations:.0%} of {peak_operations / 1e9:,.0f} GFLOP/s and "
        f"{moved * max(rates) / peak_bytes:.0%} of {peak_bytes / 1e9:,.0f} GB/s"
    )
    if options.profile:
        few = min(steps, 10)
        print_profile(partial(pack_rate, work, corpus, 1, few), few)
    for contender in options.plain:
        with fast_host():
            rate = plain_rate(work, corpus, contender, steps)
        print(f"{name}: {contender}, one process: {rate:.4g} steps/s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", nargs="+", choices=list(WORKS), default=list(WORKS))
    parser.add_argument("--packs", nargs="+", type=int, default=[1, 4, 8] if GPU else [1])
    parser.add_argument(
        "--plain", nargs="*", choices=list(PADDINGS), default=[], help="baselines to time too"
    )
    parser.add_argument("--steps", type=int, default=300 if GPU else 20)
    parser.add_argument("--precision", default="auto", help="train.precision, for `best` too")
    parser.add_argument("--profile", action="store_true", help="list the costliest kernels or operations")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(describe_hardware())
    for name in options.work:
        with tempfile.TemporaryDirectory() as folder:
            report(name, Path(folder, "corpus"), options)


if __name__ == "__main__":
    main()
