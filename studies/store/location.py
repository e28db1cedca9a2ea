"""Where the store is when nobody says."""

import os

DEFAULT_STORE = "results"
STORE_VARIABLE = "ABLATA_STORE"


def default_store() -> str:
    return os.environ.get(STORE_VARIABLE) or DEFAULT_STORE
