"""Turns a run's file access into its reads: what it took in, less what it put out itself.

A *place* is a path as the run sees it. One below `root` stands for the user's file of the same path without
`root`, and was reached by a relative path.
"""

import functools
import os
import re
import stat
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path

from studies.process.hooks.sitecustomize import is_library
from studies.reads.contents import UNSTEADY, Contents, Reads
from studies.reads.meaning import is_code
from studies.reads.project import HOME, is_package

SYSTEM = ("/proc/", "/sys/", "/dev/", "/run/", "/var/run/", "/System/", "/Library/", "/usr/local/cuda")
FOR_DATA = ("/dev/shm/", "/run/media/")
IN_A_PREFIX = (
    "bin/",
    "sbin/",
    "lib/",
    "lib64/",
    "libexec/",
    "include/",
    "share/",
    "etc/",
    "ssl/",
    "pyvenv.cfg",
)
IN_HOME = (
    ".aws/", ".ssh/", ".netrc", ".gitconfig", ".ray/", ".nv/", ".triton/", ".matplotlib/", ".config/git/",
    ".config/matplotlib/", ".config/wandb/", ".config/mlflow/", ".cache/fontconfig/", ".cache/matplotlib/",
    ".cache/pip/", ".cache/torch/kernels/", ".cache/torch_extensions/", ".cache/wandb/",
    ".cache/huggingface/token",
)  # fmt: skip
"""Keys, and tools' caches, which hold nothing that a result depends on."""
IN_TEMP = ("torchinductor_", "ray/", "ablata-ray-")
OF_THE_MACHINE = re.compile(
    r"(ABLATA|RAY|SLURMD?|CUDA_VISIBLE|LC|SSH|XDG)_.*|(OMP|MKL|OPENBLAS)_NUM_THREADS|PYTHON(PATH|UNBUFFERED)"
    r"|PATH|PWD|OLDPWD|SHLVL|_|TERM|TMPDIR|HOSTNAME|COLUMNS|LINES"
)
"""Variables that say where a run is, and not what it computes."""
MAX_SCRIPT_BYTES = 2**18
NAMED_VARIABLE = re.compile(rb"""\$\{?([A-Za-z_]\w*)|(?:environ(?:\.get\(|\[)|getenv\()\s*["'](\w+)["']""")


