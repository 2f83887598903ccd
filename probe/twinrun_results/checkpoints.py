"""Reads the checkpoints of TensorFlow and Orbax, whose bytes may differ while the values agree."""

import collections
import glob
import io
import json
import os
import re
from collections.abc import Iterator
from typing import IO, Any

from .fields import Blob, Fields, digest
from .messages import message_fields, varint

# Each of these is a part of a checkpoint if the file that it names lies beside the first group.
# That file is read for it, or it holds only a random id.
_PARTS = {
    "/manifest.ocdbt": re.compile(r"(.*?)/(?:ocdbt\.process_\d+/.*|d/[0-9a-f]{32})"),
    "/saved_model.pb": re.compile(r"(.*)/fingerprint\.pb"),
    ".index": re.compile(r"(.*)\.data-\d{5}-of-\d{5}"),
}
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
_FOOTER = 48
# TensorFlow lists some variables in the order of their addresses, here and in this text.
_UNORDERED, _OBJECT_GRAPH = b"_all_variables/", b"/.ATTRIBUTES/"


def is_part(path: str) -> bool:
    parts = ((pattern.fullmatch(path), mark) for mark, pattern in _PARTS.items())
    return any(part and os.path.isfile(part[1] + mark) for part, mark in parts)


def read_orbax(path: str, name: str, fields: Fields) -> None:
    """Its arrays are in a database of TensorStore's, whose files have random names."""
    import tensorstore

    base = {"driver": "file", "path": os.path.dirname(path) + "/"}
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": base}).result()
    for key in sorted(store.list().result()):
        fields.blob(f'{name}["{key.decode()}"]', Blob(digest(store[key])))


def _block(table: bytes, handle: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """The keys and values of one block of a LevelDB table that is not compressed."""
    start = varint(handle)
    block = table[start : start + varint(handle)]
    restarts = int.from_bytes(block[-4:], "little")
    entries, key = io.BytesIO(block[: -4 * (restarts + 1)]), b""
    while entries.tell() < len(entries.getbuffer()):
        shared, own, size = varint(entries), varint(entries), varint(entries)
        yield (key := key[:shared] + entries.read(own)), entries.read(size)


def read_tensorflow(path: str, name: str, fields: Fields) -> bool:
    """`path` is the index. An entry's fields are its type, shape, shard, offset and size."""
    with open(path, "rb") as file:
        table = file.read()
    if not table.endswith(_TABLE_MAGIC):
        return False
    footer, unordered = io.BytesIO(table[-_FOOTER:]), []
    varint(footer), varint(footer)
    shards = sorted(glob.glob(glob.escape(path.removesuffix(".index")) + ".data-*"))
    for _, handle in _block(table, footer):
        for key, value in _block(table, io.BytesIO(handle)):
            if key in (b"", b"_CHECKPOINTABLE_OBJECT_GRAPH"):
                continue
            entry = dict(message_fields(value))
            with open(shards[entry.get(3, 0)], "rb") as shard:
                shard.seek(entry.get(4, 0))
                found = digest(f"{entry.get(1)}{entry.get(2)}{digest(shard.read(entry.get(5, 0)))}")
            if key.startswith(_UNORDERED):
                unordered.append(found)
            else:
                label = key.partition(_OBJECT_GRAPH)[0].decode(errors="replace")
                fields.blob(f'{name}["{label}"]', Blob(found))
    fields.blob(f"{name}, other variables", Blob(digest(repr(sorted(unordered)))))
    return True


def _inside(message: bytes, *numbers: int) -> Iterator[Any]:
    """The values at that path of fields."""
    for number, value in message_fields(message):
        if number == numbers[0]:
            yield from _inside(value, *numbers[1:]) if numbers[1:] else [value]


def _operator(node: bytes) -> str:
    """Its kind, and those attributes that are numbers, such as strides. The rest hold names."""
    attributes = (dict(message_fields(attribute)) for attribute in _inside(node, 5))
    numbers = [
        (
            one[1],
            [*_inside(one[2], 3), *_inside(one[2], 4), *_inside(one[2], 5), *_inside(one[2], 1, 3)],
        )
        for one in attributes
        if 2 in one and not one[1].startswith(b"_")
    ]
    return repr((list(_inside(node, 2)), sorted(one for one in numbers if one[1])))


def read_orbax_metadata(data: bytes, name: str, fields: Fields) -> None:
    found = json.loads(data)
    fields.value(name, {key: value for key, value in found.items() if "timestamp" not in key})


def read_saved_model(data: bytes, name: str, fields: Fields) -> None:
    """Digests how many operators of each kind it has, and its constants."""
    nodes = [*_inside(data, 2, 2, 1), *_inside(data, 2, 2, 2, 1, 3)]
    kinds = collections.Counter(map(_operator, nodes))
    constants = (tensor for node in nodes for tensor in _inside(node, 5, 2, 8))
    digests = sorted(digest(tensor) for tensor in constants if _OBJECT_GRAPH not in tensor)
    fields.blob(f"{name}, its operators", Blob(digest(repr(sorted(kinds.items())))))
    fields.blob(f"{name}, its constants", Blob(digest(repr(digests))))
