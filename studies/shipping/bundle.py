"""A study's code as it is when the study begins, so that edits don't reach it. For a cluster, its data too.

core/ cluster/ studies/    Ablata and the workload's package; the bundle's top is on the import path
files/...                  the user's code and data, each under its full path
study.json                 the study, and what the bundle holds
"""

import contextlib
import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from core.errors import InputError
from studies.plan.data import files_in
from studies.plan.plan import Plan
from studies.plan.provenance import git_state
from studies.reads.project import CONTENTS, FILES, HOME, bundle_contents
from studies.shipping.choosing import Choice
from studies.spec.loading import Study
from studies.spec.model import StudySpec
from studies.spec.validation import validate
from studies.workloads import WORKLOADS, is_registered, registry

PACKAGES = ("core", "cluster", "studies")
MOST_BYTES = 100 * 2**20
"""What Ray's dashboard accepts."""


class Delivery(NamedTuple):
    """How the workers get a study's files."""

    folder: str | None
    """None where Ray has unpacked the bundle for each of them."""
    places: dict[str, str]
    """Of declared data, by path as the study writes it."""


@dataclass(frozen=True)
class ShippedStudy(Study):
    """A study read from the bundle that this process runs in."""

    places: dict[str, str] = field(default_factory=dict)
    is_shared: bool = False
    """All nodes see this very folder."""

    def locate(self, path: str) -> Path:
        return Path(self.places[path]) if path in self.places else super().locate(path)

    @property
    def delivery(self) -> Delivery:
        return Delivery(str(HOME) if self.is_shared else None, self.places)

    @classmethod
    def read(cls) -> "ShippedStudy":
        found = bundle_contents(HOME)
        return cls(
            validate(StudySpec, found["raw"] | found["programs"]),
            found["raw"],
            Path(found["folder"]),
            git=(*found["git"],),
            file=Path(found["file"]) if found["file"] else None,
            is_changed=found["is_changed"],
            bundle=HOME,
            places=found["places"],
            is_shared=found["copied"] is not None,
        )


class Bundle:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._study, self._choice = plan, plan.study, Choice(plan)

    def write_snapshot(self, folder: Path) -> Delivery:
        """For this machine's workers, which have Ablata and the data already."""
        return self._write_folder(folder, self._choice.packages(), {})

    def write_folder(self, folder: Path) -> None:
        """For nodes that share this machine's disks."""
        places = {path: str(self._study.locate(path)) for path in self._choice.declared}
        self._write_folder(folder, self._packages(), self._description(places))

    def _write_folder(self, folder: Path, packages: dict[str, str], description: dict[str, Any]) -> Delivery:
        code = self._choice.code()
        for name, source in (_files_of(packages) | {FILES + path: path for path in code}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, folder / name)
        for name, text in self._texts(description | {"copied": code, "left_behind": []}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return Delivery(str(folder), {})

    def write_archive(self, path: Path) -> Delivery:
        """Equal content gives equal bytes, so a cluster that has the archive isn't sent it again."""
        # Under the name that the study uses, which may be a link's: the user's code opens it by that.
        places = {
            written: os.path.normpath(self._study.start_of(written) / Path(written).expanduser())
            for written in self._choice.declared
        }
        tops = self._choice.to_ship(places.values())
        files = _files_of(self._packages() | {FILES + top: top for top in tops})
        shipped = [name.removeprefix(FILES) for name in files if name.startswith(f"{FILES}/")]
        held = {"copied": None, "left_behind": self._choice.left_behind([*shipped, *tops])}
        folders = [self._plan.project.folder, *(top for top in tops if Path(top).is_dir())]
        with path.open("wb") as sink, zipfile.ZipFile(sink, "w") as archive:
            for folder in dict.fromkeys(folders):
                archive.mkdir(FILES + folder, 0o755)
            for name, text in self._texts(self._description(places) | held).items():
                archive.writestr(_entry(name, 0o644), text)
            for name, file in sorted(files.items()):
                entry = _entry(name, 0o755 if os.access(file, os.X_OK) else 0o644)
                with Path(file).open("rb") as source, archive.open(entry, "w", force_zip64=True) as target:
                    while sink.tell() <= MOST_BYTES and (chunk := source.read(2**20)):
                        target.write(chunk)
                if sink.tell() > MOST_BYTES:
                    break
        if path.stat().st_size > MOST_BYTES:
            largest = max(files.values(), key=os.path.getsize)
            raise InputError(
                f"the study's files exceed the {MOST_BYTES >> 20} MB that Ray ships (largest: {largest});"
                " put large data on the cluster, and name it by its full path there"
            )
        return Delivery(None, places)

    def _packages(self) -> dict[str, str]:
        return {name: str(HOME / name) for name in PACKAGES} | self._choice.packages()

    def _description(self, places: dict[str, str]) -> dict[str, Any]:
        study = self._study
        return {
            "raw": study.raw,
            "programs": _relative_programs(study),
            "places": places,
            "git": study.git or git_state(study.folder),
            "file": str(study.file) if study.file else None,
            "is_changed": study.is_changed,
        }

    def _texts(self, description: dict[str, Any]) -> dict[str, str]:
        project = self._plan.project
        texts = {CONTENTS: json.dumps(description | {"folder": project.folder, "shared": project.shared})}
        if "raw" in description:
            texts |= dict(_distribution(self._study.spec.workload))
        return texts


def _distribution(workload: Any) -> Iterator[tuple[str, str]]:
    """The cluster may have another Ablata installed, and not have the workload's package at all."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        version = metadata.version("ablata")
        yield f"ablata-{version}.dist-info/METADATA", f"Name: ablata\nVersion: {version}\n"
        if is_registered(workload):
            entry = f"[{WORKLOADS}]\n{workload} = {registry()[workload].value}\n"
            yield f"ablata-{version}.dist-info/entry_points.txt", entry


def _relative_programs(study: Study) -> dict[str, Any]:
    """The keys that name functions, with no full path or link in them: neither holds in a bundle."""

    def relative(workload: Any) -> Any:
        if not isinstance(workload, str) or is_registered(workload):
            return workload
        file, _, function = workload.rpartition(":")
        return f"{os.path.relpath((study.folder / file).resolve(), study.folder)}:{function}"

    if not study.spec.stages:
        return {"workload": relative(study.spec.workload)}
    return {"stages": [stage | {"workload": relative(stage["workload"])} for stage in study.raw["stages"]]}


def _files_of(tops: dict[str, str]) -> dict[str, str]:
    """From files and folders by their names in the bundle, to each file by its name there."""
    return {name + below: top + below for name, top in tops.items() for below, _ in files_in(top)}


def _entry(name: str, mode: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.external_attr, entry.compress_type = mode << 16, zipfile.ZIP_DEFLATED
    return entry
