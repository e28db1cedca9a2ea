"""TensorBoard's event files. Its own writer computes checksums in pure Python, and starts a thread a run."""

import hashlib
import re
import struct
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import google_crc32c
import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

LONGEST_NAME = 200
UNSAFE = re.compile(r"^[.~]|[/\\\x00-\x1f]|%(?=[0-9A-F]{2})")


def folder_name(name: str) -> str:
    """The name itself, but for what would make it another path. Different names stay different."""
    safe = UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name) or "%"
    if len(safe.encode()) <= LONGEST_NAME:
        return safe
    start = safe.encode()[: LONGEST_NAME - 20].decode(errors="ignore")
    return f"{start}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def append(folder: Path, events: Iterable[bytes]) -> None:
    if data := b"".join(map(_record, events)):
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "events.out.tfevents.0.ablata").open("ab") as file:
            file.write(data)


def summary(content: bytes, when: float | None = None) -> bytes:
    return Event(wall_time=when or time.time(), summary=Summary.FromString(content)).SerializeToString()


def scalars(
    tag: str, steps: Iterable[int], values: Iterable[float], times: Iterable[float]
) -> Iterator[bytes]:
    event = Event()
    point = event.summary.value.add(tag=tag)
    for event.step, point.simple_value, event.wall_time in zip(steps, values, times, strict=True):
        yield event.SerializeToString()


class WrittenCurves:
    """Remembers what was written of each curve, so that a refresh appends only what is new."""

    def __init__(self) -> None:
        self._written: dict[tuple[Path, str], tuple[int, int]] = {}

    def write(self, folder: Path, tag: str, steps: np.ndarray, values: np.ndarray, times: np.ndarray) -> None:
        count, digest = self._written.get((folder, tag), (0, 0))
        # A curve that has changed starts over. TensorBoard drops the points at and after a step that recurs.
        start = count if digest == _digest(steps[:count], values[:count]) else 0
        append(folder, scalars(tag, *(part[start:].tolist() for part in (steps, values, times))))
        self._written[folder, tag] = len(steps), _digest(steps, values)


def _digest(steps: np.ndarray, values: np.ndarray) -> int:
    return hash((steps.tobytes(), values.tobytes()))


def _record(data: bytes) -> bytes:
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)
