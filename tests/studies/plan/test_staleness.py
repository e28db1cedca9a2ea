"""A run is stale exactly when something that it read has changed."""

import os
import random
import shutil
import sqlite3
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cluster.work import Resources
from studies.results import Results
from tests.lab import CrashError, Lab, needs_seccomp

STORED = {("stored", "")}
INTERPOLATION = {"x": "${oc.env:SECRET_SCALE,1}"}
PRINTS = "import json\nprint(json.dumps({'v': %s}))"


def returning(expression, imports="os"):
    return f"import {imports}\ndef train(config, run):\n    return {{'v': {expression}}}"


def assert_follows(lab, edit, reason):
    """The study gives 1, and 2 after the edit."""
    assert not lab.run().failed
    assert (lab.values(), lab.reasons()) == ([1], STORED)
    edit()
    assert lab.reasons() == {("stale", reason)}
    assert not lab.run().failed
    assert (lab.values(), lab.reasons()) == ([2], STORED)


@pytest.mark.parametrize(
    "line", ["python train.py", "PYTHONPATH=. python -I train.py", "cd sub; python ../train.py"]
)
def test_a_script_that_a_shell_script_starts(project, line):
    project.write("run.sh", line)
    project.write("sub/empty", "")
    project.write("train.py", PRINTS % 1)
    project.study(workload=["sh", "run.sh"], seeds=1)
    assert_follows(project, lambda: project.write("train.py", PRINTS % 2), "train.py changed")


@pytest.mark.parametrize(
    "loading",
    ["import sys; sys.path.insert(0, '..'); from model import V", "exec(open('../model.py').read())"],
)
def test_code_from_the_folder_above(project, loading):
    project.write("../model.py", "V = 1")
    project.write("train.py", f"{loading}\n{PRINTS % 'V'}")
    project.study(workload=["python", "train.py"], seeds=1)
    assert_follows(project, lambda: project.write("../model.py", "V = 2"), "../model.py changed")


def write_database(path, value):
    path.unlink(missing_ok=True)
    with sqlite3.connect(path) as database:
        database.execute(f"CREATE TABLE t AS SELECT {value}")


def write_hdf5(path, value):
    with h5py.File(path, "w") as file:
        file["x"] = [value]


READERS = {
    "data.csv": ("os", "int(open(%s).read())", lambda path, v: path.write_text(str(v))),
    "conf.json": ("json", "json.load(open(%s))['x']", lambda path, v: path.write_text(f'{{"x": {v}}}')),
    "data.npy": ("numpy", "numpy.load(%s, mmap_mode='r')[0]", lambda path, v: np.save(path, [v])),
    "data.parquet": (
        "pyarrow.parquet as pq",
        "pq.ParquetFile(%s).read()[0][0].as_py()",
        lambda path, v: pq.write_table(pa.table({"x": [v]}), path),
    ),
    "data.db": ("sqlite3", "sqlite3.connect(%s).execute('SELECT * FROM t').fetchone()[0]", write_database),
    "data.h5": ("h5py", "h5py.File(%s)['x'][0]", write_hdf5),
    "data.txt": (
        "subprocess",
        "int(subprocess.check_output(['cat', %s]))",
        lambda p, v: p.write_text(str(v)),
    ),
}


@pytest.mark.parametrize("name", READERS)
def test_a_file_that_a_setting_names(project, name):
    imports, expression, write = READERS[name]
    project.write("train.py", returning(expression % "config['data']", imports))
    project.study(config={"data": name}, seeds=1)
    write(project.folder / name, 1)
    assert_follows(project, lambda: write(project.folder / name, 2), f"{name} changed")


@needs_seccomp
@pytest.mark.parametrize("name", ["data.csv", "data.db", "data.h5", "data.txt"])
def test_a_file_elsewhere_that_is_read_by_its_full_path(lab, tmp_path_factory, name):
    imports, expression, write = READERS[name]
    path = tmp_path_factory.mktemp("data") / name
    lab.write("train.py", returning(expression % repr(str(path)), imports))
    lab.study(seeds=1)
    write(path, 1)
    assert_follows(lab, lambda: write(path, 2), f"{path} changed")


@needs_seccomp
def test_a_link_that_comes_to_lead_elsewhere(lab, tmp_path_factory):
    places = [tmp_path_factory.mktemp("data") for _ in "12"]
    for value, place in enumerate(places, 1):
        (place / "x").write_text(str(value))
    lab.write("train.py", returning("int(open('data/x').read())"))
    lab.study(seeds=1)
    (link := lab.folder / "data").symlink_to(places[0])
    assert_follows(lab, lambda: (link.unlink(), link.symlink_to(places[1])), "data changed")


