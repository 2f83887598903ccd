"""Carries the script's values from one process into another, for experiments."""

import collections
import ctypes
import io
import pickle
from types import FrameType
from typing import Any

_LARGEST = 2 << 30


def has_own_state(thing: object) -> bool:
    """Whether it is a model, an optimizer or the like, which other objects know by its identity."""
    return hasattr(type(thing), "state_dict") and hasattr(type(thing), "load_state_dict")


class _Pickler(pickle.Pickler):
    def persistent_id(self, thing: object) -> None:
        if has_own_state(thing):
            raise pickle.PicklingError


def packed(thing: object) -> bytes | None:
    """Returns None if it cannot be copied."""
    written = io.BytesIO()
    try:
        _Pickler(written).dump(thing)
    except Exception:
        return None
    return written.getvalue() if written.tell() <= _LARGEST else None


def overwrite(old: Any, new: Any, *, arrays_too: bool = False) -> bool:
    """Makes the old object equal the new one in place, so that its other names follow.

    Returns whether it could. An array may be a view of the data, so by default it is left alone.
    """
    if type(old) is not type(new):
        return False
    if hasattr(old, "__array__") and hasattr(old, "dtype") and hasattr(old, "shape"):
        learns = getattr(old, "requires_grad", False)
        if not (arrays_too or learns) or old.shape != new.shape or not hasattr(old, "__setitem__"):
            return False
        (old.data if learns else old)[...] = new.data if learns else new
    elif isinstance(old, tuple):
        pairs = list(zip(old, new, strict=False)) if arrays_too else []
        return any([overwrite(*pair, arrays_too=True) for pair in pairs])
    elif isinstance(old, (list, collections.deque)):
        old.clear()
        old.extend(new)
    elif isinstance(old, (dict, set)):
        old.clear()
        old.update(new)
    elif hasattr(old, "bit_generator"):
        old.bit_generator.state = new.bit_generator.state
    elif hasattr(old, "__setstate__") and (state := new.__reduce_ex__(4)[2:3]):
        old.__setstate__(state[0])
    elif hasattr(old, "__dict__"):
        vars(old).update(vars(new))
    else:
        return False
    return True


def rebind(frame: FrameType, name: str, value: object) -> None:
    """Sets a variable of a running function, or else a global of its module."""
    variables = frame.f_locals
    if name not in variables:
        frame.f_globals[name] = value
        return
    variables[name] = value
    # Before Python 3.13, `f_locals` is only a copy.
    if isinstance(variables, dict) and variables is not frame.f_globals:
        write = getattr(ctypes.pythonapi, "PyFrame_LocalsToFast", lambda *_: None)
        write(ctypes.py_object(frame), ctypes.c_int(0))
