"""The values that the script has asked to have compared."""

from types import FunctionType, MethodType

from . import explicit, native
from .contents import Contents
from .values import Entry


def take() -> list[Entry]:
    if not explicit.watched:
        return []
    contents = Contents(enter_modules=True)
    for name, value in list(explicit.watched.items()):
        contents.add(name, value() if isinstance(value, (FunctionType, MethodType)) else value)
    return contents.take(native.BUFFER, with_numbers=True)
