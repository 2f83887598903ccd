"""The values that the script has asked to have compared."""

from types import FunctionType, MethodType

from . import native
from .contents import Contents
from .values import Entry

_values: dict[str, object] = {}


def add(name: str, value: object) -> None:
    _values[name] = value


def take() -> list[Entry]:
    if not _values:
        return []
    contents = Contents(enter_modules=True)
    for name, value in list(_values.items()):
        contents.add(name, value() if isinstance(value, (FunctionType, MethodType)) else value)
    return contents.take(native.BUFFER, with_numbers=True)
