"""No run reaches another, and each gives what a cold `python` gives."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from studies.store.store import Store
from tests.lab import needs_seccomp


def saved(lab, name):
    runs = lab.sql("SELECT run_id FROM runs ORDER BY arm, seed")
    return [(Store(lab.store).fetch(run_id) / name).read_text() for (run_id,) in runs]


@pytest.mark.parametrize("name", ["best.json", "old.json", "out/old.json", "out/new.json", "../beside.json"])
def test_what_a_run_writes_by_a_relative_path_is_its_own_and_is_saved(project, name):
    files = [project.write(old, "0") for old in ("old.json", "out/old.json")]
    project.write(
        "train.py",
        f"""
        import os, pathlib
        def train(config, run):
            path = pathlib.Path(__file__).resolve().parent / {name!r}
            before = int(path.read_text()) if path.exists() else 0
            open({name!r}, "w").write(str(before + run.seed))
            return {{"v": int(path.read_text())}}
        """,
    )
    project.study(seeds=[1, 2, 3])
    project.run()
    assert project.values() == [1, 2, 3]
    assert saved(project, name.replace("..", "_parent")) == ["1", "2", "3"]
    assert [file.read_text() for file in files] == ["0", "0"]
    assert "old" in name or not (project.folder / name).exists()


def test_writes_by_c_libraries_and_shells_are_kept_apart_too(project):
    files = [project.write(name, "old") for name in ("model.pt", "out/log.txt", "gone/x", "moved/x")]
    project.write(
        "train.py",
        """
        import os, shutil, subprocess, torch
        def train(config, run):
            torch.save(torch.tensor(run.seed), "model.pt")
            subprocess.run(f"echo {run.seed} >> out/log.txt && mv moved there", shell=True, check=True)
            shutil.rmtree("gone")
            assert not os.path.exists("gone") and not os.path.exists("moved/x")
            assert os.listdir("there") == ["x"]
            return {"v": torch.load("model.pt")}
        """,
    )
    project.study()
    assert not project.run().failed
    assert (project.values(), saved(project, "out/log.txt")) == ([0, 1], ["old0\n", "old1\n"])
    assert {file.read_text() for file in files} == {"old"}


@pytest.mark.parametrize("write", ["open('big/0', 'w')", "subprocess.run('echo >> large', shell=True)"])
def test_a_write_that_cannot_be_kept_apart_fails_the_run_and_names_the_file(lab, write, monkeypatch):
    monkeypatch.setattr("studies.sandbox.copies.MAX_COPIES", 20)
    monkeypatch.setattr("studies.sandbox.copies.MAX_COPY_BYTES", 1000)
    lab.environment["ABLATA_NO_SECCOMP"] = "1"
    files = [lab.write(f"big/{number}", "old") for number in range(30)]
    lab.write("large", "x" * 2000)
    lab.write("train.py", f"import subprocess\ndef train(config, run): {write}")
    lab.study(seeds=1)
    (error,) = lab.run().failed.values()
    assert error.startswith(f"it wrote to {lab.folder}/{'large' if 'large' in write else 'big/0'}, which")
    assert files[0].read_text() == "old"


DOWNLOADS = """
import os
from lab_notes import note
def train(config, run):
    if not os.path.exists("data/set.bin"):
        note("download")
        os.makedirs("data", exist_ok=True)
        open("data/set.tmp", "wb").write(bytes(11_000_000))
        os.rename("data/set.tmp", "data/set.bin")
    return {"v": len(open("data/set.bin", "rb").read())}
