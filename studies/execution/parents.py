"""A worker's warm parents, and what it has learned to preload into them."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from cluster.janitor import SCRATCH
from studies.process import hooks
from studies.process.channel import Channel
from studies.process.hooks.sitecustomize import CODE_CACHE, NOTES
from studies.process.preloading import Import
from studies.reads.project import HOME

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
START = (
    "import sys; sys.path[:0] = sys.argv[1:2]; import studies; del sys.path[: 2 - sys.flags.safe_path]\n"
    "from studies.process.parent import serve; serve(int(sys.argv[2]), sys.argv[3])"
)
DEFAULT_VARIABLES = {
    "HYDRA_FULL_ERROR": "1",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}
EXPECTED = ("lightning", "pytorch_lightning", "torch")
"""Lightning sets a variable and then imports PyTorch."""
MAX_COLD_RESTARTS = 2
"""After this many, a stage's runs set variables differently from one another, and all start cold."""


class Parent:
    def __init__(self, threads: int, folder: Path) -> None:
        self.libraries: list[str] = []
        """A file of each one that it holds."""
        self.preloaded = 0
        self.environment = dict(os.environ)
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", START, str(HOME), str(theirs.fileno()), str(folder)],
                env=_environment(threads, folder),
                cwd=folder / "empty",
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    @property
    def is_usable(self) -> bool:
        return self._process.poll() is None and self.environment == os.environ

    def preload(self, imports: Sequence[Import]) -> str | None:
        """Gives the module that has made it unfit, if any has."""
        if self.preloaded == len(imports):
            return None
        self.channel.send(("preload", imports[self.preloaded :]))
        try:
            unfit, files = self.channel.receive()
        except EOFError:
            return imports[self.preloaded][0]
        self.preloaded, self.libraries = len(imports), [file for file in files if file]
        return unfit

    def fork(self, descriptors: Sequence[int]) -> int:
        self.channel.send(("fork", None), descriptors)
        return self.channel.receive()

    def close(self) -> None:
        """It ends the run that it has, and then itself."""
        with contextlib.suppress(OSError):
            self.channel.send(("close", None))
        self.channel.socket.close()
        self._process.wait()


def _environment(threads: int, folder: Path) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name != NOTES}
    import_path = [*hooks.__path__, *filter(None, [os.environ.get("PYTHONPATH")])]
    return (
        DEFAULT_VARIABLES
        | environment
        | dict.fromkeys(THREAD_VARIABLES, str(threads))
        # The worker's own environment comes first, so that `python` and `torchrun` have the study's packages.
        | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])}
        | {
            "PYTHONPATH": os.pathsep.join(import_path),
            "PYTHONUNBUFFERED": "1",
            CODE_CACHE: str(folder / "code"),
        }
    )


class Parents:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="ablata-worker-", dir=os.environ.get(SCRATCH))).resolve()
        """For all of the worker's scratch files. A parent removes it when the worker is gone."""
        self._parents: dict[tuple[int, bool], Parent] = {}
        """By the number of threads, and whether it preloads."""
        self._imports: dict[str, Import] = {}
        self._unfit: set[str] = set()
        self._restarts: Counter[object] = Counter()
        for name in ("empty", "code"):
            (self.folder / name).mkdir()

    def expect(self, libraries: Sequence[str]) -> None:
        """So that even the first run needn't import PyTorch only for the parent to import it again."""
        if not self._imports and not self._restarts:
            self.learn(None, [(name, {}) for name in EXPECTED if name in libraries][:1])

    def get(self, threads: int, stage: object, cold: bool = False) -> Parent:
        key = threads, not cold and self._restarts[stage] < MAX_COLD_RESTARTS
        while True:
            if key not in self._parents or not self._parents[key].is_usable:
                self._close(key)
                self._parents[key] = Parent(threads, self.folder)
            if not key[1] or (unfit := self._parents[key].preload(list(self._imports.values()))) is None:
                return self._parents[key]
            self._unfit.add(unfit)
            self._forget(keep=list(self._imports).index(unfit))

    def learn(self, stage: object, imports: Iterable[Import]) -> None:
        for name, changes in imports if self._restarts[stage] < MAX_COLD_RESTARTS else ():
            if name in self._unfit:
                break  # What follows may have been imported by it.
            self._imports.setdefault(name, (name, changes))

    def start_cold(self, stage: object) -> None:
        """What was preloaded doesn't fit a run of this stage."""
        self._restarts[stage] += 1
        self._forget(keep=0)

    def _forget(self, keep: int) -> None:
        self._imports = dict(list(self._imports.items())[:keep])
        for key in [key for key in self._parents if key[1]]:
            self._close(key)

    def _close(self, key: tuple[int, bool]) -> None:
        if parent := self._parents.pop(key, None):
            parent.close()

    def close(self) -> None:
        for key in list(self._parents):
            self._close(key)
        shutil.rmtree(self.folder, ignore_errors=True)
