"""Breaks a three-node cluster at seeded random moments, and checks that no result is lost, changed or redone.

    python -m benchmarks.faults [--faults 50] [--seed 0]

Needs SeaweedFS's `weed` on the PATH, and the right to mount a tmpfs for the faults that fill the disk.
"""

import argparse
import contextlib
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.loopback.bed import Bed, running_bed
from benchmarks.loopback.processes import kill, wait_for
from benchmarks.loopback.ray_cluster import HEAD
from studies.results import Results
from studies.store.index import Index
from studies.store.store import Store

SHARES = {"worker": 15, "node": 8, "driver": 8, "head": 3, "disk": 8, "s3": 8}
PACE_SECONDS = 0.3
ROWS = {
    "runs": "SELECT arm, stage, seed, run_id, status FROM runs ORDER BY ALL",
    "metrics": "SELECT * FROM metrics ORDER BY ALL",
    "curves": "SELECT * FROM curves ORDER BY ALL",
}
STORED_WITHIN_SECONDS = 1.0
"""S3 dates a file to the second."""


@dataclass
class Tally:
    faults: Counter[str] = field(default_factory=Counter)
    runs: int = 0
    submissions: int = 0
    resumed: int = 0
    """Starts from a checkpoint."""
    redone: int = 0
    """Starts of a run whose result was stored already."""
    differences: list[str] = field(default_factory=list)


class Ordeal:
    """One study in one store, submitted again whenever its job has ended."""

    def __init__(self, bed: Bed, store: str, seeds: int, chance: random.Random, tally: Tally) -> None:
        self._bed, self._store, self._seeds, self._chance, self._tally = bed, store, seeds, chance, tally
        bed.begin(PACE_SECONDS)
        self._submit()

    def _submit(self) -> None:
        self._tally.submissions += 1
        self._job = self._bed.submit(self._store, f"seeds={self._seeds}")

    def suffer(self, fault: str) -> bool:
        """False where the study was done first."""
        before = len(self._bed.starts())
        while len(self._bed.starts()) == before:
            if (status := self._job.exit_status()) == 0:
                return False
            if status is not None:
                self._submit()
            time.sleep(0.5)
        time.sleep(self._chance.uniform(0, 2.5))
        if not getattr(self, f"_break_{fault}")():
            return self.suffer(fault)
        self._tally.faults[fault] += 1
        return True

    def _break_worker(self) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            _, worker, *_ = psutil.Process(self._bed.starts()[-1]["pid"]).parents()
            worker.kill()
            return True
        return False

    def _break_node(self) -> bool:
        name = next((start["node"] for start in self._bed.starts()[::-1] if start["node"] != HEAD), None)
        if name is not None:
            self._bed.cluster.kill_node(name)
            self._bed.cluster.start_node(name)
            self._bed.cluster.await_node(name)
        return name is not None

    def _break_driver(self) -> bool:
        drivers = []
        for process in self._bed.cluster.processes(HEAD):
            with contextlib.suppress(psutil.Error):
                drivers += [process] * ("studies.cli.job" in process.cmdline())
        kill(drivers)
        wait_for(lambda: self._job.exit_status() is not None, "the job to end")
        return bool(drivers)

    def _break_head(self) -> bool:
        """The other nodes' runs go on for a moment without it. Then the cluster is started anew."""
        self._bed.cluster.kill_node(HEAD)
        time.sleep(self._chance.uniform(0, 3))
        self._bed.cluster.kill()
        self._bed.cluster.start()
        self._submit()
        return True

    def _break_disk(self) -> bool:
        filler, deadline = self._bed.disk / "filler", time.monotonic() + self._chance.uniform(2, 6)
        with filler.open("wb", buffering=0) as stream:
            # Again and again, since a run that fails frees its files.
            while time.monotonic() < deadline:
                try:
                    stream.write(bytes(2**20))
                except OSError:
                    time.sleep(0.01)
        filler.unlink()
        return True

    def _break_s3(self) -> bool:
        relay, target = self._bed.s3.relay, self._chance.choice(["/unfinished/", "/runs/", ".json"])
        relay.cut_next_write(target, self._chance.uniform(1, 12))
        wait_for(lambda: not relay.is_armed or self._job.exit_status() is not None, "a write")
        was_cut = not relay.is_armed
        relay.disarm()
        wait_for(lambda: not relay.is_down, "the outage to end")
        return was_cut

    def finish(self, undisturbed: str) -> None:
        """Let the job end, rerun the study once if it didn't succeed, and compare."""
        self._bed.set_pace(0)
        if self._await_end():
            self._submit()
            if self._await_end():
                self._tally.differences.append(f"the rerun failed:\n{self._job.output()}")
        found, expected = contents(self._store), contents(undisturbed)
        self._tally.differences += [name for name in expected if found[name] != expected[name]]
        files, starts = Store(self._store).disk, self._bed.starts()
        markers = files.list("results")
        stored = {
            run_id: markers[result.marker.removeprefix("results/")].modified
            for run_id, result in Index(files).results.items()
        }
        self._tally.runs += len(stored)
        self._tally.resumed += sum(start["step"] > 0 for start in starts)
        self._tally.redone += sum(s["time"] > stored[s["run"]] + STORED_WITHIN_SECONDS for s in starts)
        if left := files.list("unfinished"):
            self._tally.differences.append(f"{len(left)} files of checkpoints are left")

    def _await_end(self) -> int | None:
        wait_for(lambda: self._job.exit_status() is not None, "the job to end", 1200)
        return self._job.exit_status()


