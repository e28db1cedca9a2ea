"""Studies of the kinds that papers show, with made-up results."""

from itertools import product

import numpy as np

from studies.store.divergence import DIVERGED
from studies.store.manifest import Arm, SearchRecord, Trial
from studies.store.records import Record, write_record
from studies.store.store import planned_runs
from tests.stores import write_study

SEEDS = [0, 1, 2, 3, 4]
PARTS = {"aux": 0.03, "mixup": 0.012, "ema": 0.0005}
LABELS = {
    "all": "Full model",
    "without-aux": r"w/o $\mathcal{L}_{aux}$",
    "aux": r"$\mathcal{L}_{aux}$",
    "test_acc": "Top-1",
    "lr": r"learning rate $\eta$",
    "cifar": "CIFAR-10",
}
SHOWN = {"directions": {"test_acc": "max", "loss": "min"}, "formats": {"test_acc": ".1%"}, "labels": LABELS}


def write_ablation(path, name="ablation"):
    rng = np.random.default_rng(0)
    kept = {"all": list(PARTS)} | {f"without-{out}": [p for p in PARTS if p != out] for out in PARTS}
    arms = [Arm(name=arm, components=parts, seeds=SEEDS) for arm, parts in kept.items()]
    scores, curves = {arm: {} for arm in kept}, {}
    for arm, seed in product(kept, SEEDS):
        accuracy = 0.87 + sum(map(PARTS.get, kept[arm])) + rng.normal(0, 0.002)
        scores[arm][seed] = {"test_acc": accuracy, "loss": 3 * (1 - accuracy)}
        curves[arm, seed] = [
            (step, "test_acc", accuracy - 0.2 * np.exp(-step / 200) + rng.normal(0, 0.003))
            for step in range(0, 1001, 25)
        ]
    scores["without-mixup"][3] = "RuntimeError: CUDA out of memory\nTraceback (most recent call last): ..."
    design = {"design": "leave_one_out", "components": list(PARTS), "primary": ["test_acc"]}
    return write_study(path, name, scores, curves, arms=arms, **design, **SHOWN)


def write_grid(path, name, grid, value, **manifest):
    """`value` gives a cell's metrics, or an error, from the cell and a draw of noise."""
    rng = np.random.default_rng(1)
    cells = [dict(zip(grid, cell, strict=True)) for cell in product(*grid.values())]
    arms = [
        Arm(name=",".join(f"{k}={v}" for k, v in cell.items()), grid=cell, settings=cell, seeds=SEEDS[:3])
        for cell in cells
    ]
    scores = {arm.name: {seed: value(arm.grid, rng.normal()) for seed in arm.seeds} for arm in arms}
    return write_study(path, name, scores, arms=arms, grid=grid, **manifest)


def write_benchmark(path):
    gains, levels = {"ERM": 0, "Mixup": 0.01, "Ours": 0.03}, {"cifar": 0.9, "svhn": 0.95, "flowers": 0.7}

    def value(cell, noise):
        if (cell["method"], cell["dataset"]) == ("Mixup", "flowers") and noise > 0:
            return DIVERGED + "the metric loss is NaN"
        return {"test_acc": gains[cell["method"]] + levels[cell["dataset"]] + noise * 0.002}

    labels = LABELS | {f"method={name}": name for name in gains}
    grid = {"method": list(gains), "dataset": list(levels)}
    return write_grid(path, "benchmark", grid, value, across="dataset", **SHOWN | {"labels": labels})


def write_sweep(path, scale=1.0):
    rates = [1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2]
    optimisers = ["adamw", "adafactor", "rmsprop", "sgd_nesterov", "shampoo"]

    def value(cell, noise):
        distance = np.log10(cell["lr"]) + 3.6 - optimisers.index(cell["optimiser"]) / 3
        return {"loss": scale * (1 + distance**2 / 5 + noise * 0.02)}

    return write_grid(path, "sweep", {"optimiser": optimisers, "lr": rates}, value, **SHOWN)


def write_search(path):
    """Of 18 trials, early stopping leaves 2."""
    rng, trials, arms = np.random.default_rng(2), [], []
    rates = np.exp(rng.uniform(-9, 0, 18))
    losses = np.abs(np.log(rates) + 5) / 5 + 0.1
    for number, rank in enumerate(losses.argsort().argsort()):
        params = {"lr": float(rates[number]), "width": int(rng.integers(8, 99))}
        rungs = {step: losses[number] + 1 / step for step in ([2, 6] if rank < 6 else [2])}
        ending = {"state": "done", "values": [losses[number]]} if rank < 2 else {"state": "pruned"}
        trials.append(Trial(number=number, params=params, rungs=rungs, **ending))
        arms.append(Arm(name=f"trial-{number}", settings=params, seeds=[0], role="trial", trial=number))
    space = {"lr": {"low": 1e-4, "high": 1.0, "log": True}, "width": {"low": 8, "high": 99}}
    store = write_study(
        path,
        "search",
        {f"trial-{t.number}": {0: t.values and {"loss": t.values[0]}} for t in trials},
        arms=arms,
        directions={"loss": "min"},
        spec={"search": {"trials": 18, "objective": {"loss": "min"}, "space": space}},
        searches={"best": SearchRecord(key="k", recipe="r", trials=trials)},
    )
    manifest, plan = store.study("search")
    runs = [
        run._replace(pruned=t.state == "pruned") for run, t in zip(planned_runs(plan), trials, strict=True)
    ]
    for run in (run for run in runs if run.pruned):
        write_record(store.disk, Record(run_id=run.run_id, status="paused", seconds=0.5, device="cpu"))
    store.save_study(manifest, runs)
    return store
