"""A working folder for machines whose kernel can't hand over system calls: macOS, gVisor, Linux before 5.14.

Small files are copied in advance, and the rest is linked. The time of last access shows what was read, and
where the file system keeps none, all of it counts. Python's audit hooks add what lies outside.
"""

import os
import shutil
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from studies.process.hooks.sitecustomize import AUDIT
from studies.reads.contents import NEVER_LISTED, Reads
from studies.reads.project import is_package
from studies.sandbox.folder import Folder, is_environment
from studies.sandbox.observer import Observer
from studies.store.location import STORE_PARTS

MAX_COPIES = 2000
MAX_COPY_BYTES = 8 * 2**20
MAX_TOTAL_BYTES = 128 * 2**20


class Copies(Folder):
    def __init__(self, observer: Observer) -> None:
        super().__init__(observer)
        shared = [os.path.realpath(self.project.original(folder)) for folder in self.project.shared]
        self.variables = {AUDIT: "\n".join([self.root, *shared])}
        self._originals: dict[str, os.stat_result] = {}
        self._links: list[str] = []
        self._folders: list[str] = []
        for place, original in observer.upstream.items():
            shutil.copytree(original, place, dirs_exist_ok=True)
        self._copy_study_folder()
        for folder in Path(self.path).parents[: self.project.folder.count("/")]:
            for entry in self._entries(str(folder))[:MAX_COPIES]:
                self._link(f"{folder}/{entry.name}")
        for place in (
            self.root + path for name, path in self.project.anchors.items() if not is_package(name)
        ):
            if not os.path.lexists(place):
                Path(place).parent.mkdir(parents=True, exist_ok=True)
                self._link(place)
        for place in (*self._originals, *self._links, *self._folders):
            _mark_unread(place)
        self._began = time.time_ns()
        self._files_tell, self._links_tell = _keeps_access_times(f"{self.root}.probe")

    def _entries(self, place: str) -> list[os.DirEntry[str]]:
        try:
            return list(os.scandir(self.observer.on_disk(f"{place}/")))
        except OSError:
            return []

    def _copy_study_folder(self) -> None:
        waiting, size = deque([self.path]), 0
        while waiting:
            folder = waiting.popleft()
            entries = self._entries(folder)
            if not Path(folder).exists() and len(self._originals) + len(entries) > MAX_COPIES:
                self._link(folder)
                continue
            Path(folder).mkdir(exist_ok=True)
            self._folders.append(folder)
            for entry in entries:
                place = f"{folder}/{entry.name}"
                is_ours = folder == self.root + self.project.store and entry.name in STORE_PARTS
                if Path(place).is_symlink() or entry.name == "__pycache__" or is_ours:
                    continue
                if entry.is_dir(follow_symlinks=False) and not self._is_no_input(entry.path):
                    waiting.append(place)
                elif entry.is_file() and entry.stat().st_size <= MAX_COPY_BYTES and size < MAX_TOTAL_BYTES:
                    self._originals[place] = Path(self.observer.on_disk(place)).stat()
                    self._copy(place)
                    size += entry.stat().st_size
                else:
                    self._link(place)

    def _is_no_input(self, path: str) -> bool:
        return Path(path).name in NEVER_LISTED or is_environment(path)

    def _link(self, place: str) -> None:
        if not os.path.lexists(place):
            Path(place).symlink_to(original := self.observer.on_disk(place))
            if not self._is_no_input(original):
                self._links.append(place)

    def reads(self, notes: Path) -> Reads:
        observer = self.observer
        followed = [link for link in self._links if self._was_followed(link)]
        for place, info in self._originals.items():
            if not self._files_tell or _was_read(place):
                observer.read(place, info)
        for link in followed:
            for place, info in self._linked_files(link):
                observer.read(place, info)
                if info.st_ctime_ns > self._began:
                    self.refused.append(observer.on_disk(place))
        shared = tuple(f"{self.root}{folder}/" for folder in self.project.shared)
        for kind, place in observer.take_notes(notes):
            self._take_note(kind, observer.on_disk(place) if f"{place}/".startswith(shared) else place)
        for place in self.written():
            observer.change(place)
        return observer.reads()

    def written(self) -> Iterator[str]:
        """Looking for them lists each folder, so first it is noted which ones the run has listed."""
        for folder in self._folders:
            # Importing lists a folder too, so where there is code, only the hooks can tell.
            if _was_read(folder) and not any(entry.name.endswith(".py") for entry in self._entries(folder)):
                self.observer.look_up("list", folder)
        places = list(super().written())
        for folder in filter(os.path.isdir, self._folders):
            _mark_unread(folder)
        return iter(places)

    def _take_note(self, kind: str, place: str) -> None:
        observer = self.observer
        if kind == "refused":
            self.refused.append(observer.on_disk(place))
        elif kind == "write":
            observer.change(place)
        elif kind == "list":
            observer.look_up("list", place)
        elif kind == "read" and not (observer.is_inside(place) and observer.has_changed(place)):
            observer.read(place)
        elif kind == "probe" and not observer.has_changed(place):
            observer.look_up("exists", place)

    def _was_followed(self, link: str) -> bool:
        return _was_read(link) if self._links_tell else link.startswith(f"{self.path}/")

    def _linked_files(self, link: str) -> Iterator[tuple[str, os.stat_result]]:
        top = self.observer.on_disk(link)
        if Path(top).is_file():
            yield link, Path(top).stat()
        if top == self.project.store or self.observer.is_software(top):
            return
        for folder, _, names in os.walk(top):
            self.observer.look_up("list", link + folder.removeprefix(top))
            for path in (Path(folder, name) for name in names):
                if path.is_file():
                    yield link + str(path).removeprefix(top), path.stat()


def _mark_unread(place: str) -> None:
    os.utime(place, ns=(0, Path(place).lstat().st_mtime_ns), follow_symlinks=False)


def _was_read(place: str) -> bool:
    """What has been moved or removed may have been read first."""
    return not os.path.lexists(place) or Path(place).lstat().st_atime_ns != 0


def _keeps_access_times(probe: str) -> tuple[bool, bool]:
    """Of files, and of links."""
    link = Path(f"{probe}-link")
    Path(probe).write_text(".")
    link.symlink_to(probe)
    _mark_unread(probe)
    _mark_unread(str(link))
    link.read_text()
    return _was_read(probe), _was_read(str(link))
