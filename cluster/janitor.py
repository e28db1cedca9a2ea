"""Ends what a local cluster leaves behind, however its driver ended. Runs as a script.

Ray's agents outlive a killed driver, and so would a command that a worker had started. All of them inherit
one environment variable, whose value belongs to this cluster alone.
"""

import contextlib
import shutil
import sys

MARK = "ABLATA_LOCAL_CLUSTER"
SCRATCH = "ABLATA_LOCAL_SCRATCH"
"""Names the folder that is removed afterwards."""


def sweep(mark: str) -> int:
    import psutil

    ended = 0
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(MARK) == mark:
                process.kill()
                ended += 1
    return ended


def main(mark: str, *folders: str) -> None:
    sys.stdin.read()  # The driver holds the other end.
    # A process may have started another while it was being ended.
    for _ in range(10):
        if not sweep(mark):
            break
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
