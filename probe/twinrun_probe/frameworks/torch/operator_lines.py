"""Finds the user's line and the module that an operator runs for."""

import sys
import threading
import weakref
from types import CodeType, FrameType
from typing import NamedTuple

from torch import nn

from twinrun_probe.interpreter.user_code import UserCode

from . import boundary, private
from .models.registry import Registry

# The lines of this many forward operators are kept for the backward pass.
_KEPT_NODES = 200_000
# What a frame is to the search, by its code.
_OTHER, _USERS, _MODULE, _BACKWARD, _PROBE = range(5)


class OperatorLine(NamedTuple):
    file: str = ""
    line: int = 0
    module: str = ""
    backward_node: str = ""


class OperatorLines:
    """Serves one thread, and the autograd threads that work for it."""

    def __init__(self, user_code: UserCode, registry: Registry) -> None:
        self._user_code, self._registry = user_code, registry
        # By the code's id, since hashing code reads all of it. Each entry keeps its code alive.
        self._roles: dict[int, tuple[int, str, CodeType]] = {
            id(code): (role, "", code)
            for role, code in (
                (_MODULE, private.MODULE_CALL),
                (_BACKWARD, private.BACKWARD_CALL),
                (_PROBE, boundary.CODE),
            )
        }
        self._names: dict[int, tuple[weakref.ref[nn.Module], str]] = {}
        self._modules = weakref.WeakValueDictionary[str, nn.Module]()
        self._forward: dict[int, OperatorLine] = {}
        # Each thread numbers its nodes from 0. By thread, the newest that has its line.
        self._newest: dict[int, int] = {}

    def _role(self, code: CodeType) -> tuple[int, str, CodeType]:
        file = self._user_code.file(code.co_filename)
        role = self._roles[id(code)] = (_OTHER if file is None else _USERS, file or "", code)
        return role

    def _name_parts(self, module: nn.Module, name: str, named: set[int]) -> None:
        module = private.unwrap(module)
        if id(module) not in named:
            named.add(id(module))
            self._names[id(module)], self._modules[name] = (weakref.ref(module), name), module
            for key, child in nn.Module.named_children(module):
                self._name_parts(child, f"{name}.{key}", named)

    def _name(self, module: nn.Module) -> str:
        """As the trace names its tensors: "Net.blocks.0"."""
        module = private.unwrap(module)
        known = self._names.get(id(module))
        if known is None or known[0]() is not module:
            self._names[id(module)] = (weakref.ref(module), type(module).__name__)
            root = self._registry.root_of(module)
            self._name_parts(root, private.class_name(root), set())
        return self._names[id(module)][1]

    def module_named(self, name: str) -> nn.Module | None:
        return self._modules.get(name)

    def makes_node(self) -> bool:
        """Whether an autograd node has been made whose line is not known yet.

        It is the running operator's, or that of the `autograd.Function` which runs it.
        """
        return private.newest_node_number() != self._newest.get(threading.get_ident())

    def find(self) -> OperatorLine | None:
        """That of the running operator, or None if the probe itself ran it."""
        file, line, module, roles = "", 0, "", self._roles
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            role, name, _ = roles.get(id(frame.f_code)) or self._role(frame.f_code)
            if role == _OTHER:
                frame = frame.f_back
                continue
            if role == _USERS and not file:
                file, line = name, frame.f_lineno or 0
            elif role == _MODULE and not module:
                module = self._name(frame.f_locals["self"])
            elif role == _PROBE:
                return None
            if role == _BACKWARD or (file and module):
                break
            frame = frame.f_back
        found = OperatorLine(file, line, module)
        if (node := private.running_node()) is not None:
            forward = self._forward.get(private.node_number(node), found)
            # A backward function of the user's own has a better line than its forward call.
            where = (found if file else forward)[:2]
            found = OperatorLine(*where, module or forward.module, node.name())
        if self.makes_node():
            if len(self._forward) >= _KEPT_NODES:
                self._forward = dict(list(self._forward.items())[_KEPT_NODES // 2 :])
            number = self._newest[threading.get_ident()] = private.newest_node_number()
            # If two threads have used a number, no line is better than the wrong one.
            self._forward[number] = OperatorLine() if number in self._forward else found
        return found
