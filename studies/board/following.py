"""Keeps the log folder in step with the store, in a process of its own: the Study tab never waits for it.

python -m studies.board.following STORE FOLDER MOST [STUDY]. It ends when its standard input closes.
"""

import logging
import os
import sys
import threading
import time
from pathlib import Path

from studies.board.mirror import Mirror
from studies.board.watching import UNREADABLE, fingerprint
from studies.store.store import Store

log = logging.getLogger(__name__)

REFRESH_SECONDS = 5.0
"""Longer than TensorBoard's own interval, so that it notices a deleted run before that comes back."""


def follow(uri: str, folder: str, most: str, study: str | None = None) -> None:
    mirror, mirrored = Mirror(Store(uri), study, Path(folder), int(most)), None
    while True:
        start = time.process_time()
        try:
            if (version := fingerprint(mirror.store)) != mirrored:
                mirrored = version if mirror.refresh() else None
        except UNREADABLE as error:
            log.warning("the store can't be read just now: %s", error)
        # A study may need the same cores.
        time.sleep(max(REFRESH_SECONDS, 4 * min(time.process_time() - start, 15)))


def _end_with_input() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    os.nice(10)
    threading.Thread(target=_end_with_input, daemon=True).start()
    follow(*sys.argv[1:])
