"""How many workers stay busy when one root run fans out into many short ones.

python -m benchmarks.fan_out [--runs 40] [--seconds 0.5]
"""

import argparse
import os
import tempfile
import time
from typing import Any

import studies


def root(config: dict[str, Any], run: studies.Run) -> None:
    time.sleep(config["seconds"])


def leaf(config: dict[str, Any], run: studies.Run) -> dict[str, float]:
    began = time.time()
    time.sleep(config["seconds"])
    return {"began": began, "ended": time.time()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--seconds", type=float, default=0.5)
    options = parser.parse_args()
    study = {
        "stages": [
            {"name": "root", "workload": root, "uses": ["seconds"]},
            {"name": "leaf", "workload": leaf},
        ],
        "config": {"seconds": options.seconds},
        "grid": {"leaf": range(options.runs)},
        "seeds": 1,
    }
    with tempfile.TemporaryDirectory() as store:
        query = "SELECT sum(ended - began) / (max(ended) - min(began)) FROM study"
        busy = studies.run(study, store).sql(query)[0][0].as_py()
    print(f"{busy:.2f} of {os.cpu_count()} slots busy, from the first leaf's start to the last one's end")


if __name__ == "__main__":
    main()
