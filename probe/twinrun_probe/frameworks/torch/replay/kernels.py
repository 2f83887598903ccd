"""Records each kernel of a graph that torch.compile made, with the lines that it came from.

The graph's Python looks its kernels up as globals at each call, so they can be wrapped after it has
been compiled. No compiled code changes.
"""

import contextlib
import functools
import linecache
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

from torch import Tensor

from twinrun_probe.frameworks.torch import inductor
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.interpreter.user_code import UserCode
from twinrun_probe.replay.journal import KERNEL, Site

# It makes the call, and records it at the site with those inputs and outputs. An output of None
# stands for the call's result.
Recorder = Callable[[Site, Sequence[Any], Sequence[Any], Callable[[], Any]], Any]

_HANDLE = re.compile(r"\[Provenance debug handles\] (\S+)")
_FRAME = re.compile(r'File "(.*?)", line (\d+)')
# The backward passes of these add into shared rows, which is where nearly all races are.
_LOOKUP = re.compile(r"\w\[|index|scatter|gather|embedding|take|interpolate")
_LINES_ABOVE_CALL = 8


class _Proxy:
    """Stands in for an object, of which `wrap` may change each attribute."""

    def __init__(self, target: object, wrap: Callable[[str, Any], Any]) -> None:
        self._target, self._wrap = target, wrap

    def __getattr__(self, name: str) -> Any:
        return self._wrap(name, getattr(self._target, name))


class GraphKernels:
    """The kernels of one graph. If this torch does not show them, it has none."""

    def __init__(self, graph: Any, user_code: UserCode) -> None:
        self._user_code = user_code
        self._globals, self._source, self._stacks = inductor.generated_code(graph)
        self._lines = self._source.splitlines()
        self._site = functools.lru_cache(maxsize=None)(self._find_site)
        self._recorder: Any = None
        self._wrappers: dict[str, object] = {}
        for name, kernel in self._globals.items():
            if name == "extern_kernels":
                self._wrappers[name] = _Proxy(kernel, self._library_call)
            elif roles := self._roles(name):
                run = functools.partial(self._generated, name, roles)
                launch = lambda key, value, run=run: run(value) if key == "run" else value  # noqa: E731
                self._wrappers[name] = (
                    _Proxy(kernel, launch) if hasattr(kernel, "run") else run(kernel)
                )

    def _roles(self, name: str) -> list[str]:
        """The names of a generated kernel's arguments, such as in_ptr0 and out_ptr0."""
        if not name.startswith(("cpp_", "triton_")):
            return []
        pattern = rf"^{name} = .*?(?:void\s+kernel|def triton_\w*)\((.*?)\)"
        found = re.search(pattern, self._source, re.DOTALL | re.MULTILINE)
        return [part.split(" : ")[0].split()[-1] for part in found[1].split(",")] if found else []

    def _find_site(self, name: str, call_line: int) -> Site:
        above = self._lines[max(call_line - _LINES_ABOVE_CALL, 0) : call_line]
        handles = _HANDLE.findall("\n".join(above))
        lines: dict[tuple[str, int], str] = {}
        for stack in self._stacks.get(handles[-1], []) if handles else []:
            own = [
                (path, int(n)) for path, n in _FRAME.findall(stack) if self._user_code.file(path)
            ]
            for path, number in own[-1:]:
                lines[self._user_code.file(path) or "", number] = linecache.getline(path, number)
        first, *others = sorted(lines, key=lambda at: (not _LOOKUP.search(lines[at]), at)) or [
            ("", 0)
        ]
        return Site(KERNEL, name, *first, also_at=tuple(f"{file}:{n}" for file, n in others))

    def _record(self, name: str, caller: FrameType, inputs: Any, outputs: Any, call: Any) -> Any:
        return self._recorder(self._site(name, caller.f_lineno), inputs, outputs, call)

    def _generated(self, name: str, roles: list[str], kernel: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            named = [
                (role, arg)
                for role, arg in zip(roles, args, strict=False)
                if isinstance(arg, Tensor)
            ]
            inputs = [arg for role, arg in named if role.startswith("in_")]
            outputs = [arg for role, arg in named if "out_" in role]
            run = functools.partial(kernel, *args, **kwargs)
            return self._record(name, sys._getframe(1), inputs, outputs, run)

        return call

    def _library_call(self, name: str, function: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            inputs = [arg for arg in args if isinstance(arg, Tensor)]
            run = functools.partial(function, *args, **kwargs)
            return self._record(name, sys._getframe(1), inputs, [kwargs.get("out")], run)

        return call

    @contextlib.contextmanager
    def recorded(self, record: Recorder) -> Iterator[None]:
        originals = {name: self._globals[name] for name in self._wrappers}
        self._recorder = record
        self._globals.update(self._wrappers)
        try:
            yield
        finally:
            self._globals.update(originals)
