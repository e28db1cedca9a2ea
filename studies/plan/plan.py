"""The runs of a study, each with its identity.

A run's id is a hash of its *recipe* (program, stage, settings, seed, data, packages), of its source, and of
the ids of the runs that it needs. Names, paths, resources and hardware stay out.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from core.errors import InputError
from studies.plan import designs
from studies.plan.digests import DataFile, canonical, current_digests, digest
from studies.plan.programs import Program
from studies.plan.stages import Step, stages_for
from studies.spec import keys
from studies.spec.loading import Study
from studies.spec.model import ResourceSpec
from studies.store.index import Index, Result
from studies.store.manifest import Arm, Manifest
from studies.store.store import PlannedRun, Store, planned_runs


@dataclass(frozen=True, eq=False)
class Task:
    """All that it takes to compute one run."""

    run_id: str
    title: str
    """The name that people know it by: that of the first arm to need it."""
    stage: str
    kind: str
    seed: int
    config: str
    program: Program
    needs: dict[str, str]
    """Run ids by stage name."""
    files: dict[str, DataFile]
    resources: ResourceSpec | None


class Plan:
    """Grows as a search adds arms."""

    def __init__(self, study: Study, store: Store, accept_stale: bool = False) -> None:
        self.study, self.store, spec = study, store, study.spec
        self.stages = stages_for(study)
        trials = spec.search.trials + spec.search.confirm if spec.search else 1
        self.design = designs.expand(
            spec, self.stages.defaults, self.stages.least_runs * spec.seed_count * trials
        )
        self.varied = {key for arm in self.design.arms for key in arm.settings}
        self.stages.check_used(self.varied | set(spec.search.space if spec.search else ()))

        self.index = Index(store.disk)
        self.index.check_sizes()
        self.previous_manifest, self.previous = _last_version(store, spec.name)
        self.arms: dict[str, Arm] = {}
        self.runs: dict[str, list[PlannedRun]] = {}
        """By arm."""
        self.tasks: dict[str, Task] = {}
        self.accepted_stale: dict[str, str] = {}
        self.data: dict[str, DataFile] = {}
        """By path, as the study writes it."""
        self.accept_stale = accept_stale
        self._earlier = {run.recipe: run.run_id for run in self.previous}
        self._accepted_before = self.previous_manifest.accepted_stale if self.previous_manifest else {}
        self._environment = {
            "packages": sorted(spec.packages),
            "versions": {item.uri: str(item.version) for item in spec.inputs if not isinstance(item, str)},
        }
        self._training_runs = 0
        if not spec.search:
            for arm in self.design.arms:
                self.add(arm, self.design.configs[arm.name])

    def done(self, run_id: str) -> Result | None:
        result = self.index.results.get(run_id)
        return result if result is not None and result.record.status == "done" else None

    def add(self, arm: Arm, config: Mapping[str, Any]) -> list[PlannedRun]:
        steps = self.steps(arm.name, config)
        runs = self.identify(arm, steps)
        self._training_runs += sum(run.kind == "train" for run in runs)
        designs.refuse_beyond_limit(self._training_runs)
        self.arms[arm.name] = self._with_unchanged_settings(arm, config)
        self.runs[arm.name] = runs
        return runs

    def remove(self, arm: str) -> None:
        del self.arms[arm]
        self._training_runs -= sum(run.kind == "train" for run in self.runs.pop(arm))

    def steps(self, arm: str, config: Mapping[str, Any]) -> list[Step]:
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

    def identify(self, arm: Arm, steps: list[Step]) -> list[PlannedRun]:
        """An arm's runs, each after those that it needs. Their tasks are kept."""
        needed = {name for step in steps if step.stage.kind == "train" for name in step.stage.needs}
        known: dict[tuple[str, int | None], PlannedRun] = {}
        for stage, shown_as, program, resources in steps:
            config = canonical(stage.config)
            files = {name: self._data_file(path) for name, path in stage.files.items()}
            data = {"data": {name: file.digest for name, file in files.items()}} | self._environment
            origins = canonical(data | {"source": program.digests})
            recipe_base, source = digest([program.entry, shown_as, config, data]), digest(program.digests)
            for seed in arm.seeds if stage.kind == "train" else [None]:
                needs = {name: known.get((name, seed)) or known[name, None] for name in stage.needs}
                upstream = {name: run.run_id for name, run in needs.items()}
                recipe = digest([recipe_base, seed, [run.recipe for run in needs.values()]])
                run_id = self._settled_id(digest([recipe, source, list(upstream.values())]), recipe)
                known[stage.name, seed] = PlannedRun(
                    arm.name, shown_as, stage.kind, seed or 0, run_id, stage.prefix,
                    stage.name not in needed, False, config, recipe, origins,
                )  # fmt: skip
                if run_id not in self.tasks:
                    title = stage.name if seed is None else f"{arm.name}/seed-{seed}/{stage.name}"
                    self.tasks[run_id] = Task(
                        run_id, title, shown_as, stage.kind, seed or 0, config,
                        program, upstream, files, resources,
                    )  # fmt: skip
        return list(known.values())

    def _data_file(self, path: str) -> DataFile:
        if path not in self.data:
            self.data[path] = DataFile.read(self.study.locate(path), path)
        return self.data[path]

    def _settled_id(self, run_id: str, recipe: str) -> str:
        """The id, unless a result under it is known to be stale, or a stale one has been accepted."""
        while (result := self.done(run_id)) and (then := result.record.late_sources):
            now = current_digests(self.study.folder, list(then))
            if now == then:
                break
            run_id = digest([run_id, now])
        if self.done(run_id):
            return run_id
        kept = self._accepted_before.get(run_id)
        if kept is None and self.accept_stale:
            kept = self._earlier.get(recipe)
        if kept is None or not self.done(kept):
            return run_id
        self.accepted_stale[run_id] = kept
        return kept


def _last_version(store: Store, name: str) -> tuple[Manifest | None, list[PlannedRun]]:
    try:
        manifest, table = store.study(name)
    except InputError:
        return None, []
    return manifest, planned_runs(table)
