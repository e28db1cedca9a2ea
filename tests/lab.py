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

from cluster.work import Resources
from studies.execution import worker
from studies.execution.dispatch import Dispatcher
from studies.execution.session import Session
from studies.results import Results
from studies.spec import yaml
from studies.spec.loading import load_study
from studies.store.store import Store

ABLATA = str(Path(sys.executable).with_name("ablata"))

COUNTING = """
import json, os

def note(*what):
    with open(os.environ["LAB_CALLS"], "a") as file:
        print(json.dumps(what, sort_keys=True), file=file)
"""


class CrashError(Exception):
    """The driver dies."""


class Lab:
    def __init__(self, folder):
        self.folder, self.store = folder, folder / "results"
        self._calls = folder / "calls.txt"
        self._calls.touch()
        self.environment = {"LAB_CALLS": str(self._calls)}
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

    def session(self, *changes, accept_stale=False):
        return Session(load_study(self.folder / "study.yaml", changes), Store(self.store), accept_stale)

    def run(self, *changes, accept_stale=False, node=None, workers=2, crash_after=None):
        """The real dispatcher and worker code, with the workers taking turns in this process."""

        def compute(session, address):
            dispatcher = Dispatcher(session.schedule, [node or Resources(1)], session.searches)
            session.publish()
            self.jobs, held = [], []
            while not dispatcher.finished:
                for size in dispatcher.demand():
                    while len(held) < workers and (job := dispatcher.take(size, 1)):
                        held.append(job)
                if not held:
                    assert dispatcher.finished, "nothing is ready, and yet the study isn't finished"
                    break
                self.jobs.append(job := held.pop(0))
                report = pickle.loads(pickle.dumps(job))()
                if len(self.jobs) == crash_after:
                    session._published = 0
                    raise CrashError
                dispatcher.complete(job, report)
            return False

        try:
            with (
                mock.patch.object(Session, "_compute", compute),
                mock.patch.dict(os.environ, self.environment),
            ):
                worker._user_imports.cache_clear()
                return self.session(*changes, accept_stale=accept_stale).run()
        finally:
            worker._store.cache_clear()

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
