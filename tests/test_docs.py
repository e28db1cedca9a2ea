"""The manual's examples. Those of docs/tables.md are in studies/test_results.py."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from studies.cli.main import build_app
from studies.results import Results
from studies.spec import yaml
from studies.spec.loading import load_study, presets

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pages
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_command_that_is_shown_parses():
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", "").splitlines()
    ]
    parts = [part for line in lines for part in line.split(" && ")]
    commands = [shlex.split(part, comments=True)[1:] for part in parts if part.startswith("ablata ")]
    assert len(commands) > 20
    for words in commands:
        command = typer.main.get_command(build_app())
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)


def test_every_study_file_that_is_shown_loads(lab):
    shown = [
        text
        for page in PAGES
        for text in blocks(page, "yaml")
        if re.search("^(workload|stages):", text, re.M)
    ]
    assert len(shown) > 5
    for text in shown:
        assert load_study(lab.write("study.yaml", text)).spec.name


@pytest.mark.parametrize("name", presets())
def test_a_preset_plans(name, lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    lab.write("stripped.gz", "")
    lab.write("study.yaml", yaml.dump({"extends": name}))
    assert lab.session().has_work


def test_the_readmes_study_finds_that_the_hidden_layer_matters(lab):
    lab.write("train.py", blocks("README.md", "python")[0])
    lab.write("study.yaml", blocks("README.md", "yaml")[0])
    assert not lab.run().failed
    verdicts = {row["arm"]: row["verdict"] for row in Results(lab.store).compare().to_pylist()}
    assert verdicts["without-relu"] == "worse"


def test_the_functions_of_the_workloads_page_run(lab):
    function, script = blocks("docs/workloads.md", "python")
    lab.write("train.py", function)
    lab.study(config={"lr": 5})
    lab.run()
    assert lab.sql("SELECT loss FROM study") == [(0.05,), (0.05,)]

    lab.write("script.py", script)
    subprocess.run([sys.executable, "script.py"], cwd=lab.folder, check=True)
    assert lab.sql("SELECT x, avg(loss) FROM bowl GROUP BY x ORDER BY x") == [
        (0, pytest.approx(1.01)),
        (1, pytest.approx(0.01)),
    ]


def test_the_digits_example_ablates_and_searches(lab):
    shutil.copytree(ROOT / "examples/digits", lab.folder, dirs_exist_ok=True)
    shutil.copy(lab.folder / "ablation.yaml", lab.folder / "study.yaml")
    assert lab.run("seeds=2", "config.epochs=6").computed == 10
    accuracies = dict(lab.sql("SELECT arm, avg(accuracy) FROM digits GROUP BY arm"))
    assert accuracies["all"] > max(0.93, accuracies["without-momentum"])

    shutil.copy(lab.folder / "search.yaml", lab.folder / "study.yaml")
    assert not lab.run("seeds=1", "config.epochs=6", "search.trials=6", "search.confirm=1").failed
    assert {status for (status,) in lab.sql("SELECT status FROM runs")} == {"done", "pruned"}
    assert lab.sql("""SELECT accuracy > 0.9 FROM "digits-search" WHERE arm = 'best'""") == [(True,)]
