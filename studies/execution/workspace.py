"""The scratch folder of one process: its runs' files, its output, and the record of what it has read."""

import functools
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from studies.logs.output import last_lines
from studies.reads.contents import Contents, Reads
from studies.reads.digests import Hasher
from studies.reads.libraries import versions_of
from studies.reads.project import Project
from studies.sandbox.folder import Folder
from studies.sandbox.observer import Observer
from studies.store.reads import encode_reads, write_reads
from studies.store.store import Store

_hasher = functools.cache(Hasher)


@functools.lru_cache(1)
def _stored(store: Store) -> deque[tuple[Reads, str]]:
    """The last reads that this worker wrote there, with their ids. Comparing is quicker than hashing."""
    return deque(maxlen=4)


class Workspace:
    folder: Folder
    """Set once the process has shown which kind it can have."""

    def __init__(self, store: Store, project: Project, scratch_in: Path) -> None:
        self.store, self.project = store, project
        self._scratch = tempfile.TemporaryDirectory(prefix="run-", dir=scratch_in, ignore_cleanup_errors=True)
        scratch = Path(self._scratch.name)
        self.output, self.notes = scratch / "output.log", scratch / "notes"
        self.calls = scratch / "calls"
        """What the run has logged to W&B and MLflow."""
        for file in (self.output, self.notes, self.calls):
            file.touch()
        self.observer = Observer(Contents(project, _hasher()), str(scratch / "root"))
        self.has_ended = False
        """The process has, so nothing more is read."""
        self._reads: Reads | None = None

    def show(self, folder: Path) -> str:
        """Gives the place where runs find a finished run's files, and can't change them."""
        places = self.observer.upstream
        known = (place for place, shown in places.items() if shown == str(folder))
        place = next(known, f"{self.observer.own}/upstream-{len(places)}")
        places[place] = str(folder)
        return place

    def restore(self, saved: Path, written: Mapping[str, str]) -> list[Path]:
        """Move a checkpoint's files from the working folder back there. Gives where all its files now are."""
        moved = []
        for name, relative in written.items():
            place = os.path.normpath(f"{self.folder.path}/{relative}")
            if self.observer.is_inside(place):
                self.folder.restore(place)
                self.observer.change(place)
                moved.append(Path(shutil.move(saved / name, place)))
                for emptied in Path(name).parents[:-1]:
                    with suppress(OSError):
                        (saved / emptied).rmdir()
        return [*moved, *saved.rglob("*")]

    def reads(self) -> Reads:
        reads = self._reads if self._reads is not None else self.folder.reads(self.notes)
        if self.has_ended:
            self._reads = reads
        return reads

    def store_reads(self) -> str:
        """Gives their id."""
        reads, stored = self.reads(), _stored(self.store)
        if (reads_id := next((known_id for known, known_id in stored if known == reads), None)) is None:
            reads_id, text = encode_reads(reads)
            write_reads(self.store.disk, reads_id, text)
            stored.append((reads, reads_id))
        return reads_id

    def last_output(self) -> str:
        return last_lines(self.output)

    def versions(self) -> dict[str, str]:
        return versions_of(self.observer.libraries)

    def read_and_overwritten(self, written: Iterable[str]) -> list[str]:
        """Such as a checkpoint of a run by hand, which every run would go on from."""
        names = list(written)
        return [name for name in names if f"file:{name}" in self.reads()] if names and self.has_ended else []

    def fault(self, error: str | None) -> str | None:
        """A run's own error, behind the cause that lies in its folder, if one does."""
        causes = [
            f"{file} wasn't shipped to the cluster; add it to `inputs`" for file in sorted(self._missed())
        ] + [
            f"it wrote to {file}, which it can't have its own copy of; list its folder under `shared`, or"
            " write to the run's own folder"
            for file in self.folder.refused
        ]
        return "\n".join(filter(None, [*causes[:1], error])) or None

    def _missed(self) -> Iterator[str]:
        reads, left_behind = self.reads(), self.project.left_behind
        for kind, _, name in (key.partition(":") for key in reads if left_behind):
            path = Path(os.path.normpath(os.path.join(self.project.folder, name)))  # noqa: PTH118
            if kind == "list":
                yield from (left for left in left_behind if Path(left).parent == path)
            if kind in ("list", "exists"):
                yield from (str(path) for part in (path, *path.parents) if str(part) in left_behind)

    def close(self) -> None:
        self._scratch.cleanup()
