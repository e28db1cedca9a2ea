"""Time whole studies, start-up included, under Ablata and under Ray Tune with plain `torch.nn` layers.

    stock     float32, Tune's defaults, one trial to a core or GPU, padded as the papers pad
    best      reused actors, few loggers, padding to the batch's longest, fused Adam, tuned malloc;
              on a GPU also bf16, and several trials sharing it
    compiled  the same, with torch.compile and the whole step in a CUDA graph

All have the same models, first weights, data, batches and seeds, and each builds its corpus once.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median

import torch

from benchmarks.baseline import EMPTY, TRIALS, Job
from benchmarks.hardware import cores, describe_hardware
from benchmarks.works import WORKS

ROOT = Path(__file__).parent.parent
ABLATA = shutil.which("ablata", path=sysconfig.get_path("scripts")) or "ablata"
GPU = torch.cuda.is_available()
CONTENDERS = ["ablata", "best", "stock", "compiled"]


@dataclass
class Timing:
    seconds: float
    losses: dict[int, list[float]] = field(default_factory=dict)
    """Each arm's final validation losses, where the study ran to its end."""
    basis: str = ""
    """What was measured, where `seconds` is an estimate."""


def timed(command: list, folder: Path) -> tuple[float, str]:
    """Each study gets empty compiler caches, so that it pays for what it compiles."""
    caches = {"TRITON_CACHE_DIR": str(folder / "triton"), "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor")}
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    # Ray counts the machine's cores, not those that `taskset` allows.
    settings = {"PYTHONPATH": path, "RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": cores()})}
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | caches | settings)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return time.perf_counter() - start, done.stdout


def time_ablata(name: str, options: argparse.Namespace, folder: Path) -> Timing:
    if name == EMPTY:
        study = {
            "name": "timed",
            "workload": f"{ROOT}/benchmarks/empty.py:train",
            "seeds": options.empty_runs,
        }
    else:
        study = WORKS[name].study(options.steps, options.seeds)
    (folder / "study.yaml").write_text(json.dumps(study))
    store = ["--store", folder / "store"]
    seconds, _ = timed([ABLATA, "run", folder / "study.yaml", *store], folder)
    if name == EMPTY:
        return Timing(seconds)
    sql = "select arm, value from metrics where metric = 'valid/loss' and stage like '%train'"
    rows = json.loads(timed([ABLATA, "query", sql, "--format", "json", *store], folder)[1])
    arms = [f"{WORKS[name].key}={value}" for value in WORKS[name].values]
    return Timing(
        seconds, {n: [row["value"] for row in rows if row["arm"] == arm] for n, arm in enumerate(arms)}
    )


def run_baseline(job: Job) -> tuple[float, list[dict]]:
    seconds, _ = timed([sys.executable, "-m", "benchmarks.baseline", json.dumps(vars(job))], Path(job.folder))
    return seconds, json.loads(Path(job.folder, TRIALS).read_text())


def time_empty_baseline(contender: str, options: argparse.Namespace, folder: Path) -> Timing:
    runs = min(options.empty_runs, options.stock_empty_runs) if contender == "stock" else options.empty_runs
    seconds, trials = run_baseline(
        Job(EMPTY, contender, "cpu", str(folder), cores(), cores(), runs, 0, False)
    )
    if runs == options.empty_runs:
        return Timing(seconds)
    ends = sorted(trial["ended"] for trial in trials)
    each = (ends[-1] - ends[0]) / (runs - 1)
    basis = f"{runs} runs in {seconds:.1f} s, then {each:.2f} s a run"
    return Timing(seconds + each * (options.empty_runs - runs), basis=basis)


