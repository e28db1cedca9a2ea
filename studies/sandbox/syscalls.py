"""Linux's system calls that take a path, and the seccomp filter that hands them to the worker."""

import functools
import os
import struct
from typing import NamedTuple

from studies.process.hooks._ablata_bulk import UNSEEN

AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x1000


class Syscall(NamedTuple):
    x86_64: int
    aarch64: int | None
    action: str
    """The method of `Supervisor` that sees to it."""
    paths: tuple[tuple[int | None, int], ...]
    """For each path, which arguments hold the folder that it starts at, and the path itself."""
    flags: int | None = None
    follows: bool = True
    """Whether a link at the path's end is followed, unless the flags say otherwise."""
    output: int | None = None


PLAIN, AT = ((None, 0),), ((0, 1),)
TWO, TWO_AT = ((None, 0), (None, 1)), ((0, 1), (2, 3))
SYSCALLS = {
    "openat": Syscall(257, 56, "open", AT, flags=2),
    "open": Syscall(2, None, "open", PLAIN, flags=1),
    "creat": Syscall(85, None, "open", PLAIN),
    "newfstatat": Syscall(262, 79, "stat", AT, flags=3, output=2),
    "stat": Syscall(4, None, "stat", PLAIN, output=1),
    "lstat": Syscall(6, None, "stat", PLAIN, follows=False, output=1),
    "statx": Syscall(332, 291, "stat", AT, flags=2, output=4),
    "access": Syscall(21, None, "probe", PLAIN),
    "faccessat": Syscall(269, 48, "probe", AT),
    "faccessat2": Syscall(439, 439, "probe", AT, flags=3),
    "readlink": Syscall(89, None, "read_link", PLAIN, follows=False, output=1),
    "readlinkat": Syscall(267, 78, "read_link", AT, follows=False, output=2),
    "statfs": Syscall(137, 43, "probe", PLAIN),
    "getxattr": Syscall(191, 8, "probe", PLAIN),
    "lgetxattr": Syscall(192, 9, "probe", PLAIN, follows=False),
    "listxattr": Syscall(194, 11, "probe", PLAIN),
    "llistxattr": Syscall(195, 12, "probe", PLAIN, follows=False),
    "execve": Syscall(59, 221, "execute", PLAIN),
    "execveat": Syscall(322, 281, "execute", AT),
    "chdir": Syscall(80, 49, "enter", PLAIN),
    "fchdir": Syscall(81, 50, "enter_descriptor", ()),
    "mkdir": Syscall(83, None, "make", PLAIN, follows=False),
    "mkdirat": Syscall(258, 34, "make", AT, follows=False),
    "mknod": Syscall(133, None, "make", PLAIN, follows=False),
    "mknodat": Syscall(259, 33, "make", AT, follows=False),
    "symlink": Syscall(88, None, "make", ((None, 1),), follows=False),
    "symlinkat": Syscall(266, 36, "make", ((1, 2),), follows=False),
    "unlink": Syscall(87, None, "remove", PLAIN, follows=False),
    "unlinkat": Syscall(263, 35, "remove", AT, flags=2, follows=False),
    "rmdir": Syscall(84, None, "remove", PLAIN, follows=False),
    "rename": Syscall(82, None, "rename", TWO, follows=False),
    "renameat": Syscall(264, 38, "rename", TWO_AT, follows=False),
    "renameat2": Syscall(316, 276, "rename", TWO_AT, flags=4, follows=False),
    "link": Syscall(86, None, "link", TWO, follows=False),
    "linkat": Syscall(265, 37, "link", TWO_AT, follows=False),
    "truncate": Syscall(76, 45, "alter", PLAIN),
    "chmod": Syscall(90, None, "alter", PLAIN),
    "fchmodat": Syscall(268, 53, "alter", AT),
    "fchmodat2": Syscall(452, 452, "alter", AT, flags=3),
    "chown": Syscall(92, None, "alter", PLAIN),
    "lchown": Syscall(94, None, "alter", PLAIN, follows=False),
    "fchownat": Syscall(260, 54, "alter", AT, flags=4),
    "utime": Syscall(132, None, "alter", PLAIN),
    "utimes": Syscall(235, None, "alter", PLAIN),
    "utimensat": Syscall(280, 88, "alter", AT, flags=3),
    "setxattr": Syscall(188, 5, "alter", PLAIN),
}
UNSUPPORTED = (425, 437)
"""io_uring and openat2 could open a file unseen. Their users fall back on `openat`."""
MACHINE = os.uname().machine
ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
STAT_BYTES = {"x86_64": 144, "aarch64": 128}
STATX_BYTES = 256
OLDEST_KERNEL = (5, 14)

LOAD, IF_EQUAL, IF_BITS, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, NOTIFY, NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x00050000 | 38
NUMBER_AT, ARCHITECTURE_AT, ARGUMENTS_AT = 0, 4, 16


@functools.cache
def by_number() -> dict[int, Syscall]:
    return {number: call for call in SYSCALLS.values() if (number := getattr(call, MACHINE)) is not None}


@functools.cache
def filter_program() -> bytes | None:
    """None where this kind of machine can't run it."""
    system = os.uname()
    if system.sysname != "Linux" or MACHINE not in ARCHITECTURES:
        return None
    major, minor, *_ = system.release.replace("-", ".").split(".")
    if (int(major), int(minor)) < OLDEST_KERNEL:
        return None
    program = [(LOAD, 0, 0, ARCHITECTURE_AT), (IF_EQUAL, 1, 0, ARCHITECTURES[MACHINE]), (RETURN, 0, 0, ALLOW)]
    program.append((LOAD, 0, 0, NUMBER_AT))
    for number, call in by_number().items():
        answer = [(RETURN, 0, 0, NOTIFY)]
        if call.action == "stat" and call.flags is not None:
            # glibc's `fstat` is this call with an empty path.
            flags = (LOAD, 0, 0, ARGUMENTS_AT + 8 * call.flags)
            answer = [flags, (IF_BITS, 0, 1, AT_EMPTY_PATH), (RETURN, 0, 0, ALLOW), *answer]
        elif call is SYSCALLS["openat"]:
            flags = (LOAD, 0, 0, ARGUMENTS_AT + 8 * 2)
            answer = [flags, (IF_EQUAL, 0, 1, UNSEEN), (RETURN, 0, 0, ALLOW), *answer]
        program += [(IF_EQUAL, 0, len(answer), number), *answer]
    for number in UNSUPPORTED:
        program += [(IF_EQUAL, 0, 1, number), (RETURN, 0, 0, NO_SUCH_CALL)]
    program.append((RETURN, 0, 0, ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
