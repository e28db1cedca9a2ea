"""A folder with a user's code, a study and a store, run through Ray or in this process."""

import os
import pickle
import subprocess
import sys
import textwrap
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest

from cluster.work import Resources
from studies.execution import worker
from studies.execution.session import Session
from studies.plan.explaining import explain
from studies.results import Results
from studies.sandbox.syscalls import filter_program
from studies.spec import yaml
from studies.spec.loading import load_study
from studies.store.store import Store

ABLATA = str(Path(sys.executable).with_name("ablata"))

# A variable with Ablata's prefix is no input, so a copy of a lab has the same runs.
COUNTING = """
import json, os

def note(*what):
    with open(os.environ["ABLATA_LAB_CALLS"], "a") as file:
        print(json.dumps(what, sort_keys=True), file=file)
"""

needs_seccomp = pytest.mark.skipif(filter_program() is None, reason="needs Linux 5.14 or later")


class CrashError(Exception):
    """The driver dies."""


class Lab:
    def __init__(self, folder):
        self.folder, self.store = folder, folder / "results"
        self._calls = folder / "calls.txt"
        self._calls.touch()
        self.environment = {"ABLATA_LAB_CALLS": str(self._calls)}
        self.write("lab_notes.py", COUNTING)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def study(self, **keys):
        defaults = {"name": "study", "seeds": 2} | (
            {} if "stages" in keys else {"workload": "train.py:train"}
        )
        return self.write("study.yaml", yaml.dump(defaults | keys))

    def session(self, *changes, **flags):
        with mock.patch.dict(os.environ, self.environment):
            return Session(load_study(self.folder / "study.yaml", changes), Store(self.store), **flags)

    def run(self, *changes, node=None, workers=2, crash_after=None, before_each=None, **flags):
        """The real dispatcher, worker and run processes, with the workers taking turns in this process."""

        def compute(session, address):
            with session.delivering() as (delivery, _):
                dispatcher = session.dispatcher([node or Resources(1)], delivery)
                session.publish()
                self.assignments, held = [], []
                while not dispatcher.finished:
                    for size in dispatcher.demand():
                        while len(held) < workers and (work := dispatcher.take(size, 1)):
                            held.append(work)
                    if not held:
                        assert dispatcher.finished, "nothing is ready, and yet the study isn't finished"
                        break
                    if before_each:
                        before_each(len(self.assignments))
                    self.assignments.append(work := held.pop(0))
                    outcomes = pickle.loads(pickle.dumps(work))()
                    if len(self.assignments) == crash_after:
                        session._published = 0
                        raise CrashError
                    if not dispatcher.complete(work, outcomes):
                        held.insert(0, work)
            return False

        with mock.patch.object(Session, "_compute", compute), mock.patch.dict(os.environ, self.environment):
            try:
                return self.session(*changes, **flags).run()
            finally:
                worker.parents().close()
                worker.parents.cache_clear()

    def reasons(self, *changes):
        """What `plan` would say of the runs."""
        with mock.patch.dict(os.environ, self.environment):
            return {(verdict.state, verdict.reason) for verdict in explain(self.session(*changes).plan)}

    def values(self, metric="v", study="study"):
        return [value for (value,) in self.sql(f'SELECT "{metric}" FROM "{study}" ORDER BY arm, seed')]

    def start(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        environment = os.environ | self.environment
        return subprocess.Popen([ABLATA, *arguments], cwd=self.folder, env=environment, text=True, **options)

    def ablata(self, *arguments, status=0):
        process = self.start(*arguments)
        process.out, process.err = process.communicate()
        assert process.returncode == status, process.err
        return process

    def calls(self):
        """What the user's code has noted since this was last asked."""
        lines = self._calls.read_text().splitlines()
        self._calls.write_text("")
        return Counter(lines)

    def wait_for_calls(self, count, process, seconds=300):
        deadline = time.monotonic() + seconds
        while len(self._calls.read_text().splitlines()) < count:
            assert process.poll() is None, process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def sql(self, query):
        return [tuple(row.values()) for row in Results(self.store).sql(query).to_pylist()]
