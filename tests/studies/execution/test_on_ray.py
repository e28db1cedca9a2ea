"""The `ablata` command on its embedded Ray cluster."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import time

import psutil
import pytest
from safetensors.numpy import load_file

from studies.store.store import Store


def processes_of(lab):
    found = []
    for process in psutil.process_iter():
        try:
            if process.environ().get("ABLATA_LAB_CALLS") == lab.environment["ABLATA_LAB_CALLS"]:
                found.append(process)
        except psutil.Error:
            continue
    return found


def kill_driver(lab, driver):
    others = processes_of(lab)
    assert len(others) > 4
    driver.kill()
    driver.communicate()
    psutil.wait_procs(others, timeout=20)
    assert processes_of(lab) == []


FAN_OUT = """
import os, time, psutil
from lab_notes import note

def first_time(name):
    with open(os.environ["ABLATA_LAB_CALLS"] + name, "a") as file:
        is_first = not file.tell()
        file.write(".")
    return is_first

def root(config, run):
    time.sleep(1)

def leaf(config, run):
    if config["leaf"] == 3:
        raise ValueError("three")
    if config["leaf"] == 5 and first_time("crashed"):
        psutil.Process().parent().parent().kill()
        time.sleep(60)
    if config["leaf"] == 9 and first_time("evicted"):
        os.kill(os.getpid(), 15)
    began = time.time()
    time.sleep(0.5)
    if config["leaf"] == 7:
        import torch  # For the first time in this worker.
        note(torch.initial_seed())
    return {"began": began, "ended": time.time(), "process": os.getpid()}
