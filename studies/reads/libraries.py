"""Which installed library a file belongs to, and that library's version."""

import functools
import os
import platform
import re
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

SITE = re.compile(r"(.*?/(?:site|dist)-packages)/(?:__pycache__/)?([^/.]+)")
NOT_LIBRARIES = ("_distutils_hack", "__editable__", "__pycache__", "_virtualenv")
"""What Python loads as it starts."""
PYTHON = "python"


def versions_of(files: Iterable[str]) -> dict[str, str]:
    """By name. A library of another environment than this one is `NAME in FOLDER`."""
    versions: dict[str, str] = {}
    for site, top in {found.groups() for file in files if (found := SITE.match(file))}:
        if not top.startswith(NOT_LIBRARIES) and os.path.isdir(site):
            place = "" if site in sys.path else f" in {site}"
            versions |= {
                name + place: version
                for name, version in _providers(site, os.stat(site).st_mtime_ns).get(top, ())
            }
    versions.pop("ablata", None)  # A workload's own source is among its reads.
    return {PYTHON: platform.python_version()} | dict(sorted(versions.items()))


def installed(name: str) -> str | None:
    if name == PYTHON:
        return platform.python_version()
    name, _, site = name.partition(" in ")
    found = next(iter(metadata.distributions(name=name, path=[site] if site else sys.path)), None)
    return found.version if found else None


@functools.cache
def _providers(site: str, last_change: int) -> dict[str, list[tuple[str, str]]]:
    """Names and versions, by top-level module."""
    providers: dict[str, list[tuple[str, str]]] = {}
    for folder in Path(site).glob("*-info"):
        found = metadata.PathDistribution(folder)
        files = found.read_text("RECORD") or found.read_text("top_level.txt") or ""
        head = found.read_text("METADATA") or found.read_text("PKG-INFO") or ""
        # Parsing each library's whole description would take half a second.
        name, version = (re.search(rf"^{field}: *(\S+)", head, re.M) for field in ("Name", "Version"))
        if name and version:
            for top in set(re.findall(r"^(\w+)(?:[/.]|$)", files, re.M)):
                providers.setdefault(top, []).append((name[1].lower(), version[1]))
    return providers
