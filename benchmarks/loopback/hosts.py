"""Separate hosts on one machine, for root: each has its own network, name, processes and folder.

They hang on one bridge, in a namespace of its own, so that no route leads to anything else.
"""

import contextlib
import ctypes
import functools
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.loopback.processes import private_environment

SUBNET = "10.77.0"
CLONE_NEWNET = 0x40000000
BOOT = """
set -e
hostname "$1"
mount --bind hosts /etc/hosts
mount -t tmpfs tmpfs "$2"
mkdir -p "$3"
mount --rbind --no-canonicalize . "$3"
echo up
while :; do sleep 3600 & wait; done
"""
"""Its arguments are the name, a folder to hide, and the host's own folder below that."""


class Host:
    """This machine itself, on its loopback."""

    ip = "127.0.0.1"

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.environment: dict[str, str] = {}
        """What differs from host to host."""

    def command(self, words: Sequence[str], folder: Path) -> list[str]:
        return list(words)

    def socket(self) -> socket.socket:
        return socket.socket()

    def process(self, pid: int) -> psutil.Process:
        """By the id that it has there."""
        return psutil.Process(pid)


class SeparateHost(Host):
    def __init__(self, name: str, ip: str, namespace: str, folder: Path, hidden: Path) -> None:
        super().__init__(folder)
        self.ip, self.namespace = ip, namespace
        self.clock, self._preload = 0, list[str]()
        (folder / "tmp").mkdir()
        home = private_environment(folder / "home")["HOME"]
        self.environment = {"HOME": home, "TMPDIR": str(folder / "tmp")}
        apart = ["unshare", "--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]
        self._boot = subprocess.Popen(
            ["ip", "netns", "exec", namespace, *apart, "bash", "-c", BOOT, "boot", name, hidden, folder],
            cwd=folder,
            stdout=subprocess.PIPE,
        )
        if not (self._boot.stdout and self._boot.stdout.readline()):
            raise RuntimeError(f"the host {name} didn't come up")
        (self._first,) = psutil.Process(self._boot.pid).children()

    def command(self, words: Sequence[str], folder: Path) -> list[str]:
        kinds = ["--net", "--mount", "--uts", "--ipc", "--pid"]
        enter = ["nsenter", f"--target={self._first.pid}", *kinds]
        return [*enter, "env", f"--chdir={folder}", *self._preload, *words]

    def socket(self) -> socket.socket:
        def there() -> socket.socket:
            with Path("/run/netns", self.namespace).open() as file:
                if ctypes.CDLL(None).setns(file.fileno(), CLONE_NEWNET):
                    raise OSError(f"can't enter {self.namespace}")
            return socket.socket()

        with ThreadPoolExecutor(1) as thread:  # Only that thread moves.
            return thread.submit(there).result()

    def process(self, pid: int) -> psutil.Process:
        own = Path(f"/proc/{self._first.pid}/ns/pid").readlink()
        for process in psutil.process_iter():
            with contextlib.suppress(OSError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                ids = status.partition("NSpid:")[2].partition("\n")[0].split()
                if ids[-1] == str(pid) and Path(f"/proc/{process.pid}/ns/pid").readlink() == own:
                    return process
        raise psutil.NoSuchProcess(pid)

    def set_clock(self, seconds_ahead: int) -> None:
        """For what is started from now on."""
        library, source = self.folder / "wrong_clock.so", Path(__file__).with_name("wrong_clock.c")
        if not library.exists():
            subprocess.run(["gcc", "-shared", "-fPIC", "-O", "-o", library, source], check=True)
        self.clock = seconds_ahead
        self._preload = [f"LD_PRELOAD={library}", f"WRONG_CLOCK_SECONDS={seconds_ahead}"]

    @contextlib.contextmanager
    def cut_off(self, others: Sequence[Host]) -> Iterator[None]:
        """Meanwhile, packets between it and them vanish."""
        ips = ", ".join(other.ip for other in others)
        chains = "".join(
            f"chain {hook} {{ type filter hook {hook} priority 0; ip {side} {{ {ips} }} drop; }}\n"
            for hook, side in (("input", "saddr"), ("output", "daddr"))
        )
        nft = ["ip", "netns", "exec", self.namespace, "nft"]
        subprocess.run([*nft, "-f", "-"], input=f"table ip cut {{\n{chains}}}\n", text=True, check=True)
        try:
            yield
        finally:
            subprocess.run([*nft, "delete table ip cut"], check=True)

    def close(self) -> None:
        self._boot.kill()  # Its child goes with it, and with that the kernel ends all the others.
        self._boot.communicate()


@functools.cache
def can_be_made() -> bool:
    if not all(map(shutil.which, ("ip", "nft", "nsenter", "unshare", "gcc"))):
        return False
    name = f"ablata-{secrets.token_hex(3)}"
    with contextlib.suppress(subprocess.CalledProcessError), _namespace(name):
        _ip("netns", "exec", name, "unshare", "--mount", "--pid", "--fork", "--mount-proc", "true")
        return True
    return False


@contextlib.contextmanager
def network(folders: dict[str, Path]) -> Iterator[dict[str, SeparateHost]]:
    """A host for each name, with that folder. The folders lie side by side, and each sees only its own."""
    switch = f"ablata-{secrets.token_hex(3)}"
    ips = {name: f"{SUBNET}.{number}" for number, name in enumerate(folders, 1)}
    with contextlib.ExitStack() as stack:
        stack.enter_context(_namespace(switch))
        _ip("-n", switch, "link", "add", "bridge0", "up", "type", "bridge")
        hosts = {}
        for name, folder in folders.items():
            namespace = stack.enter_context(_namespace(f"{switch}-{name}"))
            _ip("-n", switch, "link", "add", f"to-{name}", "type", "veth", "peer", "eth0", "netns", namespace)
            _ip("-n", switch, "link", "set", f"to-{name}", "master", "bridge0", "up")
            _ip("-n", namespace, "address", "add", f"{ips[name]}/24", "dev", "eth0")
            for link in ("lo", "eth0"):
                _ip("-n", namespace, "link", "set", link, "up")
            (folder / "hosts").write_text(f"127.0.0.1 localhost\n{ips[name]} {name}\n")
            host = SeparateHost(name, ips[name], namespace, folder, _to_hide(folder.parent))
            hosts[name] = stack.enter_context(contextlib.closing(host))
        yield hosts


def _to_hide(common: Path) -> Path:
    """All temporary files, unless Python or Ablata lies among them."""
    temporary = Path(tempfile.gettempdir())
    needed = [Path(place).resolve() for place in (sys.prefix, sys.executable, __file__)]
    is_free = common.is_relative_to(temporary) and not any(path.is_relative_to(temporary) for path in needed)
    return temporary if is_free else common


@contextlib.contextmanager
def _namespace(name: str) -> Iterator[str]:
    _ip("netns", "add", name)
    try:
        yield name
    finally:
        _ip("netns", "delete", name)


def _ip(*words: str) -> None:
    subprocess.run(["ip", *words], check=True, stdout=subprocess.DEVNULL)
