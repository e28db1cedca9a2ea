"""Anyone's installed workload has the contract that the built-in ones have."""

import subprocess
import sys

import pytest

PLUGIN = """
from core.workload import Settings, Stage, Workload

class Sizes(Settings):
    width: int = 2

def stages(settings):
    data = Stage("data", "gadgets.steps:prepare", {}, kind="data")
    return [data, Stage("fit", "gadgets.fit:train", settings.model_dump(), needs=("data",))]

def hello(name: str):
    print("hello", name)

WORKLOAD = Workload(Sizes, stages, direction=lambda metric: "max")
"""


def test_a_registered_workload_runs_brings_its_commands_and_follows_its_source(lab):
    site = lab.folder / "environment/site-packages"
    lab.environment["PYTHONPATH"] = str(site)
    lab.write(f"{site}/gadgets/__init__.py", PLUGIN)
    lab.write(f"{site}/gadgets/steps.py", "def prepare(config, run): (run.dir / 'x').write_text('10')")
    fit = "def train(config, run): return {'v': int((run.upstream / 'x').read_text()) * config['width'] + %d}"
    lab.write(f"{site}/gadgets/fit.py", fit % 0)
    lab.write(f"{site}/gadgets-1.dist-info/METADATA", "Name: gadgets\nVersion: 1\n")
    entries = "[ablata.workloads]\ngadgets = gadgets:WORKLOAD\n[ablata.commands]\nhello = gadgets:hello\n"
    lab.write(f"{site}/gadgets-1.dist-info/entry_points.txt", entries)
    lab.study(workload="gadgets", grid={"width": [1, 2]}, seeds=1)
    assert "v ↑" in lab.ablata("run", "study.yaml").out
    assert lab.values() == [10, 20]
    assert lab.ablata("hello", "you").out == "hello you\n"
    assert "did you mean 'width'" in lab.ablata("plan", "study.yaml", "--set=config.widht=1", status=2).err

    lab.write(f"{site}/gadgets/fit.py", fit % 1)
    planned = lab.ablata("plan", "study.yaml").out
    assert "fit: 2 stale (width=1; width=2): gadgets/fit.py changed" in planned
    assert "data:" not in planned


@pytest.mark.parametrize("folder", ["core", "cluster"])
@pytest.mark.parametrize("with_init", [False, True])
def test_installing_ablata_changes_nothing_for_a_project_with_a_folder_of_our_name(lab, folder, with_init):
    lab.write(f"{folder}/model.py", "V = 7")
    lab.write(f"{folder}/{'__init__' if with_init else 'other'}.py", "")
    lab.write("train.py", f"import json\nfrom {folder}.model import V\nprint(json.dumps({{'v': V}}))")
    assert subprocess.check_output([sys.executable, "train.py"], cwd=lab.folder) == b'{"v": 7}\n'
    lab.study(workload=["python", "train.py"], seeds=1)
    lab.run()
    assert lab.values() == [7]

    lab.write("drive.py", "import studies\nprint(studies.open('results').studies())")
    driven = subprocess.run([sys.executable, "drive.py"], cwd=lab.folder, capture_output=True, text=True)
    assert "hides a part of Ablata's own" in driven.stderr if with_init else driven.stdout == "['study']\n"
