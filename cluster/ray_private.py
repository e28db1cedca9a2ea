"""Every use of a name that Ray doesn't promise to keep. Each has a test, so an upgrade shows what moved.

Importing this module imports neither Ray nor, since a run loads it by its path, anything of Ablata's.
"""

import contextlib
import functools
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

NAMESPACE = "ablata"


def tokens_are_on() -> bool:
    from ray._private.authentication.authentication_utils import is_token_auth_enabled

    return is_token_auth_enabled()


def token_headers() -> dict[str, str]:
    from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled

    return get_auth_headers_if_auth_enabled({})


def full_address(address: str) -> str | None:
    """HOST:PORT, also for `auto`."""
    from ray._private import services

    return services.canonicalize_bootstrap_address(address)


def grpc_channel(head: str) -> Any:
    from ray._private.grpc_utils import init_grpc_channel

    return init_grpc_channel(head, [("grpc.enable_http_proxy", 0)])


def head_client(head: str) -> Any:
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    return GcsClient(address=head)


def cluster_versions(client: Any) -> dict[str, str]:
    """With the keys `ray_version` and `python_version`."""
    from ray._common.usage.usage_lib import get_cluster_metadata

    return get_cluster_metadata(client) or {}


def has_a_node_here(client: Any, seconds: float) -> bool:
    from ray._private import services

    members = {node_id.hex() for node_id in client.get_all_node_info(timeout=seconds)}
    return not members.isdisjoint(services.find_node_ids())


def cores_of_container() -> int:
    """The machine's, or fewer where a cgroup limits them."""
    from ray._private.utils import get_num_cpus

    return int(get_num_cpus(override_docker_cpu_warning=True))


def gpus_of_machine() -> int:
    """As many as a new node would declare."""
    from ray._private.resource_and_label_spec import ResourceAndLabelSpec

    manager, count = ResourceAndLabelSpec._get_current_node_accelerator(None, {})
    return count if manager is not None and manager.get_resource_name() == "GPU" else 0


def without_dashboard() -> contextlib.AbstractContextManager[object]:
    """Even when the dashboard is off, its process starts, and probes cloud metadata addresses."""
    from ray._private import node

    return mock.patch.object(node.Node, "start_api_server")


@contextlib.contextmanager
def on_loopback_in_own_groups() -> Iterator[None]:
    from ray._private import ray_constants, services

    with (
        # The caller may have imported Ray before the environment was set.
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # A signal to the driver's whole group, as `timeout` sends, would end Ray before its runs stop.
        mock.patch.object(services, "ConsolePopen", functools.partial(subprocess.Popen, process_group=0)),
    ):
        yield


def init_options(folder: str) -> dict[str, Any]:
    """For `ray.init`: where its files go, and workers that aren't niced."""
    return {"_temp_dir": folder, "_system_config": {"worker_niceness": 0}}


def start_node(address: str, head: bool, seconds: float, **options: Any) -> Callable[[], None]:
    """Gives what ends it. The options are those of `RayParams`."""
    from ray._private import node, parameter, services

    started = node.Node(parameter.RayParams(**options), head=head)
    services.wait_for_node(address, started.plasma_store_socket_name, timeout=seconds)  # type: ignore[arg-type]
    return functools.partial(started.kill_all_processes, check_alive=False, allow_graceful=False)


def draining_nodes() -> set[str]:
    from ray._private.state import state

    return set(state.get_draining_nodes())


def put_on_head(key: str, value: bytes | None) -> None:
    """None removes it."""
    from ray.experimental import internal_kv

    if value is None:
        internal_kv._internal_kv_del(key, namespace=NAMESPACE)
    else:
        internal_kv._internal_kv_put(key, value, namespace=NAMESPACE)


def get_from_head(key: str) -> bytes | None:
    from ray.experimental import internal_kv

    return internal_kv._internal_kv_get(key, namespace=NAMESPACE)


def actor_of(trial: Any) -> Any:
    return trial.temporary_state.ray_actor


def error_of(trial: Any) -> str:
    """`Trial.get_error` reads a copy of this file, which Tune makes only later."""
    return Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""


def set_tune_session(stand_in: object) -> None:
    """What `tune.report` and its kin talk to."""
    from ray.train._internal import session

    session._session = stand_in  # type: ignore[assignment]


def logging_to(trainable: Any, folder: Path) -> Any:
    """A subclass of a `Trainable` whose `logdir` is this folder, and not one in the user's home."""

    class InFolder(trainable):
        def _setup_logdir(self) -> None:
            self._logdir = str(folder)

    return InFolder


def set_iteration(trainable: Any, iteration: int) -> None:
    trainable._iteration = iteration


def resources_of(function: Any) -> Any:
    """What `tune.with_resources` has attached to it, if anything."""
    return getattr(function, "_resources", None)


def kuberay_cluster(namespace: str, name: str) -> dict[str, Any]:
    from ray.autoscaler._private.kuberay.node_provider import KubernetesHttpApiClient

    return KubernetesHttpApiClient(namespace).get(f"rayclusters/{name}")


def kuberay_settings(ray_cluster: dict[str, Any]) -> dict[str, Any]:
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    return _derive_autoscaling_config_from_ray_cr(ray_cluster)
