"""Finds and removes what neither a stored study nor a running driver uses."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from studies.store import imported, presence
from studies.store.files import DamagedFileError
from studies.store.index import Index
from studies.store.manifest import Manifest
from studies.store.running import read_running
from studies.store.store import Store

NO_STUDY = "runs of no stored study"
OLD_IMPORTS = "imports that were removed or replaced"
LEFTOVERS = "failed or interrupted attempts at runs that have finished since"


@dataclass
class Waste:
    """Of one run, or of one import."""

    kind: str
    markers: list[str] = field(default_factory=list)
    folders: set[str] = field(default_factory=set)
    size: int = 0


def find_waste(store: Store, asked_for: Collection[str] = ()) -> dict[str, Waste] | None:
    """By run. None while a driver may use any run. `asked_for` are runs that studies' files ask for."""
    files = store.disk
    # Listed before anyone's claims are read, so that all that is listed was claimed by then.
    listed = {folder: files.list(folder) for folder in ("results", "runs", "unfinished", imported.FOLDER)}
    in_use = presence.runs_in_use(files)
    if in_use is None:
        return None
    in_use |= read_running(files).keys()
    index = Index(files)
    current, earlier = _claims(store)
    current.update(asked_for)
    waste: dict[str, Waste] = {}
    done_attempts = _finished_attempts(index, current, listed["results"])
    for top, entries in listed.items():
        for name, entry in entries.items():
            run_id, attempt = _attempt_of(top, name)
            if run_id in in_use:
                continue
            if run_id not in current and top == imported.FOLDER:
                kind = OLD_IMPORTS
            elif run_id not in current:
                kind = f"runs of earlier versions of {earlier[run_id]}" if run_id in earlier else NO_STUDY
            elif run_id in done_attempts and attempt not in done_attempts[run_id]:
                kind = LEFTOVERS
            else:
                continue
            found = waste.setdefault(run_id, Waste(kind))
            found.size += entry.size
            if top == "results":
                found.markers.append(f"results/{name}")
            else:
                beside_result = top == "runs" and kind == LEFTOVERS
                found.folders.add(f"{top}/{run_id}/{attempt}" if beside_result else f"{top}/{run_id}")
    return waste


def remove(store: Store, agreed: Collection[str]) -> dict[str, Waste]:
    """Removes the waste of those runs, as far as it still is waste, and gives it."""
    files = store.disk
    with presence.present(files, presence.CLEANERS):
        waste = {run_id: found for run_id, found in (find_waste(store) or {}).items() if run_id in agreed}
        # A marker goes first: files without one are never read.
        for marker in (marker for found in waste.values() for marker in found.markers):
            files.delete(marker)
        for folder in (folder for found in waste.values() for folder in found.folders):
            files.delete_folder(folder)
        if waste:
            Index(files).compact(merge=True)
        presence.forget_gone(files)
    return waste


def _attempt_of(top: str, name: str) -> tuple[str, str]:
    parts = name.split("/")[-1].split(".") if top == "results" else name.split("/")
    return parts[0], "".join(parts[1:2])


def _claims(store: Store) -> tuple[set[str], dict[str, str]]:
    """The runs to keep, and a study's name for each run of an earlier version.

    Of each file that has gone by a study's name, the last version counts, and the last without `--set`.
    """
    current: set[str] = set()
    earlier: dict[str, str] = {}
    for name in store.studies():
        store.study(name)  # Refuses where the last version is damaged.
        seen = set()
        for manifest, runs in _versions(store, name):
            if (manifest.file, False) in seen or (manifest.file, manifest.is_changed) in seen:
                earlier |= dict.fromkeys(runs, name)
            else:
                current.update(runs)
            seen.add((manifest.file, manifest.is_changed))
    return current, earlier


def study_files(store: Store) -> set[str]:
    return {
        manifest.file for name in store.studies() for manifest, _ in _versions(store, name) if manifest.file
    }


def _versions(store: Store, name: str) -> Iterator[tuple[Manifest, list[str]]]:
    """With their runs, the newest first."""
    for path in reversed(store.manifest_paths(name)):
        with contextlib.suppress(FileNotFoundError, DamagedFileError):
            manifest, runs = store.study_at(path)
            yield manifest, [manifest.import_key] if manifest.import_key else runs["run_id"].to_pylist()


def _finished_attempts(index: Index, run_ids: set[str], markers: Collection[str]) -> dict[str, set[str]]:
    """The attempt that readers go by, and any later one with a marker, which they may yet fall back on."""
    attempts: dict[str, set[str]] = defaultdict(set)
    for name in markers:
        run_id, attempt = _attempt_of("results", name)
        result = index.results.get(run_id)
        if run_id in run_ids and result and result.status == "done" and attempt >= result.attempt:
            attempts[run_id] |= {attempt, result.attempt}
    return attempts


def summary(waste: dict[str, Waste]) -> list[tuple[str, int, int]]:
    """Each kind, with its number of runs and of bytes."""
    counts, sizes = Counter(found.kind for found in waste.values()), Counter[str]()
    for found in waste.values():
        sizes[found.kind] += found.size
    return [(kind, counts[kind], sizes[kind]) for kind in sorted(counts)]
