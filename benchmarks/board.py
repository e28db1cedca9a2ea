"""How soon the Study tab draws a large study, and shows a failure. It needs Chromium.

python -m benchmarks.board [--runs 10000] [--keep DIR] [--s3] [--only draw|failure]
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.fs

from benchmarks.large_store import build
from benchmarks.loopback.bed import serving_s3
from benchmarks.loopback.hosts import Host
from studies.store.store import Store
from tests.boards import Board, eventually, open_tab, text_of
from tests.browser import chromium

FAILING = """
import time

def train(config, run):
    for step in range(8):
        run.log(step, loss=1 / (1 + step))
        time.sleep(0.5)
    if run.seed == 1:
        raise ValueError(f"raised at {time.time()} exactly")
    time.sleep(10 * (run.seed == 2))
"""
PARTS = {"progress and grid": "#progress", "table and verdicts": "#results", "curves": "#curves"}


def draw(store: Store) -> None:
    """Seconds from asking for TensorBoard's page: at once, and when its log folder is full."""
    with chromium() as browser, Board(store) as board:
        for visit, pause in (("at once", 0), ("30 s later", 30)):
            browser.get("about:blank")
            time.sleep(pause)
            start = time.perf_counter()
            open_tab(browser, board.url)
            print(f"| {visit} | TensorBoard's own page | {time.perf_counter() - start:.1f} |", flush=True)
            for name, selector in PARTS.items():
                eventually(lambda selector=selector: text_of(browser, selector))
                print(f"| {visit} | {name} | {time.perf_counter() - start:.1f} |", flush=True)


def failure(store: Store, folder: Path) -> None:
    (folder / "train.py").write_text(FAILING)
    (folder / "study.yaml").write_text("{name: failing, workload: 'train.py:train', seeds: 3}")
    command = [str(Path(sys.executable).with_name("ablata")), "run", "study.yaml", "--store", store.uri]
    with chromium() as browser, Board(store) as board:
        open_tab(browser, board.url)
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            shown = eventually(lambda: "Traceback" in (text := text_of(browser, "#failures")) and text, 300)
            raised = float(shown.partition("raised at ")[2].split()[0])
            print(f"| started first | a failure's traceback | {time.time() - raised:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10000)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the store for the next time")
    parser.add_argument("--s3", action="store_true", help="on SeaweedFS, on this machine")
    parser.add_argument("--only", choices=["draw", "failure"])
    options = parser.parse_args()
    print("| visit | part | seconds |\n|---|---|--:|")
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        scratch = Path(name)
        server = stack.enter_context(serving_s3(Host(scratch))) if options.s3 else None
        if options.only != "failure":
            large = (options.keep or scratch) / str(options.runs)
            if not large.exists():
                build(large, options.runs)
            store = Store(server.uri("large") if server else large)
            # The board reads no run's own folder once its results are compacted.
            for part in ("studies", "results", "compacted") if server else ():
                pyarrow.fs.copy_files(
                    large / part, store.disk.full(part), destination_filesystem=store.disk.fs
                )
            draw(store)
        if options.only != "draw":
            failure(Store(server.uri("new") if server else scratch / "new"), scratch)


if __name__ == "__main__":
    main()