@pytest.mark.parametrize(
    ("expression", "new_file", "reason"),
    [
        ("len(os.listdir('images'))", "images/b", "the names in images/ changed"),
        ("len(__import__('glob').glob('images/*'))", "images/b", "the names in images/ changed"),
        ("1 + os.path.exists('extra.csv')", "extra.csv", "extra.csv appeared"),
        ("getattr(__import__('colorsys'), 'V', 1)", "colorsys.py", "the module colorsys.py came or went"),
        ("getattr(__import__('socket'), 'V', 1)", "socket.py", "the module socket.py came or went"),
    ],
)
def test_a_file_that_appears(project, expression, new_file, reason):
    project.write("images/a", "")
    project.write("train.py", returning(expression))
    project.study(seeds=1)
    assert_follows(project, lambda: project.write(new_file, "V = 2"), reason)


@pytest.mark.parametrize(
    ("workload", "text"),
    [
        ("train.py:train", returning("int(os.environ.get('SECRET_SCALE', 1))")),
        ("train.py:train", returning("int(dict(os.environ).get('SECRET_SCALE', 1))")),
        ("train.py:train", returning(f"int(omegaconf.OmegaConf.create({INTERPOLATION}).x)", "omegaconf")),
        (["sh", "-c", "python train.py"], "import os\n" + PRINTS % "int(os.getenv('SECRET_SCALE', 1))"),
        (["sh", "run.sh"], 'echo "{\\"v\\": ${SECRET_SCALE:-1}}"'),
    ],
)
def test_a_variable_that_the_code_asks_for(project, workload, text):
    project.write("run.sh" if "run.sh" in workload else "train.py", text)
    project.study(workload=workload, seeds=1)
    changes = {"SECRET_SCALE": "2", "UNREAD": "1"}
    assert_follows(project, lambda: project.environment.update(changes), "the variable SECRET_SCALE changed")
    reads = project.session().plan.staleness.loaded.values()
    assert not {value for found in reads for value in found.values()} & set(changes.values())


def test_comments_layout_outputs_and_unread_files_never_count(project):
    project.write("run.sh", "python train.py --log train.log")
    project.write("conf.yaml", "x: [1, 2]")
    project.write("conf.json", '{"x": 1}')
    project.write("train.log", "old")
    source = """
        import os, sys, importlib.metadata
        importlib.metadata.version("numpy")
        open("conf.yaml").read(), open("conf.json").read(), os.environ.copy()
        print("started", file=open(sys.argv[2], "a"))
        os.makedirs("logs", exist_ok=True)
        os.mkdir(f"logs/version_{len(os.listdir('logs'))}")
        print('{"v": 1}')
        """
    project.write("train.py", source)
    project.study(workload=["sh", "run.sh"], seeds=1)
    assert not project.run().failed
    project.write("train.py", source.replace("import os, sys,", "# Why.\n\n        import os,   sys,"))
    project.write("run.sh", "# Don't edit.\n\npython train.py --log train.log\n")
    project.write("conf.yaml", "x:  # Two.\n  - 1\n  - 2\n")
    project.write("conf.json", '{\n  "x": 1\n}\n')
    for name in ("train.log", "README.md", "unused.py", "logs/version_0/x", "table.tex"):
        project.write(name, "new")
    project.environment["UNREAD"] = "1"
    assert project.reasons() == STORED


def test_two_folders_in_one_store_each_get_their_own_result(tmp_path):
    labs = []
    for value in (1, 2):
        (tmp_path / str(value)).mkdir()
        labs.append(lab := Lab(tmp_path / str(value)))
        lab.store = tmp_path / "results"
        lab.write("train.py", returning("int(open('data.csv').read())"))
        lab.write("data.csv", str(value))
        lab.study(seeds=1)
    for value, lab in [*enumerate(labs, 1)] * 2:
        lab.run()
        assert lab.values() == [value]
    assert not any(lab.session().has_work for lab in labs)


def test_two_drivers_with_other_variables_do_not_take_each_others_results(lab):
    lab.write("train.py", returning("int(os.environ['SCALE'])"))
    lab.study(seeds=1)
    other = Lab(lab.folder)
    lab.environment["SCALE"], other.environment["SCALE"] = "1", "2"
    lab.run(before_each=lambda number: number or other.run("name=other"))
    assert (lab.values(), lab.values(study="other")) == ([1], [2])


def test_an_edit_from_outside_the_folder_while_runs_go_on_blends_nothing(project):
    project.write("../model.py", "V = 1")
    project.write("train.py", "import sys; sys.path.append('..')\n" + returning("model.V", "model"))
    project.study(seeds=4)
    summary = project.run(
        workers=1, before_each=lambda number: number == 1 and project.write("../model.py", "V = 2")
    )
    assert set(summary.failed.values()) == {"../model.py changed while the study was running; run it again"}
    assert project.values() == [1, None, None, None]
    assert project.run().computed == 1, "what the others computed is kept"
    assert project.values() == [2] * 4


