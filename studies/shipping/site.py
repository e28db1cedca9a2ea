"""Work on machines other than the driver's, where the study's files have other paths."""

import contextlib
import functools
import logging
import platform
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cluster.connection import Cluster, connection
from cluster.work import ClusterError, last_line
from core.errors import InputError
from studies.execution.job import Job, Outcome, Report
from studies.plan.digests import DataFile
from studies.plan.plan import Plan, Task
from studies.shipping.bundle import HOME, Bundle, ShippedStudy, place
from studies.store.files import Files

log = logging.getLogger(__name__)

CHECK_SECONDS = 120
INSTALL_SECONDS = 1800
PATIENCE_SECONDS = 60
"""How long a worker waits for a store that is down or full, so that a short outage fails no run."""
RETRY_SECONDS = 2


@dataclass(frozen=True)
class Site:
    """What a worker has to know of its driver's machine."""

    store: str
    sign: str
    """A file that the driver keeps in the store."""
    home: Path
    places: dict[Path, str] | None
    """Of the data files in the bundle. None where the driver itself runs from the bundle."""

    def check(self) -> None:
        """Raises unless this node can write to the very store that the driver uses."""
        try:
            files = Files(self.store)
            if not files.exists(self.sign):
                raise OSError("it doesn't hold what the driver wrote, so it isn't shared with this node")
            files.probe()
        except (OSError, InputError) as error:
            raise OSError(f"can't use the store {self.store}: {last_line(error)}") from None

    def execute(self, job: Job) -> Report:
        from studies.execution.worker import execute

        # A node may have joined since the nodes were checked, and would keep results on its own disk.
        if self.sign not in _reached and (fault := self._await_store()):
            detail = f"the node {platform.node()} {fault}"
            return Report([Outcome(task.run_id, "lost", detail=detail) for task in job.tasks])
        _reached.add(self.sign)
        tasks = tuple(map(self._task_here, job.tasks))
        report = execute(replace(job, folder=self._file_here(job.folder), tasks=tasks))
        if any(outcome.status == "lost" for outcome in report.outcomes):
            self._await_store()
        return report

    def _await_store(self) -> OSError | None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                self.check()
                return None
            except OSError as error:
                if time.monotonic() > deadline:
                    return error
            time.sleep(RETRY_SECONDS)

    def _task_here(self, task: Task) -> Task:
        program, sources = task.program, task.program.sources
        here: Callable[[Path], Path] = self._own_here if program.kind == "built-in" else self._file_here
        modules = {name: replace(module, path=here(module.path)) for name, module in sources.modules.items()}
        program = replace(
            program,
            sources=replace(sources, roots=tuple(map(here, sources.roots)), modules=modules),
            scripts={name: _moved(file, here(file.path)) for name, file in program.scripts.items()},
        )
        places = self.places or {}
        files = {
            name: _moved(file, HOME / places[file.path] if places else self._file_here(file.path))
            for name, file in task.files.items()
        }
        return replace(task, program=program, files=files)

    def _own_here(self, path: Path) -> Path:
        return HOME / path.relative_to(self.home)

    def _file_here(self, path: Path) -> Path:
        return self._own_here(path) if self.places is None else HOME / place(path)


_reached: set[str] = set()


@functools.cache
def _moved(file: DataFile, path: Path) -> DataFile:
    """A copy has another time of change, so it is hashed: once in each worker, and not for each run."""
    with contextlib.suppress(InputError):
        if (copy := DataFile.read(path, path.name)).digest == file.digest:
            return copy
    return replace(file, path=path)


@contextlib.contextmanager
def cluster_for(plan: Plan, address: str | None, sign: str) -> Iterator[tuple[Cluster, Site | None]]:
    """A connected cluster, all of whose nodes have the study's files and reach its store."""
    study = plan.study
    with contextlib.ExitStack() as stack:
        archive = places = None
        if address is not None and not isinstance(study, ShippedStudy):
            archive = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ablata-"))) / "study.zip"
            bundle = Bundle(plan)
            bundle.write_archive(archive)
            places = {study.locate(path): name for path, name in bundle.places.items()}
        cluster = stack.enter_context(connection(address, study.spec.packages, archive, log.warning))
        site = Site(plan.store.uri, sign, HOME, places) if address is not None else None
        if site is not None:
            _check_nodes(site, INSTALL_SECONDS if study.spec.packages else CHECK_SECONDS)
        yield cluster, site


def _check_nodes(site: Site, seconds: float) -> None:
    from cluster.nodes import check_nodes

    if faults := check_nodes(site.check, seconds):
        first, *others = sorted(faults)
        also = f" (other nodes that fail: {', '.join(others)})" if others else ""
        raise ClusterError(f"on the node {first}: {faults[first]}{also}")
