"""Brings the store up to date with a study. To start, resume, extend and repeat one are all this."""

import contextlib
import logging
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cluster.connection import Cluster, connection
from cluster.jobs import STARTED
from cluster.machine import refuse_unsupported
from cluster.work import ClusterError, Resources
from core.errors import InputError
from studies.execution.rounds import Rounds
from studies.execution.summary import Summary
from studies.execution.unreported import Unreported
from studies.plan.explaining import briefly, explain
from studies.plan.plan import Plan, Policy
from studies.plan.publishing import Publisher
from studies.plan.schedule import Schedule
from studies.plan.staleness import is_of_the_machine
from studies.reads.libraries import installed
from studies.search.search import Search
from studies.spec.loading import Study
from studies.store.compacting import compacting
from studies.store.index import MOST_SEGMENTS
from studies.store.presence import driving
from studies.store.running import forget_ended
from studies.store.store import Store

if TYPE_CHECKING:
    from studies.execution.dispatch import Dispatcher
    from studies.shipping.bundle import Delivery

log = logging.getLogger(__name__)

PUBLISH_SECONDS = 2.0


class Session:
    def __init__(
        self, study: Study, store: Store, accept_stale: bool = False, recompute: bool = False
    ) -> None:
        """Plans the study, and so refuses bad input."""
        name = study.spec.name
        for other in store.studies():
            if other != name and other.casefold() == name.casefold():
                raise InputError(f"the store has a study {other!r}, which SQL can't tell from {name!r}")
        self._study, self._store, self._recompute = study, store, recompute
        self._published = 0.0
        self._claims = contextlib.ExitStack()
        self._sign = ""
        self._stopped: set[str] = set()
        """The runs that were under way when the study was stopped."""
        self._plan(Policy(accept_stale))
        if not study.spec.packages:
            self._plan_for(installed)

    def _plan(self, policy: Policy) -> None:
        self.plan = plan = Plan(self._study, self._store, policy)
        self.schedule, search = Schedule(plan), plan.study.spec.search
        self.searches = [Search(self.schedule, search, arm) for arm in plan.design.arms if search]
        for searching in self.searches:
            searching.resume()
        for run_id in plan.tasks if not search else ():
            self.schedule.add(run_id)
        self._publisher = Publisher(plan)
        Rounds(self.schedule, self._publisher)
        plan.staleness.contents.hasher.save(temporary=plan.project.bundle)

    def _plan_for(self, versions: Callable[[str], str | None]) -> None:
        """With `--recompute`, without the runs that had other versions than these."""
        if self._recompute:
            self._plan(replace(self.plan.policy, versions=self.plan.versions.wanted(versions)))

    @property
    def has_work(self) -> bool:
        return bool(self.schedule.open) or not all(search.exhausted for search in self.searches)

    def check_versions(self, versions: Callable[[str], str | None] = installed) -> None:
        """A finished study stays finished, whatever is installed by now."""
        self.plan.versions.check(self.plan.versions.present(versions) if self.has_work else {})

    def run(self, address: str | None = None) -> Summary:
        store = self._store
        if address is None and not self._study.spec.packages:
            self.check_versions()
        try:
            refuse_unsupported()
            store.create()
            with self._claims:
                self._claim()
                for marker in self.plan.index.damaged:
                    store.disk.delete(marker)
                if self._recompute and Unreported(self.schedule).forget():
                    self._plan(self.plan.policy)
                    self._claim()
                Unreported(self.schedule).check()
                busy = self.has_work or (self._recompute and bool(address or self._study.spec.packages))
                if not busy:
                    self.check_versions()
                try:
                    interrupted = self._compute(address) if busy else False
                finally:
                    if not busy or self._published:
                        self._tidy_up()
                Unreported(self.schedule).check()
        except ClusterError as error:
            raise InputError(str(error)) from error
        except OSError as error:
            raise InputError(f"can't use the store {store.uri}: {error}") from error
        return Summary.of(self.schedule, interrupted, self._stopped)

    def _claim(self) -> None:
        plan = self.plan
        used = None if self.searches or plan.study.spec.looks else plan.tasks.keys()
        self._sign = self._claims.enter_context(driving(plan.store.disk, used))
        markers = {f"results/{name}" for name in plan.store.disk.list("results")}
        for run_id, record in list(plan.index.results.items()):
            # `clean` came between planning and the claim.
            if record.marker not in markers:
                del plan.index.results[run_id]
                if run_id in plan.tasks and not self.searches:
                    self.schedule.add(run_id)

    def _compute(self, address: str | None) -> bool:
        from studies.execution.console import on_signals, quiet_console

        with quiet_console(self._store) as console, self._cluster(address) as (cluster, delivery):
            from cluster.driver import drive
            from studies.execution.nodes import with_working_gpus
            from studies.execution.progress import Progress

            nodes = with_working_gpus(self.plan, cluster.possible_nodes(), self._sign, address is None)
            dispatcher = self.dispatcher(nodes, delivery, is_remote=address is not None)
            self._say_what_is_stale()
            self.publish()
            if address is not None:
                print(f"{STARTED}.", file=console, flush=True)
            progress = Progress(
                self.schedule,
                dispatcher,
                lambda: sum(search.runs_to_come for search in self.searches),
                console,
            )
            dispatcher.on_tick += [progress.update, self._publish_now_and_then]

            def stop() -> None:
                self._stopped |= {task.run_id for work in list(dispatcher.assignments) for task in work.tasks}
                dispatcher.stop()

            try:
                with compacting(self.plan.index), on_signals(stop):
                    if self.has_work:
                        drive(dispatcher, cluster.spare_requests)
            finally:
                progress.close()
                dispatcher.close()
        return dispatcher.stopping

    def dispatcher(
        self, nodes: Sequence[Resources], delivery: "Delivery", is_remote: bool = False
    ) -> "Dispatcher":
        from studies.execution.dispatch import Dispatcher

        dispatcher = Dispatcher(
            self.schedule, nodes, delivery, self.searches, self._sign if is_remote else None
        )
        Unreported(self.schedule).watch(dispatcher)
        return dispatcher

    @contextlib.contextmanager
    def delivering(self, as_archive: bool = False) -> Iterator[tuple["Delivery", Path | None]]:
        """Also gives the archive that Ray is to ship, if there is one."""
        from studies.shipping.bundle import Bundle, ShippedStudy

        if isinstance(self._study, ShippedStudy):
            yield self._study.delivery, None
            return
        with tempfile.TemporaryDirectory(prefix="ablata-code-") as name:
            folder, bundle = Path(name).resolve(), Bundle(self.plan)
            if as_archive:
                yield bundle.write_archive(folder / "study.zip"), folder / "study.zip"
            else:
                yield bundle.write_snapshot(folder), None

    @contextlib.contextmanager
    def _cluster(self, address: str | None) -> Iterator[tuple[Cluster, "Delivery"]]:
        """A connected cluster, all of whose nodes have the study's files and reach its store."""
        packages = self._study.spec.packages
        with (
            self.delivering(as_archive=address is not None) as (delivery, archive),
            connection(address, packages, archive, log.warning) as cluster,
        ):
            if address is not None or packages:
                self._plan_for_the_nodes()
            yield cluster, delivery

    def _plan_for_the_nodes(self) -> None:
        """They may have other variables, libraries and files of their own than this process has."""
        from studies.execution.nodes import survey

        plan, staleness = self.plan, self.plan.staleness
        keys = {key for reads in staleness.loaded.values() for key in reads if is_of_the_machine(key)}
        found = survey(plan.store.uri, self._sign, keys, plan.versions.newest, bool(plan.study.spec.packages))
        if any(staleness.now(key) != value for key, value in found.reads):
            self._plan(replace(plan.policy, elsewhere=found.reads))
        self._plan_for(found.versions.get)
        if self.plan is not plan:
            self._claim()
        self.check_versions(found.versions.get)
        self.plan.staleness.ask_nodes = lambda keys: survey(plan.store.uri, self._sign, keys, (), False).reads

    def _say_what_is_stale(self) -> None:
        stale = [verdict for verdict in explain(self.plan) if verdict.run_id in self.plan.stale]
        if causes := Counter(
            {verdict.run_id: verdict.reason for verdict in stale if verdict.reason}.values()
        ):
            log.warning(
                "Stored runs that are computed again: %d, since %s. --accept-stale would keep them.",
                causes.total(),
                briefly(list(causes)),
            )
        for search in (search for search in self.searches if search.restart_causes):
            log.warning("The search of %s starts again: %s.", search.arm.name, briefly(search.restart_causes))

    def publish(self) -> None:
        self.plan.staleness.save()
        self._publisher.publish({search.arm.name: search.record() for search in self.searches})
        self._published, self.schedule.has_moved = time.monotonic(), False

    def _publish_now_and_then(self) -> None:
        if self.schedule.has_moved or (
            self.searches and time.monotonic() - self._published > PUBLISH_SECONDS
        ):
            with contextlib.suppress(OSError):  # Runs may be waiting for the store with their results.
                self.publish()

    def _tidy_up(self) -> None:
        self.publish()
        index = self.plan.index
        index.compact(merge=len(index.segments) >= MOST_SEGMENTS)
        forget_ended(self._store.disk, lambda run_id: self.plan.done(run_id) is not None)
