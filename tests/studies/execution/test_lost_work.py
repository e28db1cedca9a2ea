"""Nothing that was paid for is thrown away."""

import errno
import os
import shutil
from unittest import mock

import psutil
import pytest

from studies.store.files import Files
from studies.store.store import Store
from tests.lab import Lab


def files_of(lab):
    ((run_id,),) = lab.sql("SELECT run_id FROM runs")
    return Store(lab.store).result(run_id).saved_files


@pytest.mark.parametrize(
    "ending",
    [
        *(f"return {{'acc': 0.9, 'rare': {bad}}}" for bad in ("float('nan')", "'text'", "[1, 2]", "None")),
        "run.log(1, acc=0.9, rare=float('inf'), phase='fit')",
    ],
)
def test_a_bad_value_outside_the_primary_metrics_costs_only_itself(lab, ending, caplog):
    lab.write("train.py", f"def train(config, run):\n    (run.dir / 'model.pt').touch()\n    {ending}")
    lab.study(primary=["acc"], seeds=1)
    assert not lab.run().failed
    assert lab.sql("SELECT metric, value FROM metrics") == [("acc", 0.9)]
    assert files_of(lab) == ["model.pt"]
    assert "'rare'" in caplog.text


@pytest.mark.parametrize(
    "ending", ["return {'acc': float('nan'), 'other': 1}", "return {'acc': 'x'}", "1 / 0"]
)
def test_a_failed_run_keeps_its_files(lab, ending):
    lab.write("train.py", f"def train(c, run):\n    (run.dir / 'a').touch(); open('b', 'w')\n    {ending}")
    lab.study(primary=["a/acc"], seeds=1)
    summary = lab.run()
    assert len(summary.failed) + summary.diverged == 1
    assert files_of(lab) == ["a", "b"]


def test_clean_keeps_what_the_file_still_asks_for(lab):
    lab.write("train.py", "def train(config, run): return {'v': 1}")
    lab.study(seeds=2)
    lab.run("seeds=5")
    lab.run()
    lab.run("seeds=1")
    lab.study(seeds=4)
    assert "runs of earlier versions of study" in lab.ablata("clean", "--yes").out
    assert lab.run("seeds=5").computed == 1
    lab.run()
    lab.run("seeds=1")
    (lab.folder / "study.yaml").rename(lab.folder / "elsewhere.yaml")
    lab.ablata("clean", "--yes")
    lab.study(seeds=4)
    assert not lab.session().has_work


def test_two_folders_studies_of_one_name_get_a_message_and_lose_nothing(tmp_path, caplog):
    labs = []
    for name in "ab":
        (tmp_path / name).mkdir()
        labs.append(lab := Lab(tmp_path / name))
        lab.store = tmp_path / "results"
        lab.write("train.py", "def train(config, run): return {'v': 1}")
        lab.study(config={"of": name})
        lab.run()
    assert f"study 'study' was that of {tmp_path}/a/study.yaml" in caplog.text
    shutil.move(tmp_path / "a/study.yaml", tmp_path / "away.yaml")
    assert "Nothing to remove" in lab.ablata("clean", "--yes", "--store", str(lab.store)).out
    shutil.move(tmp_path / "away.yaml", tmp_path / "a/study.yaml")
    assert not any(lab.session().has_work for lab in labs)


def test_a_run_waits_with_its_result_while_the_store_is_full(lab, caplog, monkeypatch):
    monkeypatch.setattr("studies.execution.worker.RETRY_SECONDS", 0)
    lab.write(
        "train.py", "from lab_notes import note\ndef train(c, run): note(); open('m', 'w'); return {'v': 1}"
    )
    lab.study(seeds=1)
    upload, refusals = Files.upload, iter(range(10))

    def into_a_full_store(*arguments):
        if next(refusals, None) is not None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return upload(*arguments)

    with mock.patch.object(Files, "upload", into_a_full_store):
        assert not lab.run().failed
    assert (lab.values(), files_of(lab), lab.calls().total()) == ([1], ["m"], 1)
    assert caplog.text.count("wait with their results, since the store can't be written: No space") == 1
    assert len(list(lab.store.glob("runs/*/*"))) == 1


@pytest.mark.timeout(60)
@pytest.mark.parametrize("start", ["", "setsid"])
def test_what_a_command_leaves_running_ends_with_it(lab, start):
    lab.write("run.sh", f'{start} sleep 600 &\necho "{{\\"v\\": $!}}"')
    lab.study(workload=["sh", "run.sh"], seeds=1)
    lab.run()
    assert not psutil.pid_exists(int(lab.values()[0]))


def test_odd_files_are_saved_or_refused_by_name(lab, caplog):
    lab.write("data/x", "")
    lab.write(
        "train.py",
        """
        import os
        def train(config, run):
            (run.dir / "linked").symlink_to(os.path.abspath("data"))
            (run.dir / "loop").symlink_to(run.dir)
            (run.dir / "dangling").symlink_to("nothing")
            open(os.fsencode(run.dir) + b"/caf\\xe9", "w"), open("n" * 250, "w")
            return {"v": 1}
        """,
    )
    lab.study(seeds=1)
    assert not lab.run().failed
    assert files_of(lab) == ["linked/x"]
    for name in (
        "'loop' is a link",
        "'dangling' is neither",
        "caf\\xe9' has a name that",
        "nnn' has a name of over",
    ):
        assert name in caplog.text


def test_a_step_beyond_64_bits_is_refused_by_name(lab, caplog):
    lab.write("train.py", "def train(config, run): run.log(2**63, v=1)")
    lab.study(seeds=1)
    (error,) = lab.run().failed.values()
    assert error.startswith(f"ValueError: the step {2**63} doesn't fit")
    lab.study(workload=["echo", f'{{{{"step": {2**63}, "v": 1}}}}'], seeds=1)
    lab.run()
    assert lab.values() == [1]
    assert f"the step {2**63} isn't" in caplog.text
