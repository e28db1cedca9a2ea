"""What a run costs the driver, and whether a worker grows from run to run.

python -m benchmarks.driver_cost [--runs 3000]
"""

import argparse
import os
import tempfile
import time
from typing import Any

import psutil

import studies

QUERY = """
WITH steady AS (FROM study QUALIFY percent_rank() OVER (ORDER BY clock) >= 0.1)
SELECT count(*), max(clock) - min(clock), max(driver) - min(driver),
    arg_min(memory, clock), arg_max(memory, clock)
FROM steady
"""


def probe(config: dict[str, Any], run: studies.Run) -> dict[str, float]:
    driver = psutil.Process(config["driver_id"]).cpu_times()
    return {
        "clock": time.time(),
        "driver": driver.user + driver.system,
        "memory": psutil.Process().memory_info().rss,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3000)
    study = {"workload": probe, "config": {"driver_id": os.getpid()}, "seeds": parser.parse_args().runs}
    with tempfile.TemporaryDirectory() as store:
        runs, seconds, driver, first, last = studies.run(study, store).sql(QUERY).to_pylist()[0].values()
    print(f"after the first tenth: {runs / seconds:.0f} runs a second on {os.cpu_count()} cores")
    print(f"the driver spends {1000 * driver / runs:.2f} ms of CPU on a run")
    print(f"a worker holds {first / 1e6:.0f} MB at first and {last / 1e6:.0f} MB at the end")


if __name__ == "__main__":
    main()
