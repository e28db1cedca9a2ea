"""Does one job in a worker process."""

import contextlib
import functools
import json
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cluster.work import ends_the_worker
from core.errors import InputError
from studies.execution import isolation
from studies.execution.attempt import Attempt
from studies.execution.commands import run_command
from studies.execution.functions import call_function
from studies.execution.importing import UserImports, built_in_sources, function_of
from studies.execution.job import Job, Outcome, Report, stop_request
from studies.store.files import DamagedFileError
from studies.store.records import read_metrics
from studies.store.store import Store

BEAT_SECONDS = 1.0
MOST_BEAT_SECONDS = 15.0
MOST_TIME_BEATING = 0.01

_store = functools.cache(Store)
_user_imports = functools.cache(UserImports)


def is_worker() -> bool:
    return _store.cache_info().currsize > 0


def warm_up(import_torch: bool) -> None:
    if import_torch:
        with contextlib.suppress(ImportError):
            import torch  # noqa: F401


def execute(job: Job) -> Report:
    outcomes: list[Outcome] = []
    try:
        with tempfile.TemporaryDirectory(prefix="ablata-run-") as scratch:
            report = _execute(job, _store(job.store), Path(scratch), outcomes)
    except (OSError, InputError) as error:
        # The workload's own errors never get here: this is the store, or the node's disk.
        ended = {outcome.run_id for outcome in outcomes}
        lost = [Outcome(t.run_id, "lost", detail=str(error)) for t in job.tasks if t.run_id not in ended]
        return Report(outcomes + lost)
    return report


def _execute(job: Job, store: Store, scratch: Path, outcomes: list[Outcome]) -> Report:
    built_in = job.tasks[0].program.kind == "built-in"
    runs = []
    for task in job.tasks:
        run = Attempt(job, task, store, scratch, "cuda" if job.size.gpus else "cpu")
        if not built_in:
            run.output = scratch / "output.log"
            run.output.touch()
        if outcome := _prepare(run, store):
            outcomes.append(outcome)
        else:
            runs.append(run)
    if not runs:
        return Report(outcomes)
    with _beating(job, store, runs):
        report = (_run_built_in if built_in else _run_users)(job, runs, outcomes)
    return report._replace(warnings=tuple(warning for run in runs for warning in run.warnings))


def _prepare(run: Attempt, store: Store) -> Outcome | None:
    """Gives an outcome where there is nothing to compute, or nothing to compute it from."""
    task = run.task
    with contextlib.suppress(DamagedFileError):
        record = store.finished(task.run_id)  # By another driver, or by a worker that died just after.
        return Outcome(task.run_id, "done", record, read_metrics(store.disk, record))
    for name, run_id in task.needs.items():
        try:
            run.upstream = run.inputs[name] = store.fetch(run_id)
        except DamagedFileError as error:
            return Outcome(task.run_id, "damaged input", detail=f"{run_id} {error}")
    try:
        for name, file in task.files.items():
            file.check_unchanged()
            run.inputs[name] = file.path
    except (InputError, OSError) as error:
        return run.end(error)
    run.resume()
    return None


def _run_users(job: Job, runs: Sequence[Attempt], outcomes: list[Outcome]) -> Report:
    (run,) = runs
    threads = set(threading.enumerate())
    result: Any
    with isolation.output_to(run.output or run.dir):
        try:
            if run.task.program.kind == "command":
                result = run_command(job, run)
            else:
                result = call_function(job, run, _user_imports())
        except BaseException as error:
            if ends_the_worker(error):
                raise  # No fault of the run's, so it is lost and tried again.
            result = error
    run.hardware = isolation.gpu_in_use() or run.device
    outcomes.append(run.end(result))
    del result  # A traceback holds on to the run's tensors.
    return Report(outcomes, isolation.left_clean(threads))


def _run_built_in(job: Job, runs: Sequence[Attempt], outcomes: list[Outcome]) -> Report:
    with contextlib.ExitStack() as stack:
        for program in {run.task.program for run in runs}:
            stack.enter_context(built_in_sources(program.sources))
        if runs[0].task.kind == "train":
            return _train_pack(job, runs, outcomes)
        (run,) = runs
        try:
            isolation.seed_libraries(run.seed)
            result = _call(run)
        except Exception as error:
            result = error
        outcomes.append(run.end(result))
        return Report(outcomes)


def _call(run: Attempt) -> Any:
    return function_of(run.task.program)(json.loads(run.task.config), run)


def _train_pack(job: Job, runs: Sequence[Attempt], outcomes: list[Outcome]) -> Report:
    import torch

    from core.training.pack import side_by_side

    torch.set_num_threads(job.threads)
    # A node may declare GPUs that it doesn't have, to try out a cluster's set-up.
    on_gpu = bool(job.size.gpus) and torch.cuda.is_available()
    for run in runs:
        run.device, run.hardware = ("cuda", torch.cuda.get_device_name()) if on_gpu else ("cpu", "cpu")
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    starts = [functools.partial(_call, run) for run in runs]
    reusable = True
    for index, result in side_by_side(starts, [run.seed for run in runs], runs[0].device):
        if isinstance(result, torch.OutOfMemoryError) and len(runs) > 1:
            runs[index].abandon()
            outcomes.append(Outcome(runs[index].task.run_id, "out of memory"))
        else:
            outcomes.append(runs[index].end(result))
        # After an error in a kernel or in a capture, the process's CUDA state can't be trusted.
        reusable &= not (on_gpu and isinstance(result, RuntimeError))
    if not on_gpu:
        return Report(outcomes)
    memory = torch.cuda.get_device_properties().total_memory * min(job.size.gpus, 1)
    return Report(outcomes, reusable, torch.cuda.max_memory_reserved() / memory / len(runs))


@contextlib.contextmanager
def _beating(job: Job, store: Store, runs: Sequence[Attempt]) -> Iterator[None]:
    """Meanwhile, a thread flushes the runs' curves and listens for the driver's request to stop."""
    ended = threading.Event()

    def beat() -> None:
        due = 0.0
        while not ended.wait(BEAT_SECONDS):
            with contextlib.suppress(OSError):
                if store.disk.exists(stop_request(job.driver)):
                    for run in runs:
                        run.stop_requested = True
                if time.monotonic() >= due:
                    spent = time.thread_time()
                    for run in runs:
                        run.beat()
                    spent = time.thread_time() - spent
                    due = time.monotonic() + min(spent / MOST_TIME_BEATING, MOST_BEAT_SECONDS)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
