"""Writes a spec as JSON, and reads the classes of `messages` from it."""

import dataclasses
import datetime
import functools
import json
import os
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from ._program import Error

T = TypeVar("T")
Command = str | Sequence[str | os.PathLike[str]]


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return list(value)
    raise Error(f"{value!r} can be no command or option. Give text, a number or a list.")


def spec_of(audit: str, command: Command, options: Mapping[str, object]) -> str:
    """Returns the spec as JSON. The program validates it, as it does a spec file."""
    if "cwd" in options:
        raise Error("cwd: no such option. Did you mean 'folder'?")
    return json.dumps({"audit": audit, "command": command, **options}, default=_plain)


_hints: Any = functools.cache(typing.get_type_hints)


def _read(kind: Any, value: Any) -> Any:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is list:
        return [_read(parts[0], item) for item in value]
    if origin is dict:
        return {_read(parts[0], key): _read(parts[1], item) for key, item in value.items()}
    if type(None) in parts:
        return _read(parts[0], value)
    if dataclasses.is_dataclass(kind):
        return read(typing.cast(type, kind), value)
    # In JSON, NaN is a string, and a large integer may be one.
    return kind(value) if kind in (int, float) else value


def read(kind: type[T], fields: Mapping[str, Any]) -> T:
    """Builds a message from its JSON, ignoring fields that a later version has added."""
    hints = _hints(kind)
    return kind(**{name: _read(hints[name], fields[name]) for name in fields if name in hints})
