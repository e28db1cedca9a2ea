"""Each of Ray's private names that we use, and the driver that builds on them, on a real local cluster."""

import inspect
import os
import platform
import re
import signal
import time
from pathlib import Path

import grpc
import pytest
import ray
from ray import tune

from cluster import ray_private, work
from cluster.driver import drive
from cluster.local import local_cluster
from cluster.work import ClusterError, Demand, Resources

ROOT = Path(ray_private.__file__).parents[1]
PRIVATE = re.compile(
    r"\bray(\.\w+)*\._[a-z]|from ray\S* import .*\b_[a-z]|\.temporary_state|ray\.experimental"
)


def test_private_names_are_in_one_module_and_each_has_a_test():
    sources = [file for top in ("cluster", "core", "studies") for file in (ROOT / top).rglob("*.py")]
    assert [file.name for file in sources if PRIVATE.search(file.read_text())] == ["ray_private.py"]
    ours = {name for name, _ in inspect.getmembers(ray_private, inspect.isfunction)}
    assert {name for name in ours if name not in Path(__file__).read_text()} == set()


def test_start_node_and_kuberay_settings_take_what_they_are_given():
    """The tests of three nodes and of the deployment files run them."""
    from ray._private import node, parameter, services

    parameter.RayParams(gcs_server_port=7000, no_monitor=True, dashboard_agent_listen_port=0, node_name="a")
    inspect.signature(services.wait_for_node).bind("address", "socket", timeout=1)
    inspect.signature(node.Node.kill_all_processes).bind(None, check_alive=False, allow_graceful=False)


@pytest.fixture(scope="module")
def head():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
        with local_cluster(num_cpus=2, num_gpus=2):
            yield ray.get_runtime_context().gcs_address


def test_init_options_without_dashboard_and_on_loopback_in_own_groups(head):
    import psutil

    children = {child.name(): child for child in psutil.Process().children()}
    assert head.startswith("127.0.0.1:")
    assert os.getpgid(children["raylet"].pid) != os.getpgid(0)
    assert not any(word.endswith("dashboard.py") for child in children.values() for word in child.cmdline())
    assert "/ablata-" in ray.nodes()[0]["RayletSocketName"]


def test_the_head_is_reached(head):
    assert ray_private.full_address(head) == head
    with ray_private.grpc_channel(head) as channel:
        grpc.channel_ready_future(channel).result(60)
    client = ray_private.head_client(head)
    assert ray_private.has_a_node_here(client, 60)
    versions = ray_private.cluster_versions(client)
    assert (versions["ray_version"], versions["python_version"]) == (
        ray.__version__,
        platform.python_version(),
    )
    assert ray_private.draining_nodes() == set()
    assert bool(ray_private.token_headers()) == ray_private.tokens_are_on()


def test_a_value_is_kept_on_the_head(head):
    for value in (b"one", b"two", None):
        ray_private.put_on_head("key", value)
        assert ray_private.get_from_head("key") == value


def test_the_machine_is_counted(monkeypatch):
    from ray._private.accelerators import NvidiaGPUAcceleratorManager

    assert 1 <= ray_private.cores_of_container() <= os.cpu_count()
    monkeypatch.setattr(NvidiaGPUAcceleratorManager, "get_current_node_num_accelerators", lambda: 8)
    monkeypatch.setattr("ray._private.accelerators.get_accelerator_manager_for_resource", _only_nvidia)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    assert ray_private.gpus_of_machine() == 2


def _only_nvidia(name):
    from ray._private.accelerators import NvidiaGPUAcceleratorManager

    return NvidiaGPUAcceleratorManager if name == "GPU" else None


def test_tune_talks_to_the_session_that_is_set():
    class Session:
        world_rank, trial_id = None, "ours"

    ray_private.set_tune_session(Session())
    try:
        assert tune.get_context().get_trial_id() == "ours"
    finally:
        ray_private.set_tune_session(None)


def test_a_trainable_gets_its_folder_and_iteration_and_tells_its_resources(tmp_path, monkeypatch):
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: "127.0.0.1")
    trainable = ray_private.logging_to(tune.Trainable, tmp_path)({})
    ray_private.set_iteration(trainable, 7)
    assert (Path(trainable.logdir), trainable.iteration) == (tmp_path, 7)
    assert ray_private.resources_of(
        tune.with_resources(lambda config: None, {"cpu": 3})
    ).required_resources == {"CPU": 3}


def test_kubernetes_is_asked_for_the_cluster(monkeypatch):
    from ray.autoscaler._private.kuberay.node_provider import KubernetesHttpApiClient

    inspect.signature(KubernetesHttpApiClient).bind("space")
    inspect.signature(KubernetesHttpApiClient.get).bind(None, "path")
    monkeypatch.setattr(KubernetesHttpApiClient, "__init__", lambda self, namespace: None)
    monkeypatch.setattr(KubernetesHttpApiClient, "get", lambda self, path: {"asked": path})
    assert ray_private.kuberay_cluster("space", "ours") == {"asked": "rayclusters/ours"}


class Chores:
    """A source of work that notes what becomes of each piece."""

    stopping = False

    def __init__(self, *pieces):
        self.waiting, self.count, self.ends, self.given_back = list(pieces), len(pieces), [], []
        self._sizes = {piece: size for size, piece in pieces}

    @property
    def finished(self):
        return len(self.ends) == self.count

    def tick(self, nodes):
        pass

    def demand(self):
        return {size: Demand(1, 0) for size, _ in self.waiting[:1]}

    def take(self, size, free_workers):
        return self.waiting.pop(0)[1] if self.waiting and self.waiting[0][0] == size else None

    def warm_up(self, size):
        return tuple

    def complete(self, piece, outcome):
        self.ends.append(outcome)
        return True

    def give_back(self, piece, cause):
        self.given_back.append(cause)
        self.waiting.append((self._sizes[piece], piece))

    def lose(self, piece, cause, may_go_on=False):
        self.ends.append((cause, may_go_on))


def test_actor_of_and_error_of_hand_out_work_and_tell_why_a_worker_was_lost(head):
    def crash():
        os.kill(os.getpid(), signal.SIGKILL)

    chores = Chores((Resources(1), lambda: {}["lost key"]), (Resources(1), lambda: crash()))
    drive(chores)
    assert set(chores.ends) == {
        ("KeyError: 'lost key'", False),
        ("its worker process was killed or crashed", False),
    }


def test_a_worker_sees_only_its_gpus_and_hears_a_stop(head):
    def seen():
        while not work.STOPPING.is_set():
            time.sleep(0.05)
        return os.environ["CUDA_VISIBLE_DEVICES"]

    chores = Chores((Resources(1), lambda: seen()), (Resources(1, 1), lambda: seen()))
    chores.stopping = True
    drive(chores)
    assert sorted(chores.ends) in (["", "5"], ["", "7"])


def test_an_unfit_worker_is_set_aside_and_the_last_one_ends_the_work(head):
    def unfit():
        raise work.UnfitError(f"GPU {os.environ['CUDA_VISIBLE_DEVICES']} is broken")

    chores = Chores((Resources(1, 1), unfit))
    with pytest.raises(ClusterError, match=r"GPU . is broken"):
        drive(chores)
    assert sorted(chores.given_back) == ["GPU 5 is broken", "GPU 7 is broken"]
