"""Where the store is when nobody says."""

import os

DEFAULT_STORE = "results"
STORE_VARIABLE = "ABLATA_STORE"
STORE_PARTS = frozenset(
    {"ablata.json", "studies", "runs", "results", "reads", "accepted", "unfinished", "running", "searches"}
    | {"compacted", "logs", "present", "stopping", "imported"}
)
"""A project may keep files of its own beside these, in a `results` folder that it had already."""


def default_store() -> str:
    return os.environ.get(STORE_VARIABLE) or DEFAULT_STORE
