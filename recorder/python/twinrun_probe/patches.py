"""Changes other modules: when they are imported, and by wrapping their functions."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from . import faults, places

Function = Callable[..., Any]

_callbacks: dict[str, list[Callable[[ModuleType], object]]] = {}

# Called with True before a library is imported, and with False after. Imports that the library
# itself makes are inside that pair.
import_listeners: list[Callable[[bool], object]] = []


def wrap(owner: Any, name: str, make: Callable[[Function], Function]) -> Function:
    """Replaces a function of a module or class with `make(function)`, and returns that."""
    original = getattr(owner, name)
    wrapper = functools.update_wrapper(make(original), original)
    if isinstance(owner, ModuleType):
        # Pickle finds a function by these, and must find the wrapper.
        wrapper.__module__, wrapper.__qualname__ = owner.__name__, name
    setattr(owner, name, wrapper)
    return wrapper


class StandIn:
    """Takes a built-in function's place. Like that, and unlike a function, it is never a method."""

    def __init__(self, original: Function, call: Function) -> None:
        functools.update_wrapper(self, original, updated=())
        self._original, self._call = original, call

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._call(sys._getframe().f_back, self._original, *args, **kwargs)
        except OSError as error:
            # The built-in has no frames, so the script's traceback should end at its own line.
            error.__traceback__ = None
            raise

    def __reduce__(self) -> tuple[object, ...]:
        import pkgutil

        return pkgutil.resolve_name, (f"{self.__module__}:{self._original.__name__}",)


def stand_in(module: ModuleType, name: str, call: Function) -> None:
    """Replaces a built-in function. `call` gets the caller's frame, it, and the arguments."""
    replacement = StandIn(getattr(module, name), call)
    replacement.__module__ = module.__name__
    setattr(module, name, replacement)


def set_on_builtin(kind: type, name: str, value: object) -> None:
    """Sets an attribute of a type that is written in C, which `setattr` refuses."""
    import ctypes
    import gc

    gc.get_referents(vars(kind))[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def in_library_import() -> bool:
    return _thread.in_library_import


def when_imported(name: str, callback: Callable[[ModuleType], object]) -> None:
    """Calls back once the module has run, before whoever imports it sees it."""
    callback = faults.contained(callback)
    if name in sys.modules:
        callback(sys.modules[name])
    else:
        _callbacks.setdefault(name, []).append(callback)


class _Thread(threading.local):
    in_library_import = False
    finding = False


_thread = _Thread()


@contextlib.contextmanager
def _library_import() -> Iterator[None]:
    _thread.in_library_import = True
    for listener in import_listeners:
        listener(True)
    try:
        yield
    finally:
        _thread.in_library_import = False
        for listener in import_listeners:
            listener(False)


def _watch(spec: ModuleSpec) -> None:
    loader: Any = spec.loader
    original = loader.exec_module
    is_library = places.user_file(spec.origin or "<none>") is None

    def exec_module(module: ModuleType) -> None:
        vars(loader).pop("exec_module", None)
        outermost = is_library and not _thread.in_library_import
        with _library_import() if outermost else contextlib.nullcontext():
            original(module)
            for callback in _callbacks.pop(spec.name, ()):
                callback(module)

    loader.exec_module = exec_module


class Finder:
    """Finds nothing itself. It asks the other finders, and watches the module that they load."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        listened_for = import_listeners and not _thread.in_library_import
        if _thread.finding or not (name in _callbacks or listened_for):
            return None
        _thread.finding = True
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            _thread.finding = False
        # Other kinds of loader may be shared between modules.
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            _watch(spec)
        return spec
