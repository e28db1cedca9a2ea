"""The workloads that installed packages register by name, Ablata's own two among them."""

import functools
from importlib import metadata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.workload import Workload

WORKLOADS, COMMANDS = "ablata.workloads", "ablata.commands"
"""Groups of entry points: to a `Workload`, and to a Typer command or group."""


@functools.cache
def registry(group: str = WORKLOADS) -> dict[str, metadata.EntryPoint]:
    return {entry.name: entry for entry in metadata.entry_points(group=group)}


def is_registered(name: object) -> bool:
    # A function or a command is told apart without a look at every installed package.
    return isinstance(name, str) and not {":", " "} & set(name) and name in registry()


def registered(name: str) -> "Workload":
    return registry()[name].load()
