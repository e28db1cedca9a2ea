"""Brings the store up to date with a study. To start, resume, extend and repeat one are all this."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass

from cluster.jobs import STARTED
from cluster.work import ClusterError
from core.errors import InputError
from studies.execution.schedule import Schedule
from studies.plan.plan import Plan
from studies.plan.publishing import Publisher
from studies.search.search import Search
from studies.spec.loading import Study
from studies.store.index import MOST_SEGMENTS
from studies.store.presence import driving
from studies.store.running import forget_ended
from studies.store.store import Store

PUBLISH_SECONDS = 2.0
MOST_CAUSES = 10
MOST_TRACEBACKS = 2


@dataclass(frozen=True)
class Summary:
    computed: int
    reused: int
    failed: dict[str, str]
    """Errors, by the run's name."""
    interrupted: bool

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
        counts += f", {len(self.failed)} failed (`ablata status` lists them)." if self.failed else "."
        return "\n".join(
            [*lines, counts + (" Stopped; the same command goes on from here." if self.interrupted else "")]
        )


class Session:
    def __init__(self, study: Study, store: Store, accept_stale: bool = False) -> None:
        """Plans the study, and so refuses bad input."""
        name = study.spec.name
        for other in store.studies():
            if other != name and other.casefold() == name.casefold():
                raise InputError(f"the store has a study {other!r}, which SQL can't tell from {name!r}")
        self.plan = plan = Plan(study, store, accept_stale)
        self.schedule, search = Schedule(plan), study.spec.search
        self.searches = [Search(self.schedule, search, arm) for arm in plan.design.arms if search]
        for searching in self.searches:
            searching.resume()
        for run_id in plan.tasks if not search else ():
            self.schedule.add(run_id)
        self._publisher, self._published = Publisher(plan), 0.0
        self._sign = ""

    @property
    def has_work(self) -> bool:
        return bool(self.schedule.open) or not all(search.exhausted for search in self.searches)

    def run(self, address: str | None = None) -> Summary:
        plan, schedule = self.plan, self.schedule
        try:
            plan.store.create()
            with self._claiming():
                for marker in plan.index.damaged:
                    plan.store.disk.delete(marker)
                busy = self.has_work
                try:
                    interrupted = self._compute(address) if busy else False
                finally:
                    if not busy or self._published:
                        self._tidy_up()
        except ClusterError as error:
            raise InputError(str(error)) from error
        except OSError as error:
            raise InputError(f"can't use the store {plan.store.uri}: {error}") from error
        trained = {run.run_id for runs in plan.runs.values() for run in runs if run.kind == "train"}
        computed = len(trained & schedule.computed)
        return Summary(
            computed=computed,
            reused=sum(plan.done(run_id) is not None for run_id in trained) - computed,
            failed={plan.tasks[run_id].title: error for run_id, error in schedule.failed.items()},
            interrupted=interrupted,
        )

    @contextlib.contextmanager
    def _claiming(self) -> Iterator[None]:
        plan = self.plan
        with driving(plan.store.disk, None if self.searches else plan.tasks.keys()) as self._sign:
            markers = {f"results/{name}" for name in plan.store.disk.list("results")}
            for run_id, result in list(plan.index.results.items()):
                # `clean` came between planning and the claim.
                if result.record.marker not in markers:
                    del plan.index.results[run_id]
                    if run_id in plan.tasks and not self.searches:
                        self.schedule.add(run_id)
            yield

    def _compute(self, address: str | None) -> bool:
        from studies.execution.console import on_signals, quiet_console
        from studies.shipping.site import cluster_for

        with (
            quiet_console(self.plan.store) as console,
            cluster_for(self.plan, address, self._sign) as (cluster, site),
        ):
            from cluster.driver import drive
            from studies.execution.dispatch import Dispatcher
            from studies.execution.progress import Progress

            dispatcher = Dispatcher(self.schedule, cluster.possible_nodes(), self.searches)
            dispatcher.site = site
            self.publish()
            if site is not None:
                print(f"{STARTED}.", file=console, flush=True)
            progress = Progress(
                self.schedule,
                dispatcher,
                lambda: sum(search.runs_to_come for search in self.searches),
                console,
            )
            dispatcher.on_tick += [progress.update, self._publish_now_and_then]
            try:
                with on_signals(dispatcher.stop):
                    drive(dispatcher, cluster.spare_requests)
            finally:
                progress.close()
                dispatcher.close()
        return dispatcher.stopping

    def publish(self) -> None:
        self._publisher.publish({search.arm.name: search.record() for search in self.searches})
        self._published = time.monotonic()

    def _publish_now_and_then(self) -> None:
        if self.searches and time.monotonic() - self._published > PUBLISH_SECONDS:
            self.publish()

    def _tidy_up(self) -> None:
        self.publish()
        index = self.plan.index
        index.compact(merge=len(index.segments) >= MOST_SEGMENTS)
        forget_ended(self.plan.store.disk, lambda run_id: self.plan.done(run_id) is not None)
