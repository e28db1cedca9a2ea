"""Has Linux hand this process's file access, and that of all it starts, to the worker. Needs no root."""

import ctypes
import os
import struct

SECCOMP_CALL = {"x86_64": 317, "aarch64": 277}
SET_MODE_FILTER = 1
SPEC_ALLOW, NEW_LISTENER, WAIT_KILLABLE = 4, 8, 32
PR_SET_NO_NEW_PRIVS = 38
INSTRUCTION_BYTES = 8

_libc = ctypes.CDLL(None)


def install(program: bytes | None) -> list[int]:
    """Gives the listener's descriptor, or none where the kernel or a container refuses."""
    if program is None:
        return []
    instructions = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // INSTRUCTION_BYTES, ctypes.addressof(instructions))
    _libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    for newer in (WAIT_KILLABLE, 0):
        flags = SPEC_ALLOW | NEW_LISTENER | newer
        if (listener := _libc.syscall(SECCOMP_CALL[os.uname().machine], SET_MODE_FILTER, flags, header)) >= 0:
            return [listener]
    return []
