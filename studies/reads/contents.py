"""The present value of anything that a run can read.

A run's reads map keys to values. A key is `KIND:NAME`:

file:PATH             its content
exists:PATH           whether it is a file, a folder or absent
list:PATH             the names in a folder
link:PATH             where a symbolic link leads
modules:A,B:PATH      which of these modules a folder holds
env:NAME              a variable, hashed. `PREFIX*` stands for all that begin so
imports:              where Python finds code outside its libraries
"""

import functools
import os
import stat
from importlib import metadata

from studies.reads.digests import Hasher, digest
from studies.reads.project import Project
from studies.store.location import STORE_PARTS

Reads = dict[str, str]

ABSENT = "absent"
UNSTEADY = "changed while it was read"
NEVER_LISTED = {"__pycache__", ".git", ".DS_Store", ".ablata-jobs", ".ipynb_checkpoints"}


class Contents:
    def __init__(self, project: Project, hasher: Hasher) -> None:
        self.project, self.hasher = project, hasher

    def of(self, key: str) -> str:
        kind, _, name = key.partition(":")
        if kind == "env":
            return variable(name)
        if kind == "imports":
            return _import_places()
        if kind == "modules":
            sought, _, name = name.partition(":")
            return self.modules(self.project.locate(name), sought.split(","))
        return getattr(self, kind)(self.project.locate(name))

    def file(self, path: str) -> str:
        try:
            info = os.stat(path)
            return self.hasher.of(path, info).meaning if stat.S_ISREG(info.st_mode) else ABSENT
        except OSError:
            return ABSENT

    @staticmethod
    def exists(path: str) -> str:
        try:
            return "folder" if stat.S_ISDIR(os.stat(path).st_mode) else "file"
        except OSError:
            return ABSENT

    @staticmethod
    def link(path: str) -> str:
        try:
            return os.readlink(path)
        except OSError:
            return ABSENT

    def list(self, path: str) -> str:
        try:
            names = set(os.listdir(path)) - NEVER_LISTED
        except OSError:
            return ABSENT
        holder, _, store = self.project.store.rpartition("/")
        if path in (holder, self.project.store):
            names -= {store} if path == holder else STORE_PARTS
        return digest(os.fsencode("/".join(sorted(names))))

    @staticmethod
    def modules(path: str, sought: "list[str]") -> str:  # type: ignore[valid-type]
        try:
            names = os.listdir(path)
        except OSError:
            names = []
        wanted: set[str] = set(sought)
        found = [name for name in names if name.partition(".")[0] in wanted]
        is_package = {name: os.path.exists(f"{path}/{name}/__init__.py") for name in found}
        return ",".join(sorted(name for name in found if name.endswith((".py", ".so")) or is_package[name]))


def variable(name: str) -> str:
    if name.endswith("*"):
        return digest({key: value for key, value in os.environ.items() if key.startswith(name[:-1])})
    return digest([name, os.environ[name]]) if name in os.environ else ABSENT


def _import_places() -> str:
    """With another of these, the same `import` finds another file."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return digest([[entry for entry in entries if entry and "/ray/" not in entry], _editable_installs()])


@functools.cache
def _editable_installs() -> list[str]:
    origins = (found.read_text("direct_url.json") or "" for found in metadata.distributions())
    return sorted({origin for origin in origins if '"editable": true' in origin})


def describe(key: str, then: str, now: str) -> str:
    """A change, for people."""
    kind, _, name = key.partition(":")
    name = os.fsencode(name).decode(errors="replace")
    if kind == "env":
        return f"the variable {name} changed"
    if kind == "imports":
        return "PYTHONPATH or an editable install changed"
    if kind == "modules":
        files = sorted(set(then.split(",")) ^ set(now.split(",")) - {""})
        return f"the module {os.path.normpath(os.path.join(name.partition(':')[2], files[-1]))} came or went"
    name = name.replace("<", "").replace(">", "") if name.startswith("<") else name
    if then == UNSTEADY:
        return f"{name} changed while the run read it"
    if ABSENT in (then, now):
        return f"{name} {'appeared' if then == ABSENT else 'is gone'}"
    return f"the names in {name}/ changed" if kind == "list" else f"{name} changed"
