"""Writes the files of twinrun/v1/values.proto."""

import base64
import ctypes
import os
from typing import Any, NamedTuple

from twinrun_probe.link import Link, as_json

_VERSION = 1
# The bytes of a twinrun_sketch, and how many samples follow that of an operator.
SKETCH_SIZE = 22 * 8
_SAMPLES = 32


class Site(NamedTuple):
    """A twinrun.v1.ValueSite."""

    name: str
    file: str = ""
    line: int = 0
    module: str = ""
    backward_node: str = ""
    made_in: str = ""
    made_at: int = 0
    draws: bool = False
    decides: bool = False

    def fields(self) -> dict[str, object]:
        return {name: value for name, value in self._asdict().items() if value}


def text(data: bytes) -> str:
    """As protobuf's JSON has bytes."""
    return base64.b64encode(data).decode()


def sketch(link: Link, precise: int, real: int, count: int, *, samples: bool = False) -> bytes:
    """`precise` and `real` are each the address of `count` doubles."""
    given = (ctypes.c_void_p(precise), ctypes.c_void_p(real), ctypes.c_size_t(count))
    made = ctypes.create_string_buffer(SKETCH_SIZE)
    link.library.twinrun_sketch_of(*given, made)
    if not samples:
        return made.raw
    words = (ctypes.c_uint64 * _SAMPLES)()
    found = link.library.twinrun_sample(*given, words, _SAMPLES)
    return made.raw + bytes(words)[: 8 * found]


class ValueFile:
    """It is made by its first line. A forked child needs one of its own."""

    def __init__(self, link: Link, suffix: str) -> None:
        self._link, self._suffix = link, suffix
        self._path = ""
        self._sites: dict[Site, int] = {}
        self._unwritten: list[Site] = []
        self.lines = 0

    def site(self, site: Site) -> int:
        if site not in self._sites:
            self._sites[site] = len(self._sites)
            self._unwritten.append(site)
        return self._sites[site]

    def write(self, **line: Any) -> None:
        if not self._path:
            self._path, line["version"] = self._link.new_path(self._suffix), _VERSION
        line["sites"], self._unwritten = [site.fields() for site in self._unwritten], []
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
        with open(os.open(self._path, flags, 0o600), "ab") as file:
            file.write(as_json({name: value for name, value in line.items() if value}) + b"\n")
        self.lines += 1
