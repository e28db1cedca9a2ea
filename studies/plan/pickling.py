"""Functions that no run could import: those of a notebook or a prompt, lambdas and closures.

Such a function travels as a pickle. A pickle differs from one kernel to the next, so its identity is a
digest of its code and of all that it uses: globals, helpers, classes and their data.
"""

import contextlib
import dis
import hashlib
import inspect
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import cloudpickle

from core.errors import InputError

PREFIX = "<python>:"
CODE_FIELDS = (
    "co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_argcount", "co_kwonlyargcount",
    "co_exceptiontable",
)  # fmt: skip
NOT_OF_A_CLASS = {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl"}


class Pickled(NamedTuple):
    data: bytes
    libraries: tuple[str, ...]


known: dict[str, Pickled] = {}
"""By the name that a study calls it, while the study runs."""


@contextlib.contextmanager
def named(function: Any) -> Iterator[str]:
    own_name, digest = getattr(function, "__name__", type(function).__name__), _Digest()
    try:
        digest.add(function)
        data = cloudpickle.dumps(function)
    except Exception as error:
        through = f" (through {' > '.join(digest.path)})" if digest.path else ""
        raise InputError(f"{own_name} can't be sent to its runs: {error}{through}") from None
    name = f"{PREFIX}{own_name}.{digest.hash.hexdigest()[:16]}"
    known[name] = Pickled(data, tuple(sorted(digest.libraries)))
    try:
        yield name
    finally:
        known.pop(name, None)


def is_importable(thing: Any) -> bool:
    """Other than from `__main__`."""
    found: Any = sys.modules.get(getattr(thing, "__module__", None) or "")
    if found is None or found.__name__ == "__main__":
        return False
    for part in getattr(thing, "__qualname__", "<none>").split("."):
        found = getattr(found, part, None)
    return found is thing


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.libraries: set[str] = set()
        self.path: list[str] = []
        """The globals that lead to what is being added."""
        self._seen: dict[int, tuple[int, Any]] = {}

    def add(self, thing: Any) -> None:
        if thing is None or type(thing) in (bool, int, float, complex, str):
            self.hash.update(f"{thing!a};".encode())
        elif isinstance(thing, bytes | bytearray):
            self.hash.update(b"%d;" % len(thing))
            self.hash.update(thing)
        elif type(thing) is not tuple and id(thing) in self._seen:
            self.hash.update(b"@%d;" % self._seen[id(thing)][0])
        else:
            # It is held, so that its id isn't used again. Whether equal tuples are one is Python's choice.
            if type(thing) is not tuple:
                self._seen[id(thing)] = len(self._seen), thing
            self.hash.update(f"{type(thing).__name__}(".encode())
            for part in self._parts(thing):
                self.add(part)
            self.hash.update(b")")

    def _parts(self, thing: Any) -> Iterator[Any]:
        module = thing.__name__ if inspect.ismodule(thing) else getattr(thing, "__module__", None)
        self.libraries.add(str(module).partition(".")[0])
        if type(thing) in (list, tuple):
            yield from thing
        elif type(thing) in (dict, types.MappingProxyType):
            yield from thing.items()
        elif type(thing) in (set, frozenset):
            yield from sorted(map(_digest_of, thing))
        elif inspect.ismodule(thing):
            yield module
        elif isinstance(thing, type | types.FunctionType) and is_importable(thing):
            yield from (module, thing.__qualname__)
        elif isinstance(thing, types.FunctionType):
            yield from self._parts_of_function(thing)
        elif isinstance(thing, types.CodeType):
            self.libraries.update(name.partition(".")[0] for name in _names(thing, "IMPORT_NAME"))
            yield from (getattr(thing, field) for field in CODE_FIELDS)
        elif isinstance(thing, type):
            yield from (thing.__name__, thing.__bases__)
            yield from (item for item in vars(thing).items() if item[0] not in NOT_OF_A_CLASS)
        elif _is_dense_tensor(thing):
            # Its pickle holds the address of its memory.
            as_bytes = thing.detach().cpu().contiguous().view(-1).view(sys.modules["torch"].uint8)
            yield from (str(thing.dtype), tuple(thing.shape), thing.requires_grad, as_bytes.numpy().tobytes())
        else:
            reducer = cloudpickle.Pickler.dispatch_table.get(type(thing))
            reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
            parts = [reduced] if isinstance(reduced, str) else reduced
            yield from (list(part) if isinstance(part, Iterator) else part for part in parts)

    def _parts_of_function(self, function: types.FunctionType) -> Iterator[Any]:
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__, function.__closure__)
        used: Mapping[str, Any] = function.__globals__
        for name in sorted(set(_names(function.__code__, "LOAD_GLOBAL", "LOAD_NAME")) & used.keys()):
            self.path.append(name)
            yield name, used[name]
            self.path.pop()


def _is_dense_tensor(thing: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(thing, torch.Tensor) and thing.layout == torch.strided


def _names(code: types.CodeType, *operations: str) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for inner in (constant for constant in code.co_consts if isinstance(constant, types.CodeType)):
        yield from _names(inner, *operations)


def _digest_of(thing: Any) -> bytes:
    digest = _Digest()
    digest.add(thing)
    return digest.hash.digest()
