"""Studies of functions that no file holds."""

import subprocess
import sys
import threading
import time

import nbformat
import pytest
from nbclient import NotebookClient

from core.errors import InputError
from studies.plan import pickling

HELPER = "def helper(x):\n    return SCALE * x + {}"
TRAIN = """
import studies, time
from lab_notes import note
SCALE = 10

def train(config, run):
    note(config["x"])
    time.sleep(config.get("sleep", 0))
    return {"v": helper(config["x"]) + run.seed}

study = {"name": "mine", "workload": train, "grid": {"x": [1, 2]}, "seeds": 2, "metrics": {"v": "min"}}
"""


def test_a_notebook_runs_a_study_edits_a_helper_and_shows_the_new_table(lab, monkeypatch):
    cells = {
        "define": HELPER.format(100) + TRAIN,
        "first": "results = studies.run(study)\nresults.table()",
        "again": HELPER.format(100) + "  # A comment.\nstudies.run(study);",
        "edit": HELPER.format(700) + "\nstudies.run(study).table()",
        "fail": "studies.run(study | {'workload': lambda config: 1 / 0, 'seeds': 1})",
        "interrupt": "studies.run(study | {'config': {'sleep': 600}})",
        "after": "print(SCALE)",
    }
    monkeypatch.setenv(*next(iter(lab.environment.items())))
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(source) for source in cells.values()]
    )
    client = NotebookClient(notebook, allow_errors=True, resources={"metadata": {"path": lab.folder}})

    def interrupt_twice():
        deadline = time.monotonic() + 500
        while len((lab.folder / "calls.txt").read_text().split()) <= 8 and time.monotonic() < deadline:
            time.sleep(0.1)
        for _ in range(2):
            client.km.provisioner.process.send_signal(2)
            time.sleep(1)

    threading.Thread(target=interrupt_twice, daemon=True).start()
    client.execute()
    outputs = {name: cell.outputs for name, cell in zip(cells, notebook.cells, strict=True)}

    def printed(name):
        return "".join(output.text for output in outputs[name] if output.output_type == "stream")

    assert printed("first") == printed("edit") == "Runs: 4 computed, 0 already stored.\n"
    assert printed("again") == "Runs: 0 computed, 4 already stored.\n"
    assert "110.5" in outputs["first"][-1].data["text/html"]
    assert "710.5" in outputs["edit"][-1].data["text/html"]
    assert [output.output_type for output in outputs["first"]] == ["display_data", "stream", "execute_result"]
    assert outputs["fail"][-1].ename == "RunsFailedError"
    assert "ZeroDivisionError" in outputs["fail"][-1].evalue
    assert outputs["interrupt"][-1].ename == "KeyboardInterrupt"
    assert "Stopped; the same command goes on" in printed("interrupt")
    assert printed("after") == "10\n"


SESSION = """
import dataclasses, functools, numpy as np, torch
from studies.plan import pickling
UNUSED, NAMES, DATA = object(), {"a", "b", "c"}, (np.arange(3), torch.ones(2))
@dataclasses.dataclass
class Settings:
    width: int = 8
class Net(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) + count(2)
def count(n):
    return n and count(n - 1) + len(NAMES)
def train(config, scale=1):
    return Net(Settings().width, 1), [item for item in DATA], config.UNUSED
with pickling.named(functools.partial(train, scale=2)) as name:
    print(name)
"""


def test_a_functions_identity_holds_across_kernels_and_follows_all_that_it_uses():
    same = [("\ndef count", "\n\n# Counts.\ndef count"), ("object()", "5")]
    other = [
        ('"c"', '"d"'),
        ("arange(3)", "arange(4)"),
        ("ones", "zeros"),
        ("= 8", "= 9"),
        ("n - 1", "n - 2"),
    ]
    other += [("+ count(2)", "- count(2)"), ("scale=2", "scale=3")]
    sources = [SESSION, *(SESSION.replace(*edit) for edit in same + other)]
    first, *names = (
        name
        for group in (sources[:1], sources[1:])
        for name in subprocess.check_output([sys.executable, "-c", "\n".join(group)], text=True).split()
    )
    assert names[: len(same)] == [first] * len(same)
    assert len({first, *names}) == 1 + len(other)


def test_a_global_that_cannot_travel_is_named():
    space = {"LOCK": threading.Lock()}
    exec("def helper(): return LOCK\ndef train(config): return helper()", space)
    with pytest.raises(InputError, match="through helper > LOCK"), pickling.named(space["train"]):
        pass
