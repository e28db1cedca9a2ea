"""A laptop, an S3 server, a head and two workers that share nothing but a network, and not even the time."""

import json
import re
import subprocess
from collections import Counter

import pytest

from benchmarks.loopback import hosts, s3
from benchmarks.loopback.bed import separate_bed
from benchmarks.loopback.processes import wait_for
from benchmarks.loopback.ray_cluster import NAMES
from studies.store.store import Store

pytestmark = pytest.mark.skipif(
    not (s3.is_installed() and hosts.can_be_made()), reason="needs `weed`, and the right to make namespaces"
)
SCRIPT = """
import argparse, json, sys
sys.path.append("..")
from common import SCALE
parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float)
rate = parser.parse_args().rate
print(json.dumps({"v": SCALE * rate + sum(map(int, open("data/numbers.txt")))}))
"""
SMALL_ABLATION = {
    "extends": "task-ablation-small",
    "name": "ablation",
    "seeds": 1,
    "primary": ["test/nspp/accuracy"],
    "config": {
        "data": {"size": 2000},
        "train": {"steps": 4},
        "finetune": {"tasks": ["nspp"], "train": {"steps": 2}},
        "evaluation": {"items": 10, "loss_items": 10, "pool": 10},
    },
}


@pytest.fixture(scope="module")
def bed():
    with separate_bed() as running:
        yield running


def rows(bed, store, sql):
    return [
        tuple(row.values())
        for row in json.loads(bed.ablata("query", sql, "--format=json", "--store", store)[0])
    ]


def test_the_hosts_share_no_folder_no_clock_and_no_way_out(bed):
    def on(name, *words):
        host = bed.hosts[name]
        return subprocess.run(host.command(words, host.folder), capture_output=True, text=True).stdout

    for name, host in bed.hosts.items():
        assert on(name, "ls", host.folder.parent) == on(name, "hostname") == f"{name}\n"
        assert [route.split()[0] for route in on(name, "ip", "route").splitlines()] == [
            f"{hosts.SUBNET}.0/24"
        ]
    minutes = [int(on(name, "date", "+%s")) / 60 for name in ("laptop", "head", "node-2")]
    assert [round(minute - minutes[1]) for minute in minutes] == [-10, 0, 10]


def test_a_users_script_and_the_task_ablation_are_submitted_from_the_laptop(bed):
    study = {"workload": ["python", "train.py", "--rate", "{rate}"], "grid": {"rate": [1, 2]}, "seeds": 1}
    files = {"common.py": "SCALE = 10", "mine/train.py": SCRIPT, "mine/data/numbers.txt": "1\n2\n"}
    files |= {"mine/script.yaml": json.dumps(study), "ablation.yaml": json.dumps(SMALL_ABLATION)}
    for name, text in files.items():
        (bed.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (bed.folder / name).write_text(text)
    store = bed.s3.uri("submitted")
    bed.ablata("submit", "mine/script.yaml", *bed.places(store))
    assert rows(bed, store, "SELECT v FROM script ORDER BY rate") == [(13,), (23,)]

    log, _ = bed.ablata("submit", "ablation.yaml", *bed.places(store))
    assert "without-nspp" in log
    found = rows(bed, store, "SELECT status, node FROM runs WHERE study = 'ablation'")
    planned = Store(bed.s3.near(store)).study("ablation")[1]["kind"].to_pylist().count("train")
    assert Counter(status for status, _ in found) == {"done": planned}
    assert {node for _, node in found} <= set(NAMES[1:])


def test_doctor_examines_each_node_from_the_laptop(bed):
    printed, _ = bed.ablata("doctor", *bed.places(bed.s3.uri("examined")), status=None)
    first, second = re.split(r"^Node node-\d .*\n", printed, flags=re.MULTILINE)[1:]
    assert re.search(r"ok +store .* a request takes", first)
    assert "clock" not in first
    assert re.search(r"note +clock +10 min ahead of the store's\n +To fix: turn on NTP", second)


def test_a_node_that_is_drained_hands_its_run_on_and_is_left(bed):
    store = bed.s3.uri("drained")
    bed.begin(pace=2)
    job = bed.submit(store, "seeds=1")
    first = wait_for(bed.starts, "a run")[0]
    assert bed.cluster.drain(first["node"], 600)
    wait_for(lambda: not bed.cluster.is_up(first["node"]), "the node to be left")
    bed.set_pace(0)
    wait_for(lambda: job.exit_status() is not None, "the job to end")
    assert job.exit_status() == 0, job.output()
    assert "is tried again: its node is being drained" in job.output()
    again = [start for start in bed.starts()[1:] if start["run"] == first["run"]]
    assert [(start["step"] > 0, start["node"] == first["node"]) for start in again] == [(True, False)]
    assert len(Store(bed.s3.near(store)).disk.list("results")) == 6
