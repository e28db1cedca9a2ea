"""A workload without PyTorch that checkpoints, and notes each of its starts outside the store."""

import json
import os
import random
import time
from pathlib import Path
from typing import Any

CHECKPOINT_EVERY = 3
WEIGHT_BYTES = 100_000


def pretrain(config: dict[str, Any], run: Any) -> dict[str, float]:
    return _walk(config, run, float(Path("start.txt").read_text()), config["drift"])


def finetune(config: dict[str, Any], run: Any) -> dict[str, float]:
    return _walk(config, run, json.loads((run.upstream / "state.json").read_text())["position"], 0)


def _walk(config: dict[str, Any], run: Any, position: float, drift: float) -> dict[str, float]:
    ledger, saved = Path(os.environ["LOOPBACK_LEDGER"]), run.dir / "state.json"
    state = json.loads(saved.read_text()) if saved.exists() else {"step": 0, "position": position}
    start = {"run": run.dir.name, "time": time.monotonic(), "pid": os.getpid(), "step": state["step"]}
    start |= {"node": os.environ.get("LOOPBACK_NODE") or os.environ.get("SLURMD_NODENAME")}
    with (ledger / "starts").open("a") as file:
        print(json.dumps(start | {"gpus": os.environ.get("CUDA_VISIBLE_DEVICES")}), file=file)
    for step in range(state["step"] + 1, config["steps"] + 1):
        # The pace is a file's size in milliseconds, since a setting or a file's content would be an input.
        time.sleep((ledger / "pace").stat().st_size / 1000)
        draw = random.Random(f"{run.seed} {step} {state['position']} {config.get('task')}")
        state = {"step": step, "position": state["position"] + drift + draw.gauss()}
        run.log(step, loss=abs(state["position"]))
        if step % CHECKPOINT_EVERY == 0 or run.wants_checkpoint or step == config["steps"]:
            saved.write_text(json.dumps(state))
            (run.dir / "weights.bin").write_bytes(draw.randbytes(WEIGHT_BYTES))
            run.checkpoint()
    return {"loss": abs(state["position"])}
