"""Times `table` in the middle of a large study on S3, and counts the requests of workers that save nothing.

    python -m benchmarks.s3_store [--runs 10000] [--delay 0.03]

For the table, threads store results as workers do, beside the driver's own compaction. Once so many are done,
each request takes the delay, and the writing goes on. The requests are counted in a real study. Needs
SeaweedFS's `weed` on the PATH.
"""

import argparse
import itertools
import json
import os
import random
import signal
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.large_store import measure
from benchmarks.loopback.bed import Workplace, serving_s3
from benchmarks.loopback.hosts import Host
from benchmarks.loopback.processes import wait_for
from benchmarks.loopback.s3 import S3Server
from studies.store.compacting import compacting
from studies.store.index import Index
from studies.store.records import Record, write_record
from studies.store.running import Heartbeat, heartbeat_path, write_heartbeats
from tests.stores import write_study

SEEDS = METRICS = 10
WRITERS = 8
POINTS = [(step, "loss", 1 / step) for step in range(1, 101)]
QUIET_SECONDS = 60
TRAIN = """
import random, time

def long(config, run):
    for step in range(10**6):
        run.log(step, loss=random.random())
        time.sleep(0.05)
"""


def time_table(s3: S3Server, runs: int, delay: float) -> None:
    arms = {f"arm-{arm}": dict.fromkeys(range(SEEDS)) for arm in range(3 * runs // 2 // SEEDS)}
    names = [f"metric-{number}" for number in range(METRICS)]
    store = write_study(s3.uri("large"), "large", arms, directions=dict.fromkeys(names, "min"))
    index, ended, began = Index(store.disk), threading.Event(), time.monotonic()
    results, run_ids = index.results, store.study("large")[1]["run_id"].to_pylist()

    def write(own: list[str]) -> None:
        for run_id in itertools.takewhile(lambda _: not ended.is_set(), own):
            if s3.relay.delay:
                beat = Heartbeat(run_id=run_id, fraction=None, seconds=1, device="cpu", node="test")
                write_heartbeats(store.disk, heartbeat_path(own[0], "driver"), [(beat, POINTS)])
            record = Record(run_id=run_id, status="done", metrics={name: random.random() for name in names})
            results[run_id] = write_record(store.disk, record, POINTS)

    with compacting(index), ThreadPoolExecutor(WRITERS) as pool:
        writers = [pool.submit(write, run_ids[number::WRITERS]) for number in range(WRITERS)]
        try:
            wait_for(lambda: len(results) >= runs or any(w.done() for w in writers), "the results", 3600)
            print(f"{len(results):,} results stored in {time.monotonic() - began:.0f} s", flush=True)
            s3.relay.delay = delay
            for _ in range(5):
                state = f"{len(results):,} done, {len(index.loose())} not compacted"
                seconds, cpu, _memory = measure(["table", "large"], store.uri)
                load = os.getloadavg()[0]
                print(f"table: {seconds:.1f} s, {cpu:.1f} s of CPU; {state}; load {load:.1f}", flush=True)
        finally:
            ended.set()
        for writer in writers:
            writer.result()


def count_requests(place: Workplace, s3: S3Server, delay: float) -> None:
    """Of a study with one run, on one worker. The driver's are its sign and its look at the progress."""
    (place.folder / "long.yaml").write_text(json.dumps({"workload": "s3.py:long", "seeds": 1}))
    s3.relay.delay, s3.relay.requests = delay, []
    driver = place.start("run", "long.yaml", "--store", s3.uri("long"))
    wait_for(lambda: any("PUT /results/long/running/" in r.line for r in s3.relay.requests), "a heartbeat")
    s3.relay.requests = []
    time.sleep(QUIET_SECONDS)
    seen = s3.relay.requests.copy()
    driver.send_signal(signal.SIGTERM)
    driver.communicate()
    beats = [request for request in seen if request.line.startswith("PUT /results/long/running/")]
    others = [r.line for r in seen if "running" not in r.line and "/present/drivers/" not in r.line]
    gap = min(second.time - first.time for first, second in itertools.pairwise(beats))
    print(f"in {QUIET_SECONDS} s: {len(beats)} heartbeats, at least {gap:.2f} s apart")
    print(f"the driver's requests: {len(seen) - len(beats) - len(others)}; any others: {others or 'none'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--delay", type=float, default=0.03, help="seconds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, serving_s3(Host(Path(name))) as s3:
        place = Workplace(Path(name))
        place.environment |= s3.keys
        (place.folder / "s3.py").write_text(TRAIN)
        time_table(s3, options.runs, options.delay)
        count_requests(place, s3, options.delay)


if __name__ == "__main__":
    main()
