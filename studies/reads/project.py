"""Where a study's files are, for whichever machine asks."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HOME = Path(__file__).parents[2]
"""Where Ablata is imported from: a checkout, site-packages, or a bundle."""
CONTENTS = "study.json"
FILES = "files"
"""A bundle keeps the user's files here, each under its full path, where none can hide Ablata."""


@dataclass(frozen=True)
class Project:
    """Paths are those of the machine where the study was written. `original` says where one is now."""

    folder: str
    """The study's."""
    shared: tuple[str, ...] = ()
    store: str = ""
    anchors: dict[str, str] = field(default_factory=dict)
    """Paths that count by name and not by place: `<core>` for a workload's package, `<data DIGEST>`."""
    bundle: str | None = None
    """A folder with the code as it was when the study began."""
    copied: frozenset[str] | None = frozenset()
    """The files that are in the bundle. None where there are no others, as on a Ray cluster."""
    left_behind: frozenset[str] = frozenset()
    """Files and folders beside the shipped ones that weren't shipped."""

    @classmethod
    def of_bundle(cls, bundle: Path, store: str) -> "Project":
        found = bundle_contents(bundle)
        return cls(
            found["folder"],
            shared=tuple(found["shared"]),
            store=store,
            bundle=str(bundle),
            copied=None if found["copied"] is None else frozenset(found["copied"]),
            left_behind=frozenset(found["left_behind"]),
        )

    def original(self, path: str) -> str:
        if self.copied is None or path in self.copied:
            return f"{self.bundle}/{FILES}{path}"
        return path

    def locate(self, name: str) -> str:
        """The file behind a name in a run's reads: a full path, an anchored one, or a relative one."""
        if name.startswith("/"):
            return name
        anchor, slash, rest = name.partition("/")
        if anchor.startswith("<") and anchor.endswith(">"):
            return self.anchored(anchor) + slash + rest
        if name.startswith("."):
            return self.original(os.path.normpath(f"{self.folder}/{name}"))
        return self.original(f"{self.folder.rstrip('/')}/{name}")

    def anchored(self, anchor: str) -> str:
        path, package = self.anchors.get(anchor, os.devnull), anchor.strip("<>")
        if self.bundle and is_package(anchor):
            return f"{self.bundle}/{package}"
        return self.original(path)


def bundle_contents(bundle: Path) -> dict[str, Any]:
    return json.loads((bundle / CONTENTS).read_bytes())


def is_package(anchor: str) -> bool:
    return not anchor.startswith("<data ")
