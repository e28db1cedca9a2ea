"""What a run costs the driver, and whether a worker grows from run to run.

python -m benchmarks.driver_cost [--runs 6000]
"""

import argparse
import os
import tempfile
import time
from typing import Any

import psutil

import studies

COST = """
WITH steady AS (FROM study QUALIFY percent_rank() OVER (ORDER BY clock) >= 0.1)
SELECT count(*), max(clock) - min(clock), max(driver) - min(driver) FROM steady
"""
MEMORY = """
WITH counted AS (SELECT memory, row_number() OVER (PARTITION BY process ORDER BY clock) AS n FROM study)
SELECT n, avg(memory) / 1e6 AS megabytes FROM counted WHERE n = 10 OR n % 500 = 0 GROUP BY n ORDER BY n
"""


def probe(config: dict[str, Any], run: studies.Run) -> dict[str, float]:
    driver = psutil.Process(config["driver_id"]).cpu_times()
    _warm_parent, worker, *_ = psutil.Process().parents()
    return {
        "clock": time.time(),
        "driver": driver.user + driver.system,
        "process": worker.pid,
        "memory": worker.memory_info().rss,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=6000)
    study = {"workload": probe, "config": {"driver_id": os.getpid()}, "seeds": parser.parse_args().runs}
    with tempfile.TemporaryDirectory() as store:
        results = studies.run(study, store)
        runs, seconds, driver = results.sql(COST).to_pylist()[0].values()
        sizes = [f"{row['megabytes']:.0f} MB at run {row['n']}" for row in results.sql(MEMORY).to_pylist()]
    print(f"after the first tenth: {runs / seconds:.0f} runs a second on {os.cpu_count()} cores")
    print(f"the driver spends {1000 * driver / runs:.2f} ms of CPU on a run")
    print(f"a worker holds {', '.join(sizes)}")


if __name__ == "__main__":
    main()
