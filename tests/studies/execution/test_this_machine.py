"""`run` and `doctor` on a machine that differs from the usual one."""

import os
import re
import sys
import zipfile

import pytest

from cluster import packages
from cluster.work import ClusterError

TRAIN = """
import os, subprocess, sys
import extra_package
def train(config, run):
    child = subprocess.run(["python", "-c", "import extra_package"]).returncode
    gpus = len(os.environ["CUDA_VISIBLE_DEVICES"])
    return {"threads": run.threads, "v": extra_package.V + child, "gpus": gpus}
"""


@pytest.fixture
def wheels(tmp_path_factory, monkeypatch):
    """An index with one package, which needs one that is installed."""
    folder = tmp_path_factory.mktemp("wheels")
    with zipfile.ZipFile(folder / "extra_package-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("extra_package/__init__.py", "V = 7")
        about = "Metadata-Version: 2.1\nName: extra-package\nVersion: 1.0\nRequires-Dist: numpy\n"
        files = {"METADATA": about, "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n", "RECORD": ""}
        for name, text in files.items():
            wheel.writestr(f"extra_package-1.0.dist-info/{name}", text)
    for name, value in {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": folder, "XDG_CACHE_HOME": folder}.items():
        monkeypatch.setenv(name, str(value))
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_a_study_runs_with_a_long_tmpdir_one_core_and_a_package_of_its_own(lab, wheels, monkeypatch):
    lab.write("train.py", TRAIN)
    lab.study(seeds=1, packages=["extra-package==1.0"])
    (wheels / ("T" * 49)).mkdir()
    lab.environment |= {"TMPDIR": str(wheels / ("T" * 49)), "CUDA_VISIBLE_DEVICES": "0,1"}
    one_core = {min(os.sched_getaffinity(0))}
    process = lab.start("run", "study.yaml", preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    assert lab.sql("SELECT threads, v, gpus FROM study") == [(1, 7, 0)]
    assert lab.sql("SELECT versions->>'extra-package' FROM runs") == [("1.0",)]

    monkeypatch.setattr(packages, "_install", None)
    layer = packages.installed_layer(["extra-package==1.0"])
    assert not list(layer.glob("lib/*/site-packages/numpy"))


def test_a_mistyped_package_is_named_and_leaves_nothing(wheels):
    with pytest.raises(
        ClusterError, match=r"can't be installed: ERROR: No matching distribution .* extra-pakage$"
    ):
        packages.installed_layer(["extra-pakage"])
    assert [path for path in wheels.glob("ablata/packages/*") if path.is_dir()] == []


def test_doctor_examines_this_machine_and_gives_a_remedy(lab):
    lab.write("a-file", "")
    printed = lab.ablata("doctor", "--store", "a-file/results", status=1).out
    for topic in ("versions", "cores", "fast path", "Ray"):
        assert re.search(rf"^  ok +{topic} ", printed, re.MULTILINE), printed
    assert re.search(r"FAULT store +a-file/results: .*\n +To fix: give --store another\n", printed)
    assert printed.endswith("1 fault.\n")
