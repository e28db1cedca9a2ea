"""All that a cluster needs for a study, as a zip archive or as a folder.

core/ cluster/ studies/    Ablata; the bundle's top is on the import path
files/...                  the user's code and data, each under its full path, where none can hide Ablata
study.json                 the study, and where its paths now lead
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
from typing import Any

from core.errors import InputError
from studies.plan.plan import Plan
from studies.plan.provenance import git_state
from studies.plan.stages import Step
from studies.spec import keys
from studies.spec.loading import Study
from studies.spec.model import StudySpec
from studies.spec.validation import validate
from studies.workloads import BUILT_IN

HOME = Path(__file__).parent.parent.parent
"""Where Ablata is imported from: a checkout, site-packages, or a bundle."""
PACKAGES = ("core", "cluster", "studies")
CONTENTS = "study.json"
MOST_BYTES = 100 * 2**20
"""What Ray's dashboard accepts."""
NOT_CODE = ("__pycache__", "node_modules", "site-packages")
NOT_CODE_WITH = ("pyvenv.cfg", "conda-meta", "ablata.json")


def place(path: Path) -> str:
    """Of one of the user's files within a bundle."""
    return "files" + os.path.normpath(path)


@dataclass(frozen=True)
class ShippedStudy(Study):
    """A study read from the bundle that this process runs in."""

    places: dict[str, str] = field(default_factory=dict)
    """Of data files, by path as the study writes it."""

    def locate(self, path: str) -> Path:
        return HOME / self.places[path] if path in self.places else super().locate(path)

    @classmethod
    def read(cls) -> "ShippedStudy":
        found = json.loads((HOME / CONTENTS).read_bytes())
        spec = validate(StudySpec, found["raw"] | found["programs"])
        return cls(spec, found["raw"], HOME / found["folder"], git=(*found["git"],), places=found["places"])


class Bundle:
    def __init__(self, plan: Plan) -> None:
        self._study = study = plan.study
        steps = list(_possible_steps(plan))
        written = sorted({path for step in steps for path in step.stage.files.values()})
        # Under the name that the study uses, which may be a link's: the user's code opens it by that.
        self.places = {path: place(study.start_of(path) / Path(path).expanduser()) for path in written}
        self._data = {self.places[path]: study.locate(path) for path in written}
        self._code = {
            file.relative_to(HOME).as_posix(): file for name in PACKAGES for file in _files(HOME / name)
        }
        programs = {step.program for step in steps if step.program.kind != "built-in"}
        code = [module.path for program in programs for module in program.sources.modules.values()]
        code += [script.path for program in programs for script in program.scripts.values()]
        # Planning doesn't see a module that is imported by a computed name.
        code += _python_files(study.folder) if programs else []
        self._code |= {place(file): file for file in code if file.is_file()}

    def write_archive(self, path: Path) -> None:
        """Equal content gives equal bytes, so a cluster that has the archive isn't sent it again."""
        files = self._code | {
            (Path(name) / file.relative_to(source)).as_posix(): file
            for name, source in self._data.items()
            for file in _files(source)
        }
        folders = [place(self._study.folder), *(name for name, file in self._data.items() if file.is_dir())]
        with path.open("wb") as sink, zipfile.ZipFile(sink, "w") as archive:
            for folder in dict.fromkeys(folders):
                archive.mkdir(folder, 0o755)
            for name, text in self._descriptions().items():
                archive.writestr(_entry(name, 0o644), text)
            for name, file in sorted(files.items()):
                entry = _entry(name, 0o755 if os.access(file, os.X_OK) else 0o644)
                with file.open("rb") as source, archive.open(entry, "w", force_zip64=True) as target:
                    while sink.tell() <= MOST_BYTES and (chunk := source.read(2**20)):
                        target.write(chunk)
                if sink.tell() > MOST_BYTES:
                    break
        if path.stat().st_size > MOST_BYTES:
            largest = max(files.values(), key=lambda file: file.stat().st_size)
            raise InputError(
                f"the study's files exceed the {MOST_BYTES >> 20} MB that Ray ships (largest: {largest});"
                " put large data on the cluster, and list it in `inputs` as {uri: ..., version: ...}"
            )

    def write_folder(self, folder: Path) -> None:
        """For nodes that share this machine's disks. Code is copied, so that later edits don't count."""
        links: list[Path] = []
        for name, source in [*sorted(self._data.items()), *self._code.items()]:
            target = folder / name
            if any(map(target.is_relative_to, links)):
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            if name in self._data:
                target.symlink_to(source)
                links.append(target)
            else:
                shutil.copy(source, target)
        (folder / place(self._study.folder)).mkdir(parents=True, exist_ok=True)
        for name, text in self._descriptions().items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)

    def _descriptions(self) -> dict[str, str]:
        study = self._study
        contents = {
            "raw": study.raw,
            "programs": _relative_programs(study),
            "folder": place(study.folder),
            "places": self.places,
            "git": study.git or git_state(study.folder),
        }
        texts = {CONTENTS: json.dumps(contents)}
        with contextlib.suppress(metadata.PackageNotFoundError):
            version = metadata.version("ablata")  # Each run records it.
            texts[f"ablata-{version}.dist-info/METADATA"] = f"Name: ablata\nVersion: {version}\n"
        return texts


def _possible_steps(plan: Plan) -> Iterator[Step]:
    """A search may choose among data files."""
    space = plan.study.spec.search.space if plan.study.spec.search else {}
    first: dict[str, Any] = {
        key: (dimension.choices or [dimension.low])[0] for key, dimension in space.items()
    }
    choices: list[dict[str, Any]] = [
        {key: text} for key, d in space.items() for text in d.choices or () if isinstance(text, str)
    ]
    for config in plan.design.configs.values():
        for change in [{}, first, *choices, *(first | choice for choice in choices)]:
            with contextlib.suppress(InputError):
                yield from plan.stages.of(keys.overridden(config, change))


def _relative_programs(study: Study) -> dict[str, Any]:
    """The keys that name functions, with no full path or link in them: neither holds in a bundle."""

    def relative(workload: Any) -> Any:
        if not isinstance(workload, str) or workload in BUILT_IN:
            return workload
        file, _, function = workload.rpartition(":")
        return f"{os.path.relpath((study.folder / file).resolve(), study.folder)}:{function}"

    if not study.spec.stages:
        return {"workload": relative(study.spec.workload)}
    return {"stages": [stage | {"workload": relative(stage["workload"])} for stage in study.raw["stages"]]}


def _entry(name: str, mode: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.external_attr, entry.compress_type = mode << 16, zipfile.ZIP_DEFLATED
    return entry


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [file for child in path.iterdir() if child.name != "__pycache__" for file in _files(child)]


def _python_files(top: Path) -> Iterator[Path]:
    for folder, children, names in os.walk(top):
        if folder != str(top) and any(mark in names or mark in children for mark in NOT_CODE_WITH):
            children.clear()
            continue
        children[:] = [child for child in children if child[0] != "." and child not in NOT_CODE]
        yield from (Path(folder, name) for name in names if name.endswith(".py"))