def time_baseline(name: str, contender: str, options: argparse.Namespace, folder: Path) -> Timing:
    arms = len(WORKS[name].values)
    runs, steps = arms * options.seeds, options.steps
    slots = min(runs, (1 if contender == "stock" else options.gpu_slots) if GPU else cores())
    sampled = 0 < options.sample_steps < steps
    sizes = (max(slots, arms), options.sample_steps) if sampled else (runs, steps)
    seconds, trials = run_baseline(
        Job(name, contender, "cuda" if GPU else "cpu", str(folder), cores(), slots, *sizes, sampled)
    )
    if not sampled:
        return Timing(
            seconds, {n: [trial["loss"] for trial in trials if trial["arm"] == n] for n in range(arms)}
        )
    # The estimate favours the baseline: its further runs start at no cost, and its slots never idle.
    rate = slots / fmean(trial["step_seconds"] for trial in trials)
    seconds -= fmean(trial["waited"] for trial in trials)
    basis = f"{sizes[0]} runs of {sizes[1]} steps in {seconds:.1f} s, then {rate:.4g} steps/s"
    return Timing(seconds + (runs * steps - sizes[0] * sizes[1]) / rate, basis=basis)


def time_study(name: str, contender: str, options: argparse.Namespace) -> Timing:
    with tempfile.TemporaryDirectory(prefix="ablata-bench-") as place:
        if contender == "ablata":
            return time_ablata(name, options, Path(place))
        if name == EMPTY:
            return time_empty_baseline(contender, options, Path(place))
        return time_baseline(name, contender, options, Path(place))


def spread(values: list[float], digits: int) -> str:
    middle = f"{median(values):.{digits}f}"
    return middle if len(values) == 1 else f"{middle} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def print_summary(name: str, timings: dict[str, list[Timing]], options: argparse.Namespace) -> None:
    if name == EMPTY:
        print(f"\n{options.empty_runs} empty runs")
    else:
        print(f"\n{name}: {len(WORKS[name].values)} arms x {options.seeds} seeds x {options.steps} steps")
    for contender, repeats in timings.items():
        line = f"  {contender:9}{spread([timing.seconds for timing in repeats], 1)} s"
        line += ", estimated" if repeats[0].basis else ""
        if contender != "ablata" and "ablata" in timings:
            ratios = [
                its.seconds / ours.seconds for its, ours in zip(repeats, timings["ablata"], strict=True)
            ]
            line += f"; Ablata is {spread(ratios, 2)} times as fast"
        if losses := repeats[0].losses:
            line += "; validation loss by arm: " + ", ".join(spread(arm, 3) for arm in losses.values())
        print(line, flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--work", nargs="+", choices=[*WORKS, EMPTY], default=[*WORKS, EMPTY])
    add("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS if GPU else CONTENDERS[:-1])
    add("--steps", type=int, default=10_000 if GPU else 100)
    add("--seeds", type=int, default=4 if GPU else 1, help="for each of a study's two arms")
    add("--repeats", type=int, default=3, help="the median is shown, with the least and the most")
    sampling = "baselines fill their slots once for this many steps, and the rest is estimated; 0 runs it all"
    add("--sample-steps", type=int, default=400 if GPU else 0, help=sampling)
    add("--gpu-slots", type=int, default=8, help="trials that share the GPU in `best` and `compiled`")
    add("--empty-runs", type=int, default=1000)
    add("--stock-empty-runs", type=int, default=40, help="stock runs this many, and the rest is estimated")
    options = parser.parse_args()
    if (
        min(options.steps, options.seeds, options.repeats, options.gpu_slots, options.stock_empty_runs - 1)
        < 1
    ):
        parser.error("counts must be at least 1, and --stock-empty-runs at least 2")
    return options


def main() -> None:
    options = parse_options()
    print(describe_hardware(), flush=True)
    for name in options.work:
        timings = defaultdict(list)
        for _ in range(options.repeats):
            for contender in options.contenders:
                if (name, contender) != (EMPTY, "compiled"):
                    timing = time_study(name, contender, options)
                    print(f"{name}, {contender}: {timing.seconds:.1f} s  {timing.basis}", file=sys.stderr)
                    timings[contender].append(timing)
        print_summary(name, timings, options)


if __name__ == "__main__":
    main()
