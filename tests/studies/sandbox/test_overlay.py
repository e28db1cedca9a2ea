"""Whatever a run does in its working folder goes as it would in a copy of the study's."""

import json
import random
import shutil
import subprocess

import pytest

from studies.store.store import Store
from tests.lab import needs_seccomp

NAMES = ["a", "b", "d", "d/a", "d/e", "d/e/a", "d/new", "new", "new/a", "link", "link/a", "d/../b", "alias"]
COMMANDS = [
    "cat {}", "echo x > {}", "echo y >> {}", "rm {}", "rm -r {}", "rmdir {}", "mkdir {}", "mkdir -p {}",
    "ls {}", "mv -T {} {}", "mv {} {}", "cp {} {}", "cp -r {} copied", "ln {} {}", "ln -s {} {}", "touch {}",
    "chmod 700 {}", "test -f {}", "stat -L -c %F {}", "wc -c < {}", "(cd {} && echo z > a)",
    "find {} -type f | sort", "truncate -s 1 {}", "sed -i s/o/0/ {}", "readlink {}",
    "tar cf - {} | tar tf - | sort",
]  # fmt: skip
TREE = "find . -name script -prune -o -printf '%p %y %m\\n' | sort; grep -r '' . --exclude=script | sort"


def tree(folder):
    return subprocess.check_output(["sh", "-c", TREE], cwd=folder)


@needs_seccomp
@pytest.mark.parametrize("batch", range(2))
def test_random_commands_give_what_they_give_in_a_copy_and_change_nothing(lab, batch):
    files = lab.folder / "files"
    for name in ("a", "b", "d/a", "d/b", "d/e/a"):
        lab.write(f"files/{name}", f"old {name}\n")
    (files / "link").symlink_to("d")
    (files / "alias").symlink_to("d/a")
    before, expected = tree(files), []
    for seed in range(30):
        chance = random.Random(30 * batch + seed)
        lines = [chance.choice(COMMANDS).format(*chance.choices(NAMES, k=2)) for _ in range(14)]
        script = lab.write(
            f"{seed}.sh", "".join(f"echo '{line}'; {line}; echo $?\n" for line in lines) + TREE
        )
        copy = shutil.copytree(files, lab.folder / f"copy-{seed}", symlinks=True)
        expected.append(subprocess.run(["sh", script], cwd=copy, capture_output=True, text=True).stdout)
    line = "cd files && sh ../{seed}.sh > {dir}/out 2> /dev/null; echo status $?"
    lab.study(workload=["sh", "-c", line], seeds=30, read="status {status}")
    assert not lab.run().failed
    for (run_id,), output in zip(lab.sql("SELECT run_id FROM runs ORDER BY seed"), expected, strict=True):
        assert (Store(lab.store).fetch(run_id) / "out").read_text() == output
    assert tree(files) == before


@needs_seccomp
def test_git_sees_the_repository_and_makes_nothing_an_input(lab):
    lab.write("README.md", "one")
    lab.write("train.py", """import os; print('{"v": %d}' % os.system("git diff && git rev-parse HEAD"))""")
    lab.study(workload=["python", "train.py"], seeds=1)
    commit = "git add README.md && git -c user.name=a -c user.email=a@example.com commit -qm x"
    subprocess.run(f"git init -q && {commit} && echo two > README.md", shell=True, cwd=lab.folder, check=True)
    lab.run()
    assert lab.values() == [0]
    subprocess.run(f"echo three > README.md && {commit}", shell=True, cwd=lab.folder, check=True)
    assert lab.reasons() == {("stored", "")}
    assert not list(lab.store.glob("runs/*/*/files"))


@needs_seccomp
def test_a_program_and_an_environment_in_the_folder_run(lab):
    subprocess.run(["python3", "-m", "venv", "--without-pip", lab.folder / "env"], check=True)
    check = "import json, sys; print(json.dumps({'v': sys.prefix != sys.base_prefix}))"
    lab.write("go", f"#!/bin/sh\nenv/bin/python -c {json.dumps(check)}").chmod(0o755)
    lab.study(workload=["./go"], seeds=1)
    assert not lab.run().failed
    assert (lab.values(), lab.reasons()) == ([1], {("stored", "")})
    lab.write("go", "#!/bin/sh\n")
    assert lab.reasons() == {("stale", "go changed")}


MANY = """
import os, pathlib
def train(config, run):
    def total(folder):
        return sum(int(pathlib.Path(folder, str(number)).read_text()) for number in range(20))
    values = {"first": total("data"), "absolute": total(config["elsewhere"])}
    open("data/19", "w").write("101")
    values["own"] = total("data")
    total("one/data")
    os.chdir("one")
    values["moved"] = total("data")
    os.rename("../two", "../three"), os.rename("data", "../two")
    os.rename("../three", "data")
    if pid := os.fork():
        os.waitpid(pid, 0)
        return values | {"renamed": total("data")}
    total("../forked")
    os._exit(0)
"""


@needs_seccomp
def test_folders_that_are_read_in_bulk_show_the_runs_own_changes_and_count_file_by_file(
    lab, tmp_path_factory
):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    for folder, value in {"data": 1, "one/data": 2, "two": 3, "forked": 4, elsewhere: 5}.items():
        for number in range(21):
            lab.write(f"{folder}/{number}", str(value))
    lab.write("train.py", MANY)
    lab.study(seeds=1, config={"elsewhere": str(elsewhere)})
    assert not lab.run().failed
    assert lab.sql("SELECT first, absolute, own, moved, renamed FROM study") == [(20, 100, 120, 40, 60)]
    for folder in ("data", "forked", elsewhere):
        lab.write(f"{folder}/20", "unread")
    assert lab.reasons() == {("stored", "")}
    for folder in ("data", "forked", elsewhere):
        before = (lab.folder / folder / "15").read_text()
        lab.write(f"{folder}/15", "9")
        assert lab.reasons() == {("stale", f"{folder}/15 changed")}
        lab.write(f"{folder}/15", before)
