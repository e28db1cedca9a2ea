"""Examines this machine, or each node of a cluster. The checks themselves are in `checks`."""

import contextlib
import functools
import logging
import platform
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import machine
from cluster.connection import connection
from cluster.work import ClusterError
from core.errors import InputError
from studies.execution import checks
from studies.execution.checks import Finding
from studies.reads.project import HOME
from studies.shipping.bundle import PACKAGES
from studies.store.files import PARTIAL, Files, refuse_keys, stamp

log = logging.getLogger(__name__)

NODE_SECONDS = checks.CHECK_SECONDS + 5


def examine(store: str, address: str | None) -> dict[str, list[Finding]]:
    """By machine."""
    refuse_keys(store)
    if address is not None:
        return _examine_nodes(store, address)
    share = machine.share()
    with ThreadPoolExecutor() as pool:
        ray = pool.submit(checks.ray_starts)
        return {f"This machine ({platform.node()})": [*checks.of_machine(store, None, share), ray.result()]}


def _examine_nodes(store: str, address: str) -> dict[str, list[Finding]]:
    store = store if "://" in store else str(Path(store).expanduser().resolve())
    with (
        tempfile.TemporaryDirectory(prefix="ablata-") as folder,
        _sign_in(store) as sign,
        connection(address, (), pack_ablata(Path(folder)), log.warning),
    ):
        from cluster.nodes import ask_nodes

        answers, faults = ask_nodes(functools.partial(checks.of_machine, store, sign), NODE_SECONDS)
    if not answers and not faults:
        raise ClusterError("the cluster has no node with cores for runs; if it scales from zero, start one")
    remedy = "install Ablata for the `python` that starts Ray there, and see whether the node is overloaded"
    found = {name: [Finding("fault", "node", fault, remedy)] for name, fault in faults.items()} | answers
    unlike = Counter(findings[0].text for findings in answers.values())
    for findings in answers.values():
        if findings[0].state == "ok" and findings[0].text != unlike.most_common(1)[0][0]:
            remedy = "install what the other nodes have; a study stops before it mixes versions"
            findings[0] = findings[0]._replace(state="fault", remedy=remedy)
    return {f"Node {name}": found[name] for name in sorted(found)}


@contextlib.contextmanager
def _sign_in(store: str) -> Iterator[str | None]:
    """A file by which a node shows that it has this very store. None where it can't be written."""
    sign: str | None = stamp() + PARTIAL
    with checks.leaving_no_folder(store), contextlib.ExitStack() as stack:
        try:
            files = Files(store)
            files.write(str(sign), b".")
            stack.callback(files.delete, str(sign))
        except (OSError, InputError):
            sign = None
        yield sign


def pack_ablata(folder: Path) -> Path:
    """A zip archive for Ray to ship, so that the nodes check this very code."""
    for name in PACKAGES:
        shutil.copytree(HOME / name, folder / "ablata" / name, ignore=shutil.ignore_patterns("__pycache__"))
    return Path(shutil.make_archive(str(folder / "ablata"), "zip", folder / "ablata"))
