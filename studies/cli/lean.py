"""Two savings for commands that read the store and end: a third of such a command's time."""

import contextlib
import gc
import sys
from collections.abc import Iterator


class _WithoutPandas:
    """Arrow imports pandas, where that is installed, only to rule it out as the type of a list."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


@contextlib.contextmanager
def lean() -> Iterator[None]:
    finder = _WithoutPandas()
    sys.meta_path.insert(0, finder)
    # The collector would keep searching the modules and rows that pile up, none of which is garbage.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        sys.meta_path.remove(finder)
