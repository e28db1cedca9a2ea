"""The runs of a study, each with its identity.

A run's *recipe* is a hash of what it is asked to compute: function or command, stage, settings, seed,
declared data and packages, and the recipes of the runs that it needs. Names, paths, resources and hardware
stay out. A stored run serves if it has the recipe, and all that it read is still as it was. Otherwise the run
gets a new id.
"""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from core.errors import InputError
from core.workload import Stage
from studies.plan import designs, user_workload
from studies.plan.candidates import Candidates
from studies.plan.data import DataFile, files_in, hash_data
from studies.plan.guessing import likely_inputs
from studies.plan.reading import selection
from studies.plan.rereading import is_outdated, read_again
from studies.plan.stages import Stages, package_of
from studies.plan.staleness import Staleness
from studies.plan.unread import check_read
from studies.plan.versions import Versions
from studies.reads.contents import Contents
from studies.reads.digests import Hasher, canonical, digest
from studies.reads.project import Project
from studies.spec import keys
from studies.spec.loading import Study
from studies.spec.secrets import hidden
from studies.store.files import DamagedFileError
from studies.store.index import Index
from studies.store.manifest import Arm, Manifest
from studies.store.records import Record
from studies.store.store import PlannedRun, Store, planned_runs
from studies.workloads import is_registered

CLEANED_IDS = 4
"""How many gaps `clean` is taken to have left in the series of a recipe's ids."""


@dataclass(frozen=True, eq=False)
class Task:
    """All that it takes to compute one run."""

    run_id: str
    recipe: str
    title: str
    """The name that people know it by: that of the first arm to need it."""
    stage: Stage
    seed: int
    needs: dict[str, str]
    """Run ids by stage name."""
    fold: int | None = None


@dataclass(frozen=True)
class Policy:
    """Which stored runs a plan may use."""

    accept_stale: bool = False
    versions: Mapping[str, str] = field(default_factory=dict)
    """Runs with another version of any of these are computed again."""
    elsewhere: frozenset[tuple[str, str]] = frozenset()
    """See `Staleness`."""