"""


def test_runs_that_each_fetch_the_same_file_are_told_to_share_a_folder(project, caplog):
    project.write("train.py", DOWNLOADS)
    project.study(seeds=3)
    project.run()
    assert caplog.text.count("add to the study `shared: [data]`") == 1
    assert project.calls().total() == 3
    project.run("shared=[data]", "seeds=[5, 6, 7]")
    assert project.calls().total() == 1
    assert project.reasons("shared=[data]", "seeds=[5, 6, 7]") == {("stored", "")}
    project.write("data/set.bin", "new")
    assert project.reasons("shared=[data]", "seeds=[5, 6, 7]") == {("stale", "data/set.bin changed")}


def test_a_checkpoint_holds_the_working_folder_too(project):
    project.write(
        "train.py",
        """
        import os
        def train(config, run):
            if os.path.exists("out/state"):
                return {"v": int(open("out/state").read() + (run.dir / "out").read_text())}
            os.mkdir("out")
            open("out/state", "w").write("1")
            (run.dir / "out").write_text("2")
            run.checkpoint()
            os.kill(os.getpid(), 15)
        """,
    )
    project.study(seeds=1)
    assert not project.run().failed
    assert (project.values(), project.reasons()) == ([12], {("stored", "")})


def test_nothing_that_a_run_does_to_its_upstream_changes_the_store_or_a_sibling(project):
    project.write(
        "train.py",
        """
        import os, shutil
        def first(config, run):
            open("count", "w").write("9")
            (run.dir / "other").write_text("x")
        def second(config, run):
            path = run.upstream / "count"
            os.system(f"echo $(($(cat {path}) + 1)) > {path}")
            (run.dir / "link").symlink_to(run.upstream / "other")
            return {"v": int(path.read_text())}
        """,
    )
    stages = [{"name": "first", "workload": "train.py:first", "uses": []}]
    project.study(
        stages=[*stages, {"name": "second", "workload": "train.py:second"}], grid={"x": [1, 2, 3]}, seeds=1
    )
    assert not project.run().failed
    assert project.values() == [10, 10, 10]
    assert [file.read_text() for file in project.store.rglob("count")] == ["9"]
    assert [file.read_text() for file in project.store.rglob("link")] == ["x"] * 3


def test_nothing_that_an_import_or_a_run_sets_reaches_the_next(lab):
    lab.write("common.py", "DEFAULTS = {'width': 1}")
    lab.write(
        "train.py",
        """
        import logging, multiprocessing, os
        os.environ["MLFLOW_TRACKING_URI"], os.environ["MLFLOW_ALLOW_FILE_STORE"] = "file:mlruns", "true"
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        import hydra, mlflow, torch
        from omegaconf import OmegaConf
        from common import DEFAULTS

        OmegaConf.register_new_resolver("twice", lambda x: 2 * x)
        hydra.initialize(version_base=None)
        multiprocessing.set_start_method("spawn")
        torch.set_num_interop_threads(1)
        logging.getLogger("mine").addHandler(logging.StreamHandler())

        def train(config, run):
            DEFAULTS.update(config)
            mlflow.log_param("seed", run.seed)
            logging.getLogger("mine").warning("hello")
            before, torch.backends.fp32_precision = torch.backends.fp32_precision, "tf32"
            precisions = before, torch.backends.fp32_precision
            return {"v": DEFAULTS["width"], "tf32": precisions == ("none", "tf32")}
        """,
    )
    lab.study(variants={"a": {"width": 9}, "b": {}}, seeds=2)
    assert not lab.run().failed
    assert (lab.values(), lab.values("tf32")) == ([9, 9, 1, 1], [1] * 4)
    assert lab.ablata("output", "study").out.count("hello") == 4
    assert lab.reasons() == {("stored", "")}


SCRIPT = """
import atexit, json, os, random, sys
random.seed(7)
if sys.argv[1] != "none":
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = sys.argv[1]
import torch
import sklearn.datasets
torch.manual_seed(0)
unclosed = open("unclosed.txt", "w")
unclosed.write("flushed")
values = {"threads": torch.get_num_threads(), "draw": random.random(), "sum": torch.randn(999).sum().item()}
values["main"] = __name__ == "__main__" and sys.path[0] == os.path.dirname(__file__) == os.getcwd()
atexit.register(print, json.dumps(values))
"""


@pytest.mark.skipif(psutil.cpu_count(logical=False) < 2, reason="needs two cores")
def test_a_script_gives_what_a_cold_python_gives_whatever_it_sets_before_its_imports(lab):
    lab.write("train.py", SCRIPT)
    order = {"a": "none", "b": "none", "c": "2", "d": "2", "e": "none"}
    variants = {name: {"asked": threads, "name": name} for name, threads in order.items()}
    lab.study(workload=["python", "train.py", "{asked}", "{name}"], variants=variants, seeds=1)
    assert not lab.run(workers=1).failed
    assert saved(lab, "unclosed.txt") == ["flushed"] * len(order)
    environment = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    cold = {}
    for threads in ("none", "2"):
        command = [sys.executable, "train.py", threads]
        cold[threads] = json.loads(subprocess.check_output(command, cwd=lab.folder, env=environment))
    assert (cold["none"]["threads"], cold["2"]["threads"]) == (1, 2)
    for metric in cold["none"]:
        assert lab.values(metric) == [cold[threads][metric] for threads in order.values()]


def test_a_script_that_sets_no_seed_draws_anew_in_each_run(lab):
    lab.write(
        "train.py",
        "import numpy, torch, json\nprint(json.dumps({'a': numpy.random.rand(), 'b': torch.rand(1).item()}))",
    )
    lab.study(workload=["python", "train.py", "{seed}"], seeds=4)
    lab.run()
    assert len({*lab.values("a"), *lab.values("b")}) == 8


def test_a_data_loader_with_workers_of_either_kind_is_observed(lab):
    files = [lab.write(f"data/{number}", "1") for number in range(4)]
    lab.write(
        "train.py",
        """
        import json, sys, torch
        class Data(torch.utils.data.Dataset):
            def __len__(self): return 4
            def __getitem__(self, index): return int(open(f"data/{index}").read())
        if __name__ == "__main__":
            loader = torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context=sys.argv[1])
            print(json.dumps({"v": sum(map(int, loader))}))
        """,
    )
    lab.study(workload=["python", "train.py", "{start}"], grid={"start": ["fork", "spawn"]}, seeds=1)
    lab.run()
    assert lab.values() == [4, 4]
    files[3].write_text("2")
    assert lab.reasons() == {("stale", "data/3 changed")}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("ctypes.string_at(0)", "its process was killed by SIGSEGV, a segmentation fault"),
        ("os.kill(os.getpid(), 9)", "its process was killed by SIGKILL, as when memory runs out"),
        ("print('last words'); os._exit(3)", "its process ended with status 3: last words"),
    ],
)
def test_a_crash_ends_only_that_run_and_only_once(lab, body, cause):
    source = "import ctypes, os, lab_notes\ndef train(config, run):\n lab_notes.note()\n if run.seed == 1: %s"
    lab.write("train.py", source % body + "\n return {'v': 1}")
    lab.study(seeds=3)
    assert [error.partition("\n")[0] for error in lab.run().failed.values()] == [cause]
    assert lab.calls().total() == 3


@needs_seccomp
@pytest.mark.skipif(os.geteuid() != 0, reason="every other test is without root already")
def test_it_needs_no_root():
    if not shutil.which("setpriv"):
        pytest.skip("needs setpriv")
    script = (
        "import sys; from pathlib import Path; from tests.lab import Lab\n"
        "lab = Lab(Path(sys.argv[1])); lab.write('old', '1'); lab.study(seeds=2)\n"
        "lab.write('train.py', 'import os\\ndef train(c, run):\\n os.system(\"echo 2 >> old\")\\n'"
        ' \' return {"v": int(open("old").read()), "seccomp": "ABLATA_AUDIT" not in os.environ}\')\n'
        "lab.run(); print(lab.values(), lab.values('seccomp'), (lab.folder / 'old').read_text())"
    )
    # All that it keeps is the right to read, which lets it find this Python.
    rights = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        command = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *rights, sys.executable]
        output = subprocess.check_output(
            [*command, "-c", script, folder], cwd=Path(__file__).parents[3], text=True
        )
    assert output == "[12.0, 12.0] [1.0, 1.0] 1\n"
