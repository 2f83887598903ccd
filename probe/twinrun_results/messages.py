"""Takes protocol buffers apart, with no schema."""

import io
from collections.abc import Iterator
from typing import IO, Any


def varint(stream: IO[bytes]) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * varint(stream)


def message_fields(data: bytes) -> Iterator[tuple[int, Any]]:
    """The number and the value of each field."""
    stream = io.BytesIO(data)
    while stream.tell() < len(data):
        key = varint(stream)
        size = {1: 8, 5: 4}.get(key & 7)
        yield key >> 3, varint(stream) if key & 7 == 0 else stream.read(size or varint(stream))
