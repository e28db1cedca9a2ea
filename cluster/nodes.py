"""What the connected cluster has, and whether each of its nodes is fit for the work."""

import pickle
from collections.abc import Callable, Collection
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cluster import ray_private
from cluster.work import Resources, last_line


def alive_nodes(but: Collection[str] = ()) -> list[Resources]:
    return [size_of(node["Resources"]) for node in ray.nodes() if node["Alive"] and node["NodeID"] not in but]


def size_of(resources: dict[str, float]) -> Resources:
    return Resources(resources.get("CPU", 0), resources.get("GPU", 0))


def ask_nodes(
    question: Callable[[Resources], Any], seconds: float | None
) -> tuple[dict[str, Any], dict[str, str]]:
    """Call it on each node that can take work, with the node's size. Gives the answers and the errors."""
    # Unpacked within the task, so that a library that the node lacks is its error like any other.
    packed = pickle.dumps(question)

    @ray.remote(num_cpus=0, max_retries=0)
    def ask(resources: dict[str, float]) -> Any:
        from cluster import nodes, packages

        packages.activate()
        return pickle.loads(packed)(nodes.size_of(resources))

    calls, draining = {}, ray_private.draining_nodes()
    for node in ray.nodes():
        if node["Alive"] and node["Resources"].get("CPU") and node["NodeID"] not in draining:
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            calls[ask.options(scheduling_strategy=there).remote(node["Resources"])] = _name(node)
    _, late = ray.wait(list(calls), num_returns=len(calls), timeout=seconds) if calls else ([], [])
    answers, faults = {}, {}
    for call, name in calls.items():
        try:
            answers[name] = ray.get(call, timeout=0 if call in late else None)
        except RayTaskError as error:
            faults[name] = last_line(error.cause)
        except TimeoutError:
            ray.cancel(call, force=True)
            faults[name] = f"no answer within {seconds:g} s"
        except RuntimeEnvSetupError as error:
            faults[name] = f"the study's files can't be unpacked: {last_line(error)}"
        except RayError:
            continue  # The node or its worker has just died, which a study has to survive anyway.
    return answers, faults


def _name(node: dict[str, Any]) -> str:
    address, given = node["NodeManagerAddress"], node["NodeName"]
    return f"{node['NodeManagerHostname'] if given == address else given} ({address})"
