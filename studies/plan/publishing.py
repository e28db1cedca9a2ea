"""Stores a plan as the study's current version, which is what readers go by."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime

from studies.plan.plan import Plan
from studies.plan.provenance import git_state, library_versions
from studies.plan.reading import reading_fields
from studies.spec.secrets import hidden, hidden_study, without_secrets
from studies.store.manifest import Manifest, Provenance, SearchRecord
from studies.store.store import PlannedRun

log = logging.getLogger(__name__)


class Publisher:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._last = plan.previous_manifest, plan.previous
        self._written: str | None = None
        self._git = plan.study.git or git_state(plan.study.folder)

    def publish(self, searches: Mapping[str, SearchRecord]) -> None:
        """Earlier versions are kept, but for those that this driver wrote as its search went along."""
        plan = self._plan
        runs = [run for runs in plan.runs.values() for run in runs]
        manifest = self.manifest(runs, searches)
        last_manifest, last_runs = self._last
        # A study that is only looked at again keeps the commit and versions that it was computed with.
        occasion = {"created": manifest.created, "provenance": manifest.provenance}
        if last_manifest and runs == last_runs and last_manifest.model_copy(update=occasion) == manifest:
            return
        if last_manifest and last_manifest.file and manifest.file not in (None, last_manifest.file):
            log.warning(
                "The store's study %r was that of %s, whose runs stay in the store. Give each its own `name`"
                " to see both.",
                manifest.name,
                last_manifest.file,
            )
        outdated, self._written = self._written, plan.store.save_study(manifest, runs)
        self._last = manifest, runs
        if outdated:
            plan.store.disk.delete(outdated)

    def manifest(self, runs: list[PlannedRun], searches: Mapping[str, SearchRecord]) -> Manifest:
        plan, spec = self._plan, self._plan.study.spec
        return Manifest(
            name=spec.name,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            spec=hidden_study(plan.study.raw),
            file=str(plan.study.file) if plan.study.file else None,
            is_changed=plan.study.is_changed,
            workload=without_secrets(plan.stages.name, plan.study.raw),
            design=plan.design.ablation,
            components=plan.design.components,
            grid=spec.grid or {},
            arms=[arm.model_copy(update={"settings": hidden(arm.settings)}) for arm in plan.arms.values()],
            baseline=plan.design.baseline,
            folds=spec.folds,
            looks=spec.looks,
            **reading_fields(spec),
            accepted_stale={
                run.run_id: change for run in runs if (change := plan.accepted_stale.get(run.run_id))
            },
            searches=dict(searches),
            provenance=Provenance(
                versions=library_versions(),
                git_commit=self._git[0],
                git_dirty=self._git[1],
                data_hashes={path: file.digest for path, file in plan.data.items()},
            ),
        )