class Observer:
    def __init__(self, contents: Contents, root: str) -> None:
        self.contents, self.project, self.root = contents, contents.project, root
        self.libraries: set[str] = set()
        """Files of installed libraries that were loaded."""
        self.own = f"{root}/.ablata"
        """Holds each `run.dir` and `run.upstream`, which aren't the user's files."""
        self.upstream: dict[str, str] = {}
        """Folders of finished runs, by place."""
        self._inside = f"{root}/"
        self._scratch = str(Path(root).parents[1])
        self._software = _software()
        self._shared = tuple(f"{self.project.original(folder)}/" for folder in self.project.shared)
        self._files: dict[str, int] = {}
        """Each with the time of its last change when it was first read."""
        self._code: dict[str, str] = {}
        """Digests of those that were hashed at once."""
        self._lookups: dict[tuple[str, str], str | None] = {}
        self._changed: set[str] = set()
        self.newly_changed: list[str] = []
        """Whoever follows the run's logs takes them from here."""
        self._variables: set[str] = set()
        self._counts: dict[str, bool] = {"": False}
        self._names: dict[str, list[str]] = {}
        self._tops = _by_folder(self.project.anchors.values())

    def is_inside(self, place: str) -> bool:
        return place.startswith(self._inside)

    def is_software(self, path: str) -> bool:
        is_systems = f"{path}/".startswith(self._software) and not path.startswith(FOR_DATA)
        return is_systems or is_library(path) or "/lib/python3" in path

    def on_disk(self, place: str) -> str:
        if place.startswith(self.own):
            for top, folder in self.upstream.items():
                if f"{place}/".startswith(f"{top}/"):
                    return folder + place[len(top) :]
        return self.project.original(place[len(self.root) :]) if self.is_inside(place) else place

    def counts(self, place: str) -> bool:
        if (counts := self._counts.get(place)) is None:
            folder = f"{place}/"
            is_ours = folder.startswith(f"{self.own}/") or "/.git/" in folder
            is_scratch = place.startswith(self._scratch)
            counts = not is_ours and (self.is_inside(place) or not (is_scratch or self.is_software(place)))
            self._counts[place] = counts
        return counts

    def read(self, place: str, info: os.stat_result | None = None, by_import: bool = False) -> None:
        """`info` is of the user's file. Without it, the place is one outside."""
        if place in self._files and place not in self._code:
            return
        if not self.counts(place):
            if place.endswith((".py", ".pyc", ".so")):
                self.libraries.add(place)
            return
        if "/__pycache__/" in place:
            with suppress(ValueError):
                self.read(source_from_cache(place))
            return
        path = self.on_disk(place)
        try:
            info = info or os.stat(path)
        except OSError:
            self.look_up("exists", place)
            return
        if not stat.S_ISREG(info.st_mode):
            return
        is_own = place in self._changed and not self.is_inside(place)
        if is_own and not place.startswith(self._shared):
            return
        is_new = place not in self._files
        if is_code(place, info.st_size):
            # Code is read whole and at once, so an edit while the run goes on doesn't reach it.
            digest = self.contents.hasher.of(path, info).meaning
            if self._code.setdefault(place, digest) != digest:
                self._code[place] = UNSTEADY
        if is_new and not by_import and info.st_size <= MAX_SCRIPT_BYTES:
            self._scan_if_script(path)
        self._files.setdefault(place, info.st_ctime_ns)

    def _scan_if_script(self, path: str) -> None:
        is_named_so = path.endswith((".py", ".sh", ".bash"))
        if is_named_so or "." not in path.rpartition("/")[2]:
            with suppress(OSError):
                text = Path(path).read_bytes()
                self.scan(text if is_named_so or text.startswith(b"#!") else b"")

    def scan(self, script: bytes) -> None:
        """For a shell, or a Python without our hooks, every variable that the text names counts."""
        self._variables.update((a or b).decode() for a, b in NAMED_VARIABLE.findall(script))

    def look_up(self, kind: str, place: str) -> None:
        """`kind` is `exists`, `list` or `link`."""
        if (kind, place) not in self._lookups and self.counts(place) and "/__pycache__" not in place:
            # Outside, another run may be making the file, so what counts is whether it is there in the end.
            at_once = kind != "exists" or self.is_inside(place)
            self._lookups[kind, place] = (
                getattr(self.contents, kind)(self.on_disk(place)) if at_once else None
            )

    def change(self, place: str) -> None:
        if place not in self._changed:
            self._changed.add(place)
            self.newly_changed.append(place)

    def has_changed(self, place: str) -> bool:
        return place in self._changed

    def take_notes(self, notes: Path) -> list[tuple[str, str]]:
        """What the hooks in the run's Pythons have written. Gives the notes on file access."""
        others, sought = [], dict[str, set[str]]()
        for line in os.fsdecode(notes.read_bytes()).split("\1")[:-1]:
            kind, name, *more = line.split("\0")
            if kind == "env":
                self._variables.add(name)
            elif kind == "module":
                sought.setdefault(os.path.normpath(name), set()).update(more)
            else:
                others.append((kind, name))
        self._lookups = {key: value for key, value in self._lookups.items() if ":" not in key[0]}
        for place, names in sought.items():
            if self.is_inside(place) and self.counts(place):
                found = self.contents.modules(self.on_disk(place), list(names))
                self._lookups[f"modules:{','.join(sorted(names))}", place] = found
        return others

    def reads(self, in_bulk: Iterable[tuple[str, dict[str, int]]] = ()) -> Reads:
        """`in_bulk` are further files, by folder, each with the time of its last change."""
        asked = (f"env:{name}" for name in self._variables if not OF_THE_MACHINE.fullmatch(name))
        reads = {key: self.contents.of(key) for key in asked}
        read_from = set()
        for folder, digests in self._digests(in_bulk):
            read_from.add(folder)
            reads |= self._file_keys(folder, digests)
        if any(not self.is_inside(place) and self._is_unplaced_module(place) for place in self._code):
            reads["imports:"] = self.contents.of("imports:")
        for kind, place, value in self._input_lookups(_with_ancestors(read_from)):
            # A declared input counts as a whole, and a package by the files that were imported.
            keys = (f"{kind}:{name}" for name in self._all_names(place) if not name.startswith("<"))
            reads |= {key: value for key in keys if kind != "exists" or f"file{key[6:]}" not in reads}
        self.contents.hasher.save(temporary=self.project.bundle)
        return reads

    def _is_unplaced_module(self, place: str) -> bool:
        return place.endswith(".py") and self._all_names(place)[0].startswith("/")

    def _file_keys(self, folder: str, digests: dict[str, str]) -> Reads:
        starts = ["file:" if start == "." else f"file:{start}/" for start in self._folder_names(folder)]
        keys = {start + name: digest for start in starts for name, digest in digests.items()}
        # These few go by another name than their folder's and their own.
        special = self._tops.get(folder.removeprefix(self.root), set()) | {n for n in digests if n[0] == "<"}
        for name in special.intersection(digests):
            for start in starts:
                del keys[start + name]
            keys |= {f"file:{own}": digests[name] for own in self._all_names(f"{folder}/{name}")}
        return keys

    def _digests(self, in_bulk: Iterable[tuple[str, dict[str, int]]]) -> Iterator[tuple[str, dict[str, str]]]:
        """By the place of their folder."""
        groups: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for folder, times in (group for group in in_bulk if self.counts(group[0])):
            groups[folder, self.on_disk(folder)] |= times
        for place, time_then in self._files.items():
            folder, _, name = place.rpartition("/")
            if place in self._code and (self.is_inside(place) or place not in self._changed):
                yield folder, {name: self._code[place]}
            else:
                groups[folder, self.on_disk(place).rpartition("/")[0]][name] = time_then
        written = _by_folder(place for place in self._changed if not self.is_inside(place))
        for (folder, original), times in groups.items():
            digests = self.contents.hasher.unchanged(original, times)
            # What the run itself wrote outside is an output, unless it is a download that all runs share.
            own = written.get(folder, set())
            for name in () if f"{folder}/".startswith(self._shared) else own:
                if f"{folder}/{name}" not in self._files:
                    digests.pop(name, None)
            if len(digests) < len(times):
                digests |= dict.fromkeys(times.keys() - digests.keys() - own, UNSTEADY)
            if digests:
                yield folder, digests

    def _input_lookups(self, read_from: set[str]) -> Iterator[tuple[str, str, str]]:
        """Code looks into a folder for its outputs too, as Lightning does for the next `version_N`."""
        written_to = _with_ancestors({place.rpartition("/")[0] for place in self._changed})
        for_outputs, programs = written_to - read_from, os.get_exec_path()
        for (kind, place), value in self._lookups.items():
            among_outputs = place.rpartition("/")[0] in for_outputs
            if kind == "exists" and place in self._files:
                continue
            if kind == "exists":
                value = value or self.contents.exists(place)
                is_written = place in self._changed or place in written_to
                is_folder = value == "folder" or (is_written and os.path.isdir(place))
                if is_folder and (is_written or among_outputs or place in read_from):
                    continue
                if is_written and among_outputs:
                    continue
                is_program = place.rpartition("/")[0] in programs
                if not self.is_inside(place) and (is_written or is_folder or is_program):
                    continue
            elif kind == "list" and place in for_outputs:
                continue
            yield kind, place, value or ""

    def _folder_names(self, folder: str) -> list[str]:
        if folder not in self._names:
            self._names[folder] = self._all_names(folder)
        return self._names[folder]

    def _all_names(self, place: str) -> list[str]:
        """Relative where the run would find another file if the study's folder were moved or copied."""
        path, folder = place.removeprefix(self.root), self.project.folder
        for anchor, top in self.project.anchors.items():
            top = self.project.anchored(anchor) if is_package(anchor) else top
            if f"{path}/".startswith(f"{top}/"):
                return [anchor + path[len(top) :]]
        if f"{place}/".startswith(self._inside):
            return [_relative(path or "/", folder)]
        if f"{place}/".startswith(self._shared):
            return [_relative(path, self.project.original(folder))]
        # A full path into the study's folder, as an editable install has, may next lead into a copy.
        return [path, _relative(path, folder)] if f"{path}/".startswith(f"{folder}/") else [path]


def _relative(path: str, folder: str) -> str:
    name = os.path.relpath(path, folder)
    return f"./{name}" if name.startswith("<") else name


def _by_folder(paths: Iterable[str]) -> dict[str, set[str]]:
    names = defaultdict(set)
    for folder, _, name in (path.rpartition("/") for path in paths):
        names[folder].add(name)
    return names


def _with_ancestors(folders: set[str]) -> set[str]:
    found = set()
    for folder in folders:
        while folder and folder not in found:
            found.add(folder)
            folder = folder.rpartition("/")[0]
    return found


@functools.cache
def _software() -> tuple[str, ...]:
    prefixes = {"", "/usr", "/usr/local", "/opt/homebrew", sys.prefix, sys.base_prefix}
    return (
        *SYSTEM,
        *(f"{prefix}/{name}" for prefix in prefixes for name in IN_A_PREFIX),
        *(f"{Path.home()}/{name}" for name in IN_HOME),
        *(f"{folder}/{name}" for folder in {"/tmp", tempfile.gettempdir()} for name in IN_TEMP),
        *(f"{HOME}/{package}/" for package in ("studies", "cluster")),
    )