@pytest.mark.parametrize("inputs", [[], ["data.csv"]])
def test_data_that_is_changed_during_a_run_and_put_back_gives_no_result(lab, inputs):
    data = lab.write("data.csv", "1")
    lab.write(
        "train.py",
        f"""
        import os, pathlib
        def train(config, run):
            outside, before = pathlib.Path({str(data)!r}), os.stat("data.csv")
            outside.write_text("9")
            value = int(open("data.csv").read())
            outside.write_text("1")
            os.utime(outside, ns=(before.st_atime_ns, before.st_mtime_ns))
            return {{"v": value}}
        """,
    )
    lab.study(seeds=1, inputs=inputs)
    (error,) = lab.run().failed.values()
    assert error == "data.csv changed while the study was running; run it again"
    assert lab.values("seed") == [0]
    assert lab.sql("SELECT count(*) FROM metrics") == [(0,)]
    assert lab.session().has_work


HALVES = """
import os, sys
sys.path.append("..")
import model
def train(config, run):
    state = run.dir / "first"
    if not state.exists():
        state.write_text(str(model.V))
        run.checkpoint()
        if os.environ.get("ABLATA_DIES"):
            os.kill(os.getpid(), 9)
    return {"v": 10 * int(state.read_text()) + model.V}
"""


@pytest.mark.parametrize(("accept_stale", "value"), [(False, 22), (True, 12)])
def test_a_checkpoint_of_old_code_is_not_gone_on_from_unasked(project, accept_stale, value):
    project.write("../model.py", "V = 1")
    project.write("train.py", HALVES)
    project.study(seeds=1)
    project.environment["ABLATA_DIES"] = "1"
    assert project.run().failed
    project.write("../model.py", "V = 2")
    project.environment["ABLATA_DIES"] = ""
    assert not project.run(accept_stale=accept_stale).failed
    assert (project.values(), project.reasons()) == ([value], STORED)


def test_a_change_reaches_the_runs_that_need_a_stale_one_and_not_those_that_it_needs(lab):
    lab.write("first.py", "def train(config, run): (run.dir / 'x').write_text(open('a').read())")
    lab.write("second.py", returning("int((run.upstream / 'x').read_text() + open('b').read())"))
    lab.study(
        stages=[{"name": name, "workload": f"{name}.py:train"} for name in ("first", "second")], seeds=1
    )
    for (a, b), computed in {"11": 2, "12": 1, "22": 2}.items():
        lab.write("a", a), lab.write("b", b)
        assert lab.run().computed == computed
        assert lab.values() == [int(a + b)]
    lab.write("a", "3")
    assert lab.reasons() == {("stale", "a changed")}
    lab.write("b", "4")
    lab.write("second.py", returning("int((run.upstream / 'x').read_text()) + 0"))
    lab.run("stages=[{name: first, workload: 'first.py:train'}]", accept_stale=True)
    assert lab.run().computed == 1
    assert (lab.values(), lab.reasons()) == ([2], STORED)


def test_more_seeds_get_as_many_threads_as_the_first_had(lab):
    lab.write("train.py", returning("int(os.environ['OMP_NUM_THREADS'])"))
    lab.study()
    lab.run(node=Resources(8))
    lab.run("seeds=5", node=Resources(8))
    lab.run("seeds=6", node=Resources(2))
    assert lab.values() == [4] * 6


def test_what_was_accepted_holds_for_the_runs_under_any_name_and_for_no_others(lab):
    lab.write("train.py", returning(1))
    lab.study(config={"x": 1})
    lab.run()
    lab.run("name=other", "config.x=2")
    lab.write("train.py", returning("0 + 1"))
    assert lab.run(accept_stale=True).computed == 0
    assert lab.run("name=renamed").computed == 0
    assert "although what they read has changed: 2" in lab.ablata("table", "renamed").out
    assert lab.session("name=other", "config.x=2").has_work


def test_a_search_starts_again_when_data_behind_its_suggestions_changes(lab):
    lab.write("train.py", returning("(config['x'] - float(open('target').read())) ** 2"))
    search = {
        "trials": 13,
        "objective": {"v": "min"},
        "space": {"x": {"low": -5.0, "high": 5.0}},
        "confirm": 0,
    }
    lab.study(search=search, seeds=1)
    lab.write("target", "-3")
    lab.run(workers=1)
    lab.write("target", "3")
    assert lab.session().searches[0].restart_causes == ["target changed"]
    with pytest.raises(CrashError):
        lab.run(workers=1, crash_after=11)
    assert lab.run(workers=1).computed == 2
    edited = lab.sql("SELECT arm, x, v FROM study ORDER BY ALL")
    lab.store = lab.folder / "fresh"
    lab.run(workers=1)
    assert lab.sql("SELECT arm, x, v FROM study ORDER BY ALL") == edited