class Plan:
    """Grows as a search adds arms, or rounds add seeds."""

    def __init__(self, study: Study, store: Store, policy: Policy) -> None:
        self.study, self.store, self.policy, spec = study, store, policy, study.spec
        self.project = _project(study, store)
        self.stages = Stages(spec, self.project)
        selection(spec)
        if spec.folds and is_registered(spec.workload):
            raise InputError(f"`folds` is for your own code: {spec.workload} splits its data itself")
        trials = spec.search.trials + spec.search.confirm if spec.search else 1
        least_runs = user_workload.least_runs(spec) * spec.seed_count * (spec.folds or 1) * trials
        self.design = designs.expand(spec, self.stages.defaults, least_runs)
        self.varied = {key for arm in self.design.arms for key in arm.settings}
        varied = self.varied | set(spec.search.space if spec.search else ())
        user_workload.check_used(spec, varied)
        if not is_registered(spec.workload) and study.bundle is None:
            check_read(spec, varied, study.folder)

        self.index = Index(store.disk)
        self.index.check_sizes()
        self.previous_manifest, self.previous = _last_version(store, spec.name)
        self.staleness = Staleness(store.disk, Contents(self.project, Hasher()), policy.elsewhere)
        self.versions = Versions(self.staleness, policy.accept_stale)
        self.arms: dict[str, Arm] = {}
        self.runs: dict[str, list[PlannedRun]] = {}
        """By arm."""
        self.tasks: dict[str, Task] = {}
        self.stale: dict[str, Record] = {}
        """By the id of a run to compute: the stored one that would have served, but for a change."""
        self.accepted_stale: dict[str, str] = {}
        self.data: dict[str, DataFile] = {}
        """By path, as the study writes it."""
        self._previous_ids = {run.run_id for run in self.previous}
        self.candidates = Candidates(store, self.index, self._previous_ids)
        self._ids: dict[str, str] = {}
        """By recipe."""
        self._arms_of: dict[str, set[str]] = defaultdict(set)
        self._environment = {
            "packages": sorted(spec.packages),
            "versions": {item.uri: str(item.version) for item in spec.inputs if not isinstance(item, str)},
        }
        self._training_runs = 0
        self._likely: list[str] | None = None
        if not spec.search:
            for arm in self.design.arms:
                self.add(arm, self.design.configs[arm.name])

    def done(self, run_id: str) -> Record | None:
        record = self.index.results.get(run_id)
        return record if record is not None and record.status == "done" else None

    def final_failure(self, run_id: str) -> Record | None:
        """A stored run that has no result and would have none again, such as one that diverged."""
        record = self.candidates.records.get(run_id)
        return record if record is not None and record.status == "failed" else None

    def add(self, arm: Arm, config: Mapping[str, Any]) -> list[PlannedRun]:
        """An arm of the same name is replaced, and keeps its place."""
        runs = self.identify(arm, self.stages_of(arm.name, config))
        self._training_runs -= sum(run.kind == "train" for run in self.runs.get(arm.name, ()))
        self._training_runs += sum(run.kind == "train" for run in runs)
        designs.refuse_beyond_limit(self._training_runs)
        self.arms[arm.name] = self._with_unchanged_settings(arm, config)
        self.runs[arm.name] = runs
        for run in runs:
            self._arms_of[run.run_id].add(arm.name)
        return runs

    def remove(self, arm: str) -> None:
        del self.arms[arm]
        self._training_runs -= sum(run.kind == "train" for run in self.runs.pop(arm))

    def stages_of(self, arm: str, config: Mapping[str, Any]) -> list[Stage]:
        try:
            return self.stages.of(config)
        except InputError as error:
            raise InputError(f"{error} (in the arm {arm})" if arm != designs.ONLY_ARM else error) from None

    def _with_unchanged_settings(self, arm: Arm, config: Mapping[str, Any]) -> Arm:
        """So that a column of the study's view has a value for the arms that leave the setting alone."""
        if not (unset := sorted(self.varied - arm.settings.keys())):
            return arm
        resolved = self.stages.resolved(config)
        values = {key: value for key in unset if (value := keys.lookup(resolved, key)) is not keys.MISSING}
        return arm.model_copy(update={"settings": arm.settings | values})

    def identify(self, arm: Arm, stages: list[Stage]) -> list[PlannedRun]:
        """An arm's runs, each after those that it needs. Their tasks are kept."""
        needed = {name for stage in stages if stage.kind == "train" for name in stage.needs}
        known: dict[tuple[str, int | None], PlannedRun] = {}
        folds = self.study.spec.folds
        for stage in stages:
            self.project.anchors.update(package_of(stage))
            config, shown = canonical(stage.config), canonical(hidden(stage.config))
            data = {"data": {name: self.data_file(path).digest for name, path in stage.files.items()}}
            origins = data | self._environment
            entry = stage.command or stage.function.split(":")
            base = digest([entry, stage.shown_as, config, origins, *([stage.stop] if stage.stop else [])])
            for number in arm.seeds if stage.kind == "train" else [None]:
                seed, fold = divmod(number, folds) if folds and number is not None else (number, None)
                needs = {name: known.get((name, number)) or known[name, None] for name in stage.needs}
                draw = seed if fold is None else [seed, fold]
                recipe = digest([base, draw, [run.recipe for run in needs.values()]])
                # Studies list the recipe as 0.1 hashed it, where two files of one name are alike.
                exact = digest(
                    [recipe, stage.script, [self.tasks[run.run_id].recipe for run in needs.values()]]
                )
                if exact not in self._ids:
                    run_id = self._ids[exact] = self._choose(stage, exact, recipe)
                    place = f"seed-{seed}" if fold is None else f"seed-{seed}/fold-{fold}"
                    title = stage.name if seed is None else f"{arm.name}/{place}/{stage.name}"
                    upstream = {name: run.run_id for name, run in needs.items()}
                    self.tasks[run_id] = Task(run_id, exact, title, stage, seed or 0, upstream, fold)
                known[stage.name, number] = PlannedRun(
                    arm=arm.name,
                    stage=stage.shown_as,
                    kind=stage.kind,
                    seed=number or 0,
                    run_id=self._ids[exact],
                    prefix=stage.prefix,
                    final=stage.name not in needed,
                    config=shown,
                    recipe=recipe,
                    origins=canonical(origins),
                )
        return list(known.values())

    def data_file(self, written: str) -> DataFile:
        if written not in self.data:
            path = str(self.study.locate(written))
            hasher = self.staleness.contents.hasher
            data, reads = hash_data(path, self.project.original(path), written, hasher)
            self.data[written], self.project.anchors[data.anchor] = data, path
            self.staleness.names[data.anchor] = written
            self.staleness.declare(reads)
        return self.data[written]

    def _choose(self, stage: Stage, exact: str, recipe: str) -> str:
        """The id of the stored run that serves, or else a new one."""
        stored = self.candidates.of(exact, recipe)
        usable = [record for record in stored if not self.outdated_versions(record)]
        holding = [record for record in usable if self.staleness.holds(record.run_id, record.reads)]
        is_served = any(record.has_ended for record in holding)
        own = [] if is_served else [record for record in stored if self._is_own(record, exact, len(stored))]
        if self.policy.accept_stale:
            for record in [record for record in own if record in usable and record not in holding][:1]:
                self.staleness.accept(record.run_id, record.reads, lambda: self.likely_reads(stage))
                holding.insert(0, record)
        decisive = self.study.spec.decisive
        holding.sort(key=lambda record: (not record.has_ended, is_outdated(record, stage, decisive)))
        for record in holding:
            self.versions.notice(record)
        for record in holding:
            if self.staleness.admit(self.standing(record).values()) is None:
                record = self.as_read_now(record, stage, exact)
                self.versions.add(record)
                if changes := [c for own_id in self.standing(record) for c in self.staleness.changes(own_id)]:
                    self.accepted_stale[record.run_id] = changes[0]
                return record.run_id
        run_id = self.new_id(exact)
        if own:
            self.stale[run_id] = own[0]
        return run_id

    def as_read_now(self, record: Record, stage: Stage, exact: str) -> Record:
        """Itself, or a copy with the metrics that this study reads from it."""
        decisive = self.study.spec.decisive
        if not is_outdated(record, stage, decisive):
            return record
        run_id = digest([record.run_id, stage.read, stage.must_report, decisive])
        try:
            copies = [
                read_again(self.store, one, stage, decisive, run_id, exact)
                for one in ([record] if record.has_ended else self.store.unfinished(record.run_id)[::-1])
            ]
        except (OSError, DamagedFileError) as error:
            raise InputError(f"stored output can't be read again: {error}") from error
        copy = self.candidates.records[run_id] = copies[-1]
        if copy.has_ended:
            self.index.results[run_id] = copy
        for own, other in self.standing(record).items():
            if own != other:
                self.staleness.add_stand_in(run_id, own, other)
        return copy

    def standing(self, record: Record) -> dict[str, str]:
        return self.staleness.standing(record.run_id, record.reads)

    def outdated_versions(self, record: Record) -> list[str]:
        wanted = self.policy.versions
        return [name for name, version in record.versions.items() if wanted.get(name, version) != version]

    def _is_own(self, record: Record, exact: str, rivals: int) -> bool:
        """Of this study or this folder, and not of another project with the same names."""
        if record.run_id in self._previous_ids or record.recipe is None:
            return True
        return record.run_id in itertools.islice(self._id_series(exact), 2 * rivals + CLEANED_IDS)

    def _id_series(self, exact: str) -> Iterator[str]:
        # By folder, so that two projects that run at the same time in one store don't take the same id.
        return (digest([exact, self.project.folder, number]) for number in itertools.count())

    def new_id(self, exact: str) -> str:
        taken = self.candidates.records
        return next(key for key in self._id_series(exact) if key not in taken and key not in self.tasks)

    def move(self, old: str, new: str, dependants: Iterable[str]) -> None:
        """A run takes another id, since its own has come to hold a result that this table can't use."""
        task = self.tasks[new] = replace(self.tasks[old], run_id=new)
        self._ids[task.recipe] = new
        for arm in self._arms_of[old] & self.runs.keys():
            self.runs[arm] = [
                run._replace(run_id=new) if run.run_id == old else run for run in self.runs[arm]
            ]
        self._arms_of[new] = self._arms_of.pop(old)
        for needs in (self.tasks[run_id].needs for run_id in dependants):
            needs.update({name: new for name, run_id in needs.items() if run_id == old})

    def likely_reads(self, stage: Stage) -> list[str]:
        """What to watch for a run that didn't record its reads."""
        for anchor in package_of(stage):
            return [f"file:{anchor}{name}" for name, _ in files_in(self.project.anchored(anchor))]
        if self._likely is None:
            folder = self.project.original(self.project.folder)
            paths = map(str, likely_inputs(Path(folder), keys.texts_in(self.study.raw)))
            files = {path + name for path in paths for name, _ in files_in(path)}
            self._likely = sorted(f"file:{os.path.relpath(file, folder)}" for file in files)
        return self._likely


def _project(study: Study, store: Store) -> Project:
    if study.bundle is not None:
        return Project.of_bundle(study.bundle, store.uri)
    shared = tuple(os.path.normpath(study.folder / Path(path).expanduser()) for path in study.spec.shared)
    for written, path in zip(study.spec.shared, shared, strict=True):
        if study.folder.is_relative_to(path):
            raise InputError(f"shared: {written!r} holds the study's own folder; name the folders within it")
    outermost = [path for path in shared if not any(path.startswith(f"{other}/") for other in shared)]
    return Project(str(study.folder), shared=tuple(dict.fromkeys(outermost)), store=store.uri)


def _last_version(store: Store, name: str) -> tuple[Manifest | None, list[PlannedRun]]:
    try:
        manifest, table = store.study(name)
    except InputError:
        return None, []
    return manifest, planned_runs(table)
