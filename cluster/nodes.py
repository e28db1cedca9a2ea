"""What the connected cluster has, and whether each of its nodes is fit for the work."""

import pickle
from collections.abc import Callable
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cluster.work import Resources, last_line


def alive_nodes() -> list[Resources]:
    return [size_of(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def size_of(resources: dict[str, float]) -> Resources:
    return Resources(resources.get("CPU", 0), resources.get("GPU", 0))


def ask_nodes(question: Callable[[], Any], seconds: float) -> tuple[list[Any], dict[str, str]]:
    """Call it on each node that can take work. Gives what it returned, and by node what it raised."""
    # Unpacked within the task, so that a library that the node lacks is its error like any other.
    packed = pickle.dumps(question)
    task = ray.remote(num_cpus=0, max_retries=0)(lambda: pickle.loads(packed)())
    calls = {
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)).remote(): node
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("CPU")
    }
    _, late = ray.wait(list(calls), num_returns=len(calls), timeout=seconds) if calls else ([], [])
    answers, faults = [], {}
    for call, node in calls.items():
        try:
            answers.append(ray.get(call, timeout=0 if call in late else None))
        except TimeoutError:
            ray.cancel(call, force=True)
            faults[_name(node)] = f"no answer within {seconds:g} s"
        except RayTaskError as error:
            faults[_name(node)] = last_line(error.cause)
        except RuntimeEnvSetupError as error:
            faults[_name(node)] = f"the study's packages can't be installed: {_pip_error(error)}"
        except RayError:
            continue  # The node or its worker has just died, which a study has to survive anyway.
    return answers, faults


def _name(node: dict[str, Any]) -> str:
    address, given = node["NodeManagerAddress"], node["NodeName"]
    return f"{node['NodeManagerHostname'] if given == address else given} ({address})"


def _pip_error(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines()]
    return next((line for line in reversed(lines) if line.startswith("ERROR:")), last_line(error))