def contents(store: str) -> dict[str, object]:
    """Every row, and the checksum of every saved file."""
    records = Index(Store(store).disk).results
    files = {
        run_id: [record.files[f"files/{name}"] for name in record.saved_files]
        for run_id, record in records.items()
    }
    results = Results(store)
    return {"files": files} | {name: results.sql(query).to_pylist() for name, query in ROWS.items()}


def run_undisturbed(bed: Bed, store: str, seeds: int) -> None:
    bed.begin(pace=0)
    bed.ablata("submit", "study.yaml", f"--set=seeds={seeds}", *bed.places(store))


def endure(
    bed: Bed, store: str, undisturbed: str, seeds: int, faults: list[str], chance: random.Random, tally: Tally
) -> None:
    """Takes faults off the list for as long as the study lasts."""
    ordeal = Ordeal(bed, store, seeds, chance, tally)
    while faults and ordeal.suffer(faults[0]):
        print(f"{tally.faults.total():3} {faults.pop(0)}", file=sys.stderr, flush=True)
    ordeal.finish(undisturbed)


def _shuffled(count: int, kinds: Sequence[str], chance: random.Random) -> list[str]:
    deck = [kind for kind in kinds for _ in range(SHARES[kind])]
    return chance.sample(deck * -(-count // len(deck)), count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, tally, began = random.Random(options.seed), Tally(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, running_bed(Path(folder)) as bed:
        faults = _shuffled(options.faults, [k for k in SHARES if k != "disk" or bed.disk.is_mount()], chance)
        seeds, undisturbed = min(20, 2 + options.faults // 2), f"{folder}/undisturbed"
        run_undisturbed(bed, undisturbed, seeds)
        # A full disk does most harm to a store that lies on it.
        on_disk = [kind for n, kind in enumerate(faults) if kind == "disk" or (kind != "s3" and n % 2)]
        on_s3 = [kind for n, kind in enumerate(faults) if kind == "s3" or (kind != "disk" and not n % 2)]
        for share, store_at in ((on_s3, bed.s3.uri), (on_disk, lambda name: str(bed.disk / name))):
            while share:
                endure(bed, store_at(f"store-{tally.submissions}"), undisturbed, seeds, share, chance, tally)
    print(f"faults: {tally.faults.total()} {dict(tally.faults)}, in {time.monotonic() - began:.0f} s")
    print(f"runs: {tally.runs}; submissions: {tally.submissions}; starts from a checkpoint: {tally.resumed}")
    print(f"finished runs started again: {tally.redone}; differences: {tally.differences or 'none'}")
    sys.exit(bool(tally.redone or tally.differences))


if __name__ == "__main__":
    main()
