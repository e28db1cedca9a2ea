"""Breaks a three-node cluster at seeded random moments, and checks that no result is lost, changed or redone.

    python -m benchmarks.faults [--faults 70] [--seed 0] [--loopback]

The laptop, the S3 server, the head and two workers are separate hosts, which needs root, iproute2, nftables
and gcc. With --loopback all share this machine, and half the studies have a folder as their store.
Either needs SeaweedFS's `weed` on the PATH.
"""

import argparse
import contextlib
import math
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.loopback.bed import S3, WRONG_SECONDS, Bed, running_bed, separate_bed
from benchmarks.loopback.processes import kill, wait_for
from benchmarks.loopback.ray_cluster import HEAD, NAMES
from studies.results import Results
from studies.store.index import Index
from studies.store.records import read_marker
from studies.store.store import Store

SHARES = {"worker": 15, "node": 8, "driver": 8, "head": 3, "disk": 8, "s3": 8}
ACROSS_HOSTS = {"cut": 12, "clock": 4, "drain": 4}
CUTS = {
    "a worker from the head": lambda node: (node, [HEAD]),
    "a worker from the store": lambda node: (node, [S3]),
    "a worker from both": lambda node: (node, [HEAD, S3]),
    "the head from the store": lambda node: (HEAD, [S3]),
}
DRAIN_SECONDS = 60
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
    """Starts of a run whose result was stored already, and second results of one run."""
    notes: Counter[str] = field(default_factory=Counter)
    differences: list[str] = field(default_factory=list)
    until: float = math.inf
    """When the faults end, by the monotonic clock."""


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
                self._tally.notes[f"jobs that ended with status {status}"] += 1
                self._submit()
            self._revive()
            time.sleep(0.5)
        time.sleep(self._chance.uniform(0, 2.5))
        if not getattr(self, f"_break_{fault}")():
            return self.suffer(fault)
        self._tally.faults[fault] += 1
        return True

    def _revive(self) -> None:
        """As a cluster's manager would."""
        for name in NAMES[1:]:
            if not self._bed.cluster.is_up(name):
                self._tally.notes["nodes that the head gave up"] += 1
                self._bed.cluster.restart_node(name)

    def _busy_node(self) -> str:
        return next((start["node"] for start in self._bed.starts()[::-1] if start["node"] != HEAD), NAMES[1])

    def _break_worker(self) -> bool:
        start = self._bed.starts()[-1]
        with contextlib.suppress(psutil.NoSuchProcess, ValueError):
            _, worker, *_ = self._bed.cluster.host(start["node"]).process(start["pid"]).parents()
            worker.kill()
            return True
        return False

    def _break_node(self) -> bool:
        self._bed.cluster.restart_node(self._busy_node())
        return True

    def _break_cut(self) -> bool:
        """Some end before the head gives the node up, and some after. The runs outlast many."""
        kind = list(CUTS)[self._tally.faults["cut"] % len(CUTS)]
        name, others = CUTS[kind](self._busy_node())
        self._bed.set_pace(self._chance.choice([PACE_SECONDS, 3]))
        with self._bed.hosts[name].cut_off([self._bed.hosts[other] for other in others]):
            time.sleep(self._chance.uniform(3, 35))
        self._bed.set_pace(PACE_SECONDS)
        self._tally.notes[f"cuts of {kind}"] += 1
        return True

    def _break_clock(self) -> bool:
        """A machine comes back from a restart with its clock 10 minutes off, the other way than before."""
        cluster, name = self._bed.cluster, NAMES[self._tally.faults["clock"] % len(NAMES)]
        host = self._bed.hosts[name]
        host.set_clock(WRONG_SECONDS if host.clock < 0 else -WRONG_SECONDS)
        if name == HEAD:
            return self._break_head()
        cluster.restart_node(name)
        return True

    def _break_drain(self) -> bool:
        cluster, name = self._bed.cluster, self._busy_node()
        if not cluster.drain(name, DRAIN_SECONDS):
            return False
        try:
            wait_for(lambda: not cluster.is_up(name), f"{name} to be left by its worker", DRAIN_SECONDS)
        except TimeoutError as error:
            self._tally.differences.append(str(error))
        cluster.restart_node(name)
        return True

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
        near = self._bed.s3.near
        found, expected = contents(near(self._store)), contents(near(undisturbed))
        self._tally.differences += [name for name in expected if found[name] != expected[name]]
        files, starts = Store(near(self._store)).disk, self._bed.starts()
        markers = files.list("results")
        epoch = time.time() - time.monotonic()  # The ledger goes by the one clock that all hosts share.
        stored = {
            run_id: markers[result.marker.removeprefix("results/")].modified - epoch
            for run_id, result in Index(files).results.items()
        }
        self._tally.runs += len(stored)
        self._tally.resumed += sum(start["step"] > 0 for start in starts)
        self._tally.redone += sum(s["time"] > stored[s["run"]] + STORED_WITHIN_SECONDS for s in starts)
        done = sum(read_marker(files, f"results/{name}").status == "done" for name in markers)
        self._tally.redone += done - len(stored)
        if left := files.list("unfinished"):
            self._tally.differences.append(f"{len(left)} files of checkpoints are left")

    def _await_end(self) -> int | None:
        wait_for(lambda: self._revive() or self._job.exit_status() is not None, "the job to end", 1200)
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
    while faults and time.monotonic() < tally.until and ordeal.suffer(faults[0]):
        print(f"{tally.faults.total():3} {faults.pop(0)}", file=sys.stderr, flush=True)
    ordeal.finish(undisturbed)