"""


def test_a_fan_out_survives_failures_and_is_not_run_again(lab):
    lab.write("train.py", FAN_OUT)
    lab.write("core.py", "raise RuntimeError('a module of the user, which no worker may take for ours')")
    stages = [
        {"name": "root", "workload": "train.py:root", "uses": []},
        {"name": "leaf", "workload": "train.py:leaf"},
    ]
    lab.study(stages=stages, seeds=[42], grid={"leaf": list(range(16))}, resources={"cpus": 1})
    first = lab.ablata("run", "study.yaml", status=1)
    assert "leaf=3/seed-42/leaf failed: ValueError: three" in first.err
    assert "leaf=5/seed-42/leaf was interrupted and is tried again: its worker" in first.err
    assert "leaf=9/seed-42/leaf was interrupted and is tried again" in first.err
    assert "Ray" not in first.out + first.err
    assert "Started a local Ray instance" in next(lab.store.glob("logs/*")).read_text()
    assert lab.calls() == {"[42]": 1}
    assert lab.sql("SELECT count(began), count(DISTINCT process) > 1 FROM study") == [(15, True)]
    assert processes_of(lab) == []

    check = "import sys, studies; studies.run('study.yaml', set=['grid.leaf=[1, 2]']); print(*sys.modules)"
    again = subprocess.run(
        [sys.executable, "-P", "-c", check], cwd=lab.folder, capture_output=True, text=True
    )
    assert "0 computed, 3 already stored" in again.stderr
    assert {"ray", "torch"}.isdisjoint(again.stdout.split())


def test_a_search_that_is_killed_three_times_ends_with_its_trials_and_can_be_extended(lab):
    lab.write(
        "train.py",
        """
        import time
        from lab_notes import note
        def train(config, run):
            note(config, run.seed)
            time.sleep(0.05)
            return {"loss": (config["x"] - 1) ** 2 + run.seed % 2}
        """,
    )
    search = {"trials": 40, "objective": {"loss": "min"}, "space": {"x": {"low": -5.0, "high": 5.0}}}
    lab.study(search=search)
    finished = set()
    for _ in range(3):
        driver = lab.start("run", "study.yaml")
        lab.wait_for_calls(20, driver)
        kill_driver(lab, driver)
        assert finished.isdisjoint(lab.calls())
        plan = lab.session().plan
        done = {json.dumps([t.stage.config, t.seed]) for t in plan.tasks.values() if plan.done(t.run_id)}
        assert done > finished
        finished = done
    lab.ablata("run", "study.yaml")
    assert finished.isdisjoint(lab.calls())
    count = "SELECT status, count(DISTINCT arm), count(*) FROM runs WHERE arm LIKE 'trial-%' GROUP BY 1"
    assert lab.sql(count) == [("done", 40, 80)]
    assert len(list(lab.store.glob("results/*/*.json"))) == 80 + 3 * 2

    lab.run("search.trials=60")
    assert lab.sql(count) == [("done", 60, 120)]
    assert sum(times for call, times in lab.calls().items() if json.loads(call)[1] < 2) == 40


def test_a_killed_run_resumes_to_the_weights_of_an_uninterrupted_one(lab):
    small = {"data": {"size": 1500}, "train": {"steps": 150, "batch": 8}, "evaluation": {"items": 40}}
    small["model"] = {"dropout": 0.1}
    study = {"extends": "quickstart", "name": "study", "seeds": 1, "config": small, "resources": {"cpus": 1}}
    lab.write("study.yaml", json.dumps(study | {"grid": {"model.layers": [1], "model.ff": [32]}}))
    lab.environment["ABLATA_CHECKPOINT_SECONDS"] = "0.5"
    driver = lab.start("run", "study.yaml")
    while not list(lab.store.glob("unfinished/*/*.json")):
        assert driver.poll() is None, driver.communicate()
        time.sleep(0.02)
    kill_driver(lab, driver)
    assert lab.sql("SELECT count(*) FROM metrics") == [(0,)]

    def outcome():
        ((run_id,),) = lab.sql("SELECT run_id FROM runs WHERE status = 'done'")
        weights = load_file(Store(lab.store).fetch(run_id) / "model.safetensors")
        curves = lab.sql("SELECT step, metric, value FROM curves ORDER BY ALL")
        return {name: array.tobytes() for name, array in weights.items()}, curves

    lab.run()
    resumed = outcome()
    lab.store = lab.folder / secrets.token_hex(4)
    lab.run()
    assert outcome() == resumed


@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="lists sockets through /proc")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_cluster_stays_on_loopback_and_a_signal_to_the_group_checkpoints(lab, number):
    lab.write(
        "train.py",
        """
        import os, time
        from lab_notes import note
        def train(config, run):
            if (run.dir / "state").exists():
                return {"resumed": 1}
            note(os.environ["HOME"])
            for step in range(10**6):
                run.log(step, loss=1)
                time.sleep(0.05)
                if run.wants_checkpoint:
                    (run.dir / "state").touch()
                    run.checkpoint()
        """,
    )
    lab.study(seeds=1)
    home = lab.folder / "home"
    home.mkdir()
    lab.environment |= {"HOME": str(home), "ABLATA_CHECKPOINT_SECONDS": "1000"}
    driver = lab.start("run", "study.yaml", process_group=0)
    lab.wait_for_calls(1, driver)
    processes = processes_of(lab)
    sockets, commands = [], []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            sockets += process.net_connections()
            commands += process.cmdline()
    addresses = {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not any("dashboard.py" in word for word in commands)
    while lab.sql("SELECT count(*) FROM curves") == [(0,)]:
        time.sleep(0.2)
    assert lab.sql("SELECT status FROM runs") == [("running",)]

    driver.send_signal(number)  # As `timeout` does, before it signals the group.
    os.killpg(driver.pid, number)
    _, error = driver.communicate()
    assert driver.returncode == 130, error
    assert "Traceback" not in error
    assert "Stopped; the same command goes on" in error
    assert lab.calls() == {json.dumps([str(home)]): 1}
    assert [path.relative_to(home).as_posix() for path in home.rglob("*") if path.is_file()] == [
        ".ray/auth_token"
    ]
    assert lab.sql("SELECT status FROM runs") == [("pending",)]
    lab.run()
    assert lab.sql("SELECT resumed FROM study") == [(1,)]
