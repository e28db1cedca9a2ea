import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGES = ("core", "cluster", "studies")


def files(top):
    return {
        path.relative_to(top)
        for package in PACKAGES
        for path in (top / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


def test_the_wheel_holds_every_file_and_plans_a_preset_from_an_empty_folder(tmp_path):
    source, site, empty = tmp_path / "source", tmp_path / "site", tmp_path / "empty"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--quiet"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, source], check=True)
    assert files(site) == files(ROOT)

    empty.mkdir()
    (site / "torch.py").write_text("A library beside ours, which planning must not take for our source.")
    command = [sys.executable, site / "bin/ablata", "plan", "quickstart"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    planned = subprocess.run(command, cwd=empty, env=environment, capture_output=True, text=True, check=True)
    assert planned.stdout.startswith("quickstart: 4 arms, 3 seeds, 12 runs")
