"""Keeps the garbage collector away from what large libraries make as they load.

`./dev test` installs this as the usercustomize of the tests' Pythons. Without it, a third to a half
of the time that torch takes to load and to exit goes to searching its objects for cycles.
"""

import gc
import importlib._bootstrap as machinery

_LARGE_IMPORT = 20_000
_find_and_load = machinery._find_and_load


def _load_quickly(*arguments):
    if not gc.isenabled():
        return _find_and_load(*arguments)
    gc.disable()
    try:
        return _find_and_load(*arguments)
    finally:
        if gc.get_count()[0] > _LARGE_IMPORT:
            gc.freeze()
        gc.enable()


machinery._find_and_load = _load_quickly
