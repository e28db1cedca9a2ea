"""A working folder that starts empty, and is filled in just ahead of each system call that needs it.

Folders and links are made as a path leads through them. A file is *lent*: the run is handed the user's own,
open for reading only. It is copied when the run is about to change it. So a run costs the same beside a
million files as beside ten.
"""

import errno
import os
import stat
from pathlib import Path

from studies.process.hooks._ablata_bulk import BULK
from studies.reads.contents import Reads
from studies.sandbox.bulk import Bulk
from studies.sandbox.folder import Folder, is_environment
from studies.sandbox.observer import Observer

MAX_LINKS = 40
Found = tuple[str, os.stat_result | None]
"""A place, and the status of the user's file if that is to be lent."""


class Overlay(Folder):
    def __init__(self, observer: Observer) -> None:
        super().__init__(observer)
        self.inherited: dict[str, os.stat_result] = {}
        """Copies that still hold the user's content, with the status of the original."""
        self.bulk = Bulk(observer)
        self.variables = {BULK: str(self.bulk.logs)}
        self._inside = f"{self.root}/"
        self._settled = {str(folder) for folder in (Path(self.path), *Path(self.path).parents)}
        """Places where what is there, or isn't, is right as it stands."""
        self._settled |= {self.root + shared for shared in self.project.shared}
        self._stubs: set[str] = set()
        """Empty files that stand for lent ones, where the kernel has to find a name."""
        self._cut_off: set[str] = set()
        """Folders and links that the run has removed, so that the user's files no longer show below them."""
        self._altered = {place.rpartition("/")[0] for place in self._settled if os.path.islink(place)}
        self._folders: dict[str, str] = {"": ""}

    def find(self, path: str, follow: bool = True, links: int = 0) -> Found:
        """Where a full path leads. All on the way there now exists."""
        for followed in range(links, MAX_LINKS):
            head, _, name = path.rpartition("/")
            if (folder := self._folders.get(head)) is None:
                folder = self._folders[head] = self.find(head, links=followed)[0]
            if name in ("", "."):
                return folder, None
            inside = folder == self.root or folder.startswith(self._inside)
            if name == "..":
                if inside and not os.path.isdir(folder):
                    raise FileNotFoundError(errno.ENOENT, "no such folder")
                return (folder if inside else os.path.realpath(folder or "/")).rpartition("/")[0], None
            place = f"{folder}/{name}"
            if not inside:
                return place, None
            info = self._uncover(place)
            if info is not None or not follow or not os.path.islink(place):
                return place, info
            path = os.path.join(folder, os.readlink(place))
        raise OSError(errno.ELOOP, "too many links")

    def _uncover(self, place: str) -> os.stat_result | None:
        if place in self._settled or (self._cut_off and self._is_cut_off(place)):
            return None
        original = self.observer.on_disk(place)
        try:
            info = os.lstat(original)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISREG(info.st_mode):
            return info
        self._settled.add(place)
        if os.path.lexists(place):
            return None
        if stat.S_ISLNK(info.st_mode):
            self.observer.look_up("link", place)
            target = os.readlink(original)
            leads_to = os.path.normpath(os.path.join(os.path.dirname(original), target))
            if self.observer.is_software(leads_to):
                os.symlink(leads_to, place)
            else:
                os.symlink(self.root + target if target.startswith("/") else target, place)
        elif stat.S_ISDIR(info.st_mode) and not is_environment(original):
            os.mkdir(place)
        else:
            os.symlink(original, place)
        return None

    def _is_cut_off(self, place: str) -> bool:
        while place := place.rpartition("/")[0]:
            if place in self._cut_off:
                return True
        return False

    def is_users(self, place: str) -> bool:
        """Whether what the run finds here depends on the user's files."""
        return not (self._cut_off and self._is_cut_off(f"{place}/"))

    def can_lend_folder(self, place: str) -> bool:
        return place not in self._altered and self.is_users(place)

    def stub(self, place: str, info: os.stat_result) -> None:
        if place not in self._stubs:
            os.close(os.open(place, os.O_CREAT | os.O_WRONLY, stat.S_IMODE(info.st_mode)))
            self._stubs.add(place)

    def fill(self, place: str) -> list[Found]:
        """Give a folder all its names."""
        try:
            names = os.listdir(self.observer.on_disk(place)) if self.is_users(place) else []
        except OSError:
            return []
        found = [self.find(f"{place}/{name}", follow=False) for name in names]
        for child, info in found:
            if info is not None:
                self.stub(child, info)
        return found

    def take(self, place: str, info: os.stat_result | None, with_content: bool = True) -> None:
        """The run is about to make, change or remove this."""
        if info is not None:
            if with_content:
                self._stubs.discard(place)
                self._copy(place)
                self.inherited[place] = info
            else:
                self.stub(place, info)
        if not with_content:
            self.inherited.pop(place, None)
        self._stubs.discard(place)
        self._settled.add(place)
        while (place := place.rpartition("/")[0]) and place not in self._altered:
            self._altered.add(place)
            self.bulk.revoke(place)

    def take_tree(self, place: str, info: os.stat_result | None) -> None:
        """It is about to get another name, under which its reading couldn't be told. So it counts as read."""
        self.take(place, info)
        if place in self.inherited:
            self.observer.read(place, self.inherited.pop(place))
        elif is_folder(place):
            self.observer.look_up("list", place)
            self.fill(place)
            for name in os.listdir(place):
                self.take_tree(*self.find(f"{place}/{name}", follow=False))

    def vacate(self, place: str, info: os.stat_result | None) -> None:
        """It is about to be removed or replaced, which the kernel refuses for a folder that isn't empty."""
        self.take(place, info, with_content=False)
        if is_folder(place):
            self.fill(place)
            if not os.listdir(place):
                self.cut_off(place)
        elif os.path.islink(place):
            self.cut_off(place)
        self.forget_paths()

    def cut_off(self, place: str) -> None:
        self._cut_off.add(place)
        self.bulk.revoke()

    def forget_paths(self) -> None:
        self._folders = {"": ""}

    def reads(self, notes: Path) -> Reads:
        self.observer.take_notes(notes)
        return self.observer.reads(self.bulk.files())

    def make_real(self, path: str) -> None:
        place, info = self.find(path)
        if self.observer.is_inside(place):
            self.take_tree(place, info)

    def restore(self, place: str) -> None:
        self.take(*self.find(place, follow=False), with_content=False)
        super().restore(place)

    def newly_written(self) -> list[str]:
        places, self.observer.newly_changed = self.observer.newly_changed, []
        return places

    def _is_untouched(self, entry: os.DirEntry[str]) -> bool:
        return entry.path in self._stubs or super()._is_untouched(entry)


def is_folder(place: str) -> bool:
    return os.path.isdir(place) and not os.path.islink(place)
