"""Finds the user's line and the module that an operator runs for."""

import sys
import threading
import weakref
from types import CodeType, FrameType
from typing import NamedTuple

from torch import nn

from . import census, guard, places, torch_private

# The forward places that are kept for the backward pass.
_KEPT_NODES = 200_000
# What a frame is to the search, by its code.
_OTHER, _USERS, _MODULE, _BACKWARD, _PROBE = range(5)


class Place(NamedTuple):
    file: str = ""
    line: int = 0
    module: str = ""
    backward_node: str = ""


# By the code's id, since hashing code reads all of it. Each keeps its code alive.
_roles: dict[int, tuple[int, str, CodeType]] = {
    id(code): (role, "", code)
    for role, code in (
        (_MODULE, torch_private.MODULE_CALL),
        (_BACKWARD, torch_private.BACKWARD_CALL),
        (_PROBE, guard.CODE),
    )
}
_module_names: dict[int, tuple[weakref.ref[nn.Module], str]] = {}


def _role(code: CodeType) -> tuple[int, str, CodeType]:
    file = places.user_file(code.co_filename)
    role = _roles[id(code)] = (_OTHER if file is None else _USERS, file or "", code)
    return role


def _name_parts(module: nn.Module, name: str, named: set[int]) -> None:
    module = torch_private.unwrap(module)
    if id(module) not in named:
        named.add(id(module))
        _module_names[id(module)] = (weakref.ref(module), name)
        for key, child in nn.Module.named_children(module):
            _name_parts(child, f"{name}.{key}", named)


def _module_name(module: nn.Module) -> str:
    """As the trace names its tensors: "Net.blocks.0"."""
    module = torch_private.unwrap(module)
    known = _module_names.get(id(module))
    if known is None or known[0]() is not module:
        _module_names[id(module)] = (weakref.ref(module), type(module).__name__)
        root = census.root_of(module)
        _name_parts(root, torch_private.class_name(root), set())
    return _module_names[id(module)][1]


class Places:
    """Serves one thread, and the autograd threads that work for it."""

    def __init__(self) -> None:
        self._forward: dict[int, Place] = {}
        # Each thread numbers its nodes from 0. By thread, the newest that has its place.
        self._newest: dict[int, int] = {}

    def makes_node(self) -> bool:
        """Whether an autograd node has been made whose place is not known yet.

        It is the running operator's, or that of the `autograd.Function` which runs it.
        """
        return torch_private.newest_node_number() != self._newest.get(threading.get_ident())

    def find(self) -> Place | None:
        """Of the running operator. None if the probe itself ran it."""
        file, line, module = "", 0, ""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            role, name, _ = _roles.get(id(frame.f_code)) or _role(frame.f_code)
            if role == _OTHER:
                frame = frame.f_back
                continue
            if role == _USERS and not file:
                file, line = name, frame.f_lineno or 0
            elif role == _MODULE and not module:
                module = _module_name(frame.f_locals["self"])
            elif role == _PROBE:
                return None
            if role == _BACKWARD or (file and module):
                break
            frame = frame.f_back
        place = Place(file, line, module)
        if (node := torch_private.running_node()) is not None:
            forward = self._forward.get(torch_private.node_number(node), place)
            # A backward function of the user's own has a better line than its forward call.
            place = Place(*(place if file else forward)[:2], module or forward.module, node.name())
        if self.makes_node():
            if len(self._forward) >= _KEPT_NODES:
                self._forward = dict(list(self._forward.items())[_KEPT_NODES // 2 :])
            number = self._newest[threading.get_ident()] = torch_private.newest_node_number()
            # If two threads have used a number, no line is better than the wrong one.
            self._forward[number] = Place() if number in self._forward else place
        return place
