"""Joins a running cluster as a driver.

`ray.init` retries a wrong address for minutes and then raises pages of text, so each likely cause is ruled
out first, under a short time limit.
"""

import os
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import grpc
import ray
from ray.exceptions import AuthenticationError

from cluster import ray_private
from cluster.tokens import lacks_token, refusal
from cluster.work import ClusterError

CONNECT_SECONDS = 5
WATCH_SECONDS = 15


@contextmanager
def attached(address: str, runtime_env: dict[str, Any], warn: Callable[[str], None]) -> Iterator[None]:
    head = _head_address(address)
    if lacks_token():
        raise ClusterError(refusal(head))
    if not _answers(head):
        raise ClusterError(f"no Ray head answers at {head} (its port is usually 6379)")
    try:
        client = ray_private.head_client(head)
        _check_versions(head, client)
        _check_is_a_node(head, client)
    except AuthenticationError:
        raise ClusterError(refusal(head)) from None
    # Within a job that someone else submitted, our folder takes the place of theirs.
    with mock.patch.dict(os.environ, RAY_OVERRIDE_JOB_RUNTIME_ENV="1"):
        ray.init(head, runtime_env=runtime_env, log_to_driver=False)
    left = threading.Event()
    threading.Thread(target=_watch, args=(head, left, warn), daemon=True).start()
    try:
        yield
    finally:
        left.set()
        ray.shutdown()


def _head_address(address: str) -> str:
    if "://" in address:
        raise ClusterError("`run --address` takes the head's HOST:PORT; for a dashboard's URL use `submit`")
    try:
        head = ray_private.full_address(address)
    except ValueError:
        raise ClusterError(f"the address {address!r} is neither HOST:PORT nor `auto`") from None
    except ConnectionError:
        head = None
    if head is None:
        raise ClusterError("no Ray cluster is running on this machine")
    return head


def _answers(head: str) -> bool:
    with ray_private.grpc_channel(head) as channel:
        try:
            grpc.channel_ready_future(channel).result(CONNECT_SECONDS)
        except grpc.FutureTimeoutError:
            return False
    return True


def _watch(head: str, left: threading.Event, warn: Callable[[str], None]) -> None:
    """Ray ends a driver that has lost its head, and says so only in its own log."""
    answered = True
    while not left.wait(WATCH_SECONDS):
        answered, before = _answers(head), answered
        if before and not answered:
            warn(f"the head at {head} doesn't answer; if this command ends, run it again to go on")


def _check_versions(head: str, client: Any) -> None:
    theirs = ray_private.cluster_versions(client)
    # Ray itself can be told to accept another patch release of Python.
    parts = 2 if os.environ.get("RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL") == "minor" else 3
    for name, ours, count in (("Ray", ray.__version__, 3), ("Python", platform.python_version(), parts)):
        found = theirs.get(f"{name.lower()}_version", ours)
        if found.split(".")[:count] != ours.split(".")[:count]:
            raise ClusterError(f"the cluster at {head} runs {name} {found}, and this is {name} {ours}")


def _check_is_a_node(head: str, client: Any) -> None:
    if not ray_private.has_a_node_here(client, CONNECT_SECONDS):
        raise ClusterError(f"this machine is no node of the cluster at {head}; from outside, use `submit`")
