"""TensorBoard's event files, also while they are written."""

import struct
from collections.abc import Iterator
from pathlib import Path

HEADER = struct.Struct("<QI")
"""A record's length, and that number's checksum."""
CHECKSUM_BYTES = 4


class EventFile:
    """Each call gives what has been added since the last."""

    def __init__(self, path: str | Path) -> None:
        self._path, self._position = Path(path), 0
        self._scalar_tags: set[str] = set()

    def records(self) -> Iterator[bytes]:
        """Serialized `Event`s. One that is cut short waits for the next call."""
        if (size := self._path.stat().st_size) <= self._position:
            return
        with self._path.open("rb") as stream:
            stream.seek(self._position)
            while self._position + HEADER.size <= size:
                length, _ = HEADER.unpack(stream.read(HEADER.size))
                if (end := self._position + HEADER.size + length + CHECKSUM_BYTES) > size:
                    return
                self._position = end
                yield stream.read(length + CHECKSUM_BYTES)[:length]

    def read(self) -> Iterator[tuple[str, int, float, float]]:
        """The scalars: tag, step, value and Unix time."""
        from google.protobuf.message import DecodeError
        from tensorboard.compat.proto.event_pb2 import Event

        for record in self.records():
            try:
                event = Event.FromString(record)
            except DecodeError:
                continue
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    yield value.tag, event.step, value.simple_value, event.wall_time
                    continue
                # Only a tag's first event need say what it is.
                if value.metadata.plugin_data.plugin_name == "scalars":
                    self._scalar_tags.add(value.tag)
                if value.tag in self._scalar_tags:
                    from tensorboard.util.tensor_util import make_ndarray

                    for number in make_ndarray(value.tensor).flat[:1]:
                        yield value.tag, event.step, float(number), event.wall_time