def test_editing_a_hydra_model_or_config_group_computes_exactly_the_runs_that_read_it(lab):
    shutil.copytree(Path(__file__).parents[3] / "examples/hydra-lightning", lab.folder, dirs_exist_ok=True)

    def edit(name, old, new):
        lab.write(name, (lab.folder / name).read_text().replace(old, new))

    assert lab.run("seeds=1").computed == 4
    assert min(lab.values("accuracy", "hydra-lightning")) > 0.75
    assert not list(lab.folder.glob("outputs")) + list(lab.folder.glob("lightning_logs"))
    assert len(list(lab.store.glob("runs/*/*/files/lightning_logs/version_0/checkpoints/*.ckpt"))) == 4
    lab.write("lightning_logs/version_0/hparams.yaml", "by: hand")
    assert lab.reasons("seeds=1") == STORED

    def computed_arms(*changes):
        assert not lab.run("seeds=1", *changes).failed
        return sorted(work.tasks[0].title.partition("/")[0] for work in lab.assignments)

    edit("conf/optimizer/sgd.yaml", "0.1", "0.2")
    assert computed_arms() == ["model=cnn,optimizer=sgd", "model=mlp,optimizer=sgd"]
    edit("models/cnn.py", "ReLU", "Tanh")
    arms = computed_arms(
        "grid.model=[mlp, cnn, cnn.yaml]", "grid.optimizer=[adam]", "baseline=model=cnn,optimizer=adam"
    )
    assert arms == ["model=cnn,optimizer=adam", "model=cnn.yaml,optimizer=adam"]
    rows = Results(lab.store).compare(arms="model=cnn.yaml*").to_pylist()
    assert {row["delta"] for row in rows} == {0}, "an arm that changes nothing is on the same code"


PROJECT = {
    "run.sh": 'python train.py "$@" $(cat bonus.txt)',
    "train.py": """
        import glob, importlib, json, os, sys
        sys.path.append("..")
        import common
        arm, seed, bonus = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
        total = common.V + importlib.import_module(f"nets.{arm}").V + json.load(open(f"conf/{arm}.json"))["v"]
        total += sum(int(open(file).read()) for file in glob.glob(f"data/{arm}/*.txt")) + bonus + seed
        total += int(os.environ.get(arm.upper() + "_SHIFT", 0))
        total += int(open("extra.txt").read()) if os.path.exists("extra.txt") else 0
        open("out.txt", "w").write(str(total))
        print(json.dumps({"v": int(open("out.txt").read())}))
        """,
}
EDITS = {
    "../common.py": ("V = %d", "ab"),
    "nets/a.py": ("V = %d", "a"),
    "nets/b.py": ("V = %d", "b"),
    "conf/a.json": ('{"v": %d}', "a"),
    "conf/b.json": ('{"v": %d}', "b"),
    "data/a/0.txt": ("%d", "a"),
    "data/b/0.txt": ("%d", "b"),
    "bonus.txt": ("%d", "ab"),
    "out.txt": ("%d", ""),
    "notes.md": ("%d", ""),
    "nets/unused.py": ("V = %d", ""),
}
OPTIONAL = {"data/a/1.txt": "a", "data/b/1.txt": "b", "extra.txt": "ab", "nets/new.py": "", "A_SHIFT": "a"}


@pytest.mark.parametrize("seed", range(2))
def test_after_any_edit_the_table_equals_that_of_a_fresh_store(project, seed):
    chance, lab, store = random.Random(seed), project, project.store
    for name, text in PROJECT.items():
        lab.write(name, text)
    for name, (text, _) in EDITS.items():
        lab.write(name, text % 0)
    lab.study(workload=["sh", "run.sh", "{net}", "{seed}"], grid={"net": ["a", "b"]}, seeds=1)
    lab.run()
    for number in range(1, 13):
        name = chance.choice([*EDITS, *OPTIONAL])
        path, readers = lab.folder / name, OPTIONAL[name] if name in OPTIONAL else EDITS[name][1]
        if name.isupper():
            lab.environment[name] = str(number)
        elif name in OPTIONAL and path.exists():
            path.unlink()
        elif name.endswith(".py") and path.exists() and chance.random() < 0.3:
            path.write_text(f"# Edit {number}.\n{path.read_text()}")
            readers = ""
        else:
            before = path.stat() if path.exists() else None
            lab.write(name, (EDITS[name][0] if name in EDITS else "%d") % number)
            if before:  # As `cp -p` and `rsync` would leave it.
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        lab.store, lab.assignments = store, []
        assert not lab.run().failed
        assert {work.tasks[0].stage.config["net"] for work in lab.assignments} <= set(readers), name
        values, lab.store = lab.values(), lab.folder.parent / f"fresh-{number}"
        lab.run()
        assert lab.values() == values, name