def _shuffled(count: int, shares: dict[str, int], chance: random.Random) -> list[str]:
    deck = list(Counter(shares).elements())
    return chance.sample(deck * -(-count // len(deck)), count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faults", type=int, default=70)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=[*SHARES, *ACROSS_HOSTS], help="kinds of fault")
    parser.add_argument("--minutes", type=float, default=math.inf, help="after so many, no more faults")
    parser.add_argument("--loopback", action="store_true")
    options = parser.parse_args()
    chance, tally, began = random.Random(options.seed), Tally(), time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the hosts are taken down.
    tally.until = began + 60 * options.minutes
    with (
        tempfile.TemporaryDirectory() as folder,
        running_bed(Path(folder)) if options.loopback else separate_bed() as bed,
    ):
        shares = SHARES | (ACROSS_HOSTS if bed.hosts else {}) | ({} if bed.disk.is_mount() else {"disk": 0})
        faults = _shuffled(options.faults, {kind: shares[kind] for kind in options.only or shares}, chance)
        seeds, undisturbed = min(6, 2 + options.faults // 2), bed.s3.uri("undisturbed")
        run_undisturbed(bed, undisturbed, seeds)
        # A full disk does most harm to a store that lies on it.
        on_disk = [kind for n, kind in enumerate(faults) if kind == "disk" or (kind != "s3" and n % 2)]
        on_s3 = [kind for n, kind in enumerate(faults) if kind == "s3" or (kind != "disk" and not n % 2)]
        on_s3, on_disk = (faults, []) if bed.hosts else (on_s3, on_disk)
        for share, store_at in ((on_s3, bed.s3.uri), (on_disk, lambda name: str(bed.disk / name))):
            while share and time.monotonic() < tally.until:
                endure(bed, store_at(f"store-{tally.submissions}"), undisturbed, seeds, share, chance, tally)
    print(f"faults: {tally.faults.total()} {dict(tally.faults)}, in {time.monotonic() - began:.0f} s")
    print(f"runs: {tally.runs}; submissions: {tally.submissions}; starts from a checkpoint: {tally.resumed}")
    print("; ".join(f"{note}: {count}" for note, count in sorted(tally.notes.items())))
    print(f"finished runs computed again: {tally.redone}; differences: {tally.differences or 'none'}")
    sys.exit(bool(tally.redone or tally.differences))


if __name__ == "__main__":
    main()
