"""Work spread over processes, with results in a fixed order."""

import gc
import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

RARE_COLLECTION = (100_000, 50, 100)
"""The algebra's caches hold millions of tuples and hardly a cycle, so looking for cycles is mostly waste."""


def ordered_map(
    function: Callable[[Task], Result], tasks: Iterable[Task], workers: int, isolated: bool = False
) -> Generator[Result, None, None]:
    """Like `map`, and as lazy: tasks may be endless. One worker is this process, unless `isolated`."""
    if workers == 1 and not isolated:
        thresholds = gc.get_threshold()
        gc.set_threshold(*RARE_COLLECTION)
        try:
            yield from map(function, tasks)
        finally:
            gc.set_threshold(*thresholds)
        return
    # The caller may have threads, so forking it isn't safe.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), initializer=_start_worker)
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(function, task))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    gc.set_threshold(*RARE_COLLECTION)

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
