"""Changes other modules: when they are imported, and by wrapping their functions."""

import contextlib
import functools
import gc
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

Function = Callable[..., Any]
# Given a function, it returns the wrapper that takes its place.
Wrapping = Callable[[Function], Function]


def wrap(owner: Any, name: str, make: Wrapping) -> Function:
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

    gc.get_referents(vars(kind))[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


class _Thread(threading.local):
    in_library_import = False
    finding = False


class Imports:
    """Watches modules load. As an entry of `sys.meta_path`, it only asks the other finders."""

    def __init__(
        self, is_users: Callable[[str], object], fail: Callable[[Exception], object]
    ) -> None:
        self._is_users, self._fail = is_users, fail
        self._callbacks: dict[str, list[Callable[[ModuleType], object]]] = {}
        # The watched modules that have not yet run to their end.
        self._loading: set[str] = set()
        self.thread = _Thread()
        # Called with True before a library is imported, and with False after. Imports that the
        # library itself makes are inside that pair.
        self.listeners: list[Callable[[bool], object]] = []

    def when_imported(self, name: str, callback: Callable[[ModuleType], object]) -> None:
        """Calls back once the module has run, before whoever imports it sees it."""
        self._callbacks.setdefault(name, []).append(callback)
        if name in sys.modules and name not in self._loading:
            self._call_back(name, sys.modules[name])

    def follow(self, *names: str) -> None:
        """A callback that is added while one of these modules loads will then wait for its end."""
        for name in names:
            self._callbacks.setdefault(name, [])

    def wrap(self, module: str, path: str, make: Wrapping, *, required: bool = False) -> None:
        """Wraps `function` or `Class.method` on import. If `required`, its absence is a fault."""

        def wrap_now(loaded: ModuleType) -> None:
            holder, _, name = path.rpartition(".")
            owner = getattr(loaded, holder, None) if holder else loaded
            if required or hasattr(owner, name):
                wrap(owner, name, make)

        self.when_imported(module, wrap_now)

    def _call_back(self, name: str, module: ModuleType) -> None:
        for callback in self._callbacks.pop(name, ()):
            try:
                callback(module)
            except Exception as error:
                self._fail(error)

    @contextlib.contextmanager
    def _library_import(self) -> Iterator[None]:
        self.thread.in_library_import = True
        for listener in self.listeners:
            listener(True)
        try:
            yield
        finally:
            self.thread.in_library_import = False
            for listener in self.listeners:
                listener(False)

    def _watch(self, spec: ModuleSpec) -> None:
        loader: Any = spec.loader
        original = loader.exec_module
        is_library = not self._is_users(spec.origin or "<none>")

        def exec_module(module: ModuleType) -> None:
            vars(loader).pop("exec_module", None)
            outermost = is_library and not self.thread.in_library_import
            with self._library_import() if outermost else contextlib.nullcontext():
                self._loading.add(spec.name)
                try:
                    original(module)
                finally:
                    self._loading.discard(spec.name)
                self._call_back(spec.name, module)

        loader.exec_module = exec_module

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        listened_for = self.listeners and not self.thread.in_library_import
        if self.thread.finding or not (name in self._callbacks or listened_for):
            return None
        self.thread.finding = True
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self.thread.finding = False
        # Other kinds of loader may be shared between modules.
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            self._watch(spec)
        return spec
