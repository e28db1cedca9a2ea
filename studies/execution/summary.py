"""What came of one `run`."""

from collections.abc import Collection
from dataclasses import dataclass

from studies.plan.schedule import Schedule
from studies.store.divergence import DIVERGED
from studies.store.records import PRUNED

MOST_CAUSES = 10
MOST_TRACEBACKS = 2


@dataclass(frozen=True)
class Summary:
    computed: int
    reused: int
    failed: dict[str, str]
    """Errors, by the run's name."""
    interrupted: bool
    diverged: int = 0
    pruned: int = 0
    """By their own code."""
    unsaved: int = 0
    """Runs that were stopped with no checkpoint."""

    @classmethod
    def of(cls, schedule: Schedule, interrupted: bool, stopped: Collection[str] = ()) -> "Summary":
        plan = schedule.plan
        trained = {run.run_id for runs in plan.runs.values() for run in runs if run.kind == "train"}
        computed = len(trained & schedule.computed)
        return cls(
            computed=computed,
            reused=sum(plan.done(run_id) is not None for run_id in trained) - computed,
            failed={
                plan.tasks[run_id].title: error
                for run_id, error in schedule.failed.items()
                if not error.startswith((DIVERGED, PRUNED))
            },
            interrupted=interrupted,
            unsaved=sum(not plan.done(key) and not plan.store.unfinished(key) for key in stopped),
            diverged=sum(error.startswith(DIVERGED) for error in schedule.failed.values()),
            pruned=sum(error.startswith(PRUNED) for error in schedule.failed.values()),
        )

    def __str__(self) -> str:
        """Each distinct error once, and the counts last."""
        runs_by_cause: dict[str, list[str]] = {}
        for title, error in self.failed.items():
            runs_by_cause.setdefault(error.partition("\n")[0], []).append(title)
        lines = []
        for number, (cause, titles) in enumerate(list(runs_by_cause.items())[:MOST_CAUSES]):
            others = f" and {len(titles) - 1} more" if len(titles) > 1 else ""
            lines.append(
                f"{titles[0]}{others} failed: {self.failed[titles[0]] if number < MOST_TRACEBACKS else cause}"
            )
        counts = f"Runs: {self.computed} computed, {self.reused} already stored"
        for word, count in (("diverged", self.diverged), ("pruned", self.pruned)):
            counts += f", {count} {word}" if count else ""
        counts += f", {len(self.failed)} failed (`ablata status` lists them)." if self.failed else "."
        if self.interrupted:
            counts += " Stopped; the same command goes on from here."
        if self.unsaved:
            counts += f" Runs with no checkpoint start over: {self.unsaved}."
            counts += " If your script resumes from files of its own, name them under `checkpoints`."
        return "\n".join([*lines, counts])
