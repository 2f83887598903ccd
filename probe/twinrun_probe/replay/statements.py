"""Reads the user's source: which values each statement mentions, and which it assigns."""

import ast
import functools
import itertools
import linecache
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

from twinrun_probe.interpreter.user_code import UserCode

from . import copies

MISSING = object()

_MAX_MENTIONS = 24
_UNORDERED_CALLS = frozenset(("set", "frozenset", "hash", "id", "keys"))
_BODIES = ("body", "orelse", "finalbody", "handlers", "cases")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def _steps(node: ast.AST) -> list[ast.AST] | None:
    """The parts of an expression like `a.b[c]`, from the name on. None for any other."""
    if isinstance(node, ast.Name):
        return [node]
    simple_index = isinstance(node, ast.Subscript) and isinstance(
        node.slice, (ast.Name, ast.Constant)
    )
    if isinstance(node, ast.Attribute) or simple_index:
        before = _steps(node.value)  # type: ignore[attr-defined]
        return None if before is None else [*before, node]
    return None


class Mention:
    """An expression that can be followed without running any of the script's code."""

    def __init__(self, steps: list[ast.AST], *, assigned: bool) -> None:
        self.text = ast.unparse(steps[-1])
        self.assigned = assigned
        self._steps = steps

    def value(self, variables: Any, module: dict[str, Any]) -> tuple[object, bool]:
        """As far as it can be followed, and whether that is to its end."""

        def named(node: Any) -> Any:
            if isinstance(node, ast.Constant):
                return node.value
            return variables[node.id] if node.id in variables else module.get(node.id, MISSING)

        found = named(self._steps[0])
        for step in self._steps[1:] if found is not MISSING else ():
            if isinstance(step, ast.Attribute):
                following = _attribute(found, step.attr)
            else:
                following = _item(found, named(step.slice))  # type: ignore[attr-defined]
            if following is MISSING:
                return found, False
            found = following
        return found, True

    def as_far_as_known(self, frame: FrameType) -> "Mention":
        """The longest start of it that can be followed, such as `table` of `table.sort`."""
        starts = (Mention(self._steps[:n], assigned=False) for n in range(len(self._steps), 0, -1))
        return next(one for one in starts if one.value(frame.f_locals, frame.f_globals)[1])

    def assign(self, frame: FrameType, value: object) -> None:
        """It must be one that can be followed to its end."""
        *path, last = self._steps
        if isinstance(last, ast.Name):
            return copies.rebind(frame, last.id, value)
        scopes = frame.f_locals, frame.f_globals
        owner: Any = Mention(path, assigned=False).value(*scopes)[0]
        if isinstance(last, ast.Attribute):
            setattr(owner, last.attr, value)
        elif not isinstance(owner, tuple):
            owner[Mention([last.slice], assigned=False).value(*scopes)[0]] = value  # type: ignore[attr-defined]
        return None


def _attribute(owner: object, name: str) -> object:
    try:
        own = object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return MISSING
    if name in own or isinstance(owner, ModuleType):
        return own.get(name, MISSING)
    for table in ("_parameters", "_buffers", "_modules"):
        if type(own.get(table)) is dict and name in own[table]:
            return own[table][name]
    return MISSING


def _item(owner: Any, key: object) -> object:
    if type(owner) is dict and type(key) in (str, int):
        return owner.get(key, MISSING)
    if type(owner) in (list, tuple) and type(key) is int and -len(owner) <= key < len(owner):
        return owner[key]
    return MISSING


def _header(statement: ast.stmt) -> Iterator[ast.AST]:
    """The statement's own expressions, without the statements inside it."""
    for name, field in ast.iter_fields(statement) if type(statement) not in _DEFINITIONS else ():
        if name not in _BODIES:
            nodes = field if isinstance(field, list) else [field]
            yield from (node for node in nodes if isinstance(node, ast.AST))


class Statement:
    """One statement, without those inside it."""

    def __init__(self, node: ast.stmt) -> None:
        self.line = node.lineno
        self.unordered = False
        self._node = node
        self._reads: dict[str, Mention] = {}
        self._writes: dict[str, Mention] = {}

    @functools.cached_property
    def mentions(self) -> tuple[list[Mention], list[Mention]]:
        """What it reads, and what it assigns."""
        for part in _header(self._node):
            self._visit(part)
        if isinstance(self._node, ast.AugAssign):
            self._reads |= self._writes
        reads, writes = list(self._reads.values()), list(self._writes.values())
        return reads[:_MAX_MENTIONS], writes[:_MAX_MENTIONS]

    def _visit(self, node: ast.AST) -> None:
        name = getattr(node, "id", None) or getattr(node, "attr", None)
        self.unordered |= isinstance(node, (ast.Set, ast.SetComp)) or name in _UNORDERED_CALLS
        if (steps := _steps(node)) is None:
            for child in ast.iter_child_nodes(node):
                # A comprehension's own variables are not the function's.
                if not (isinstance(node, ast.comprehension) and child is node.target):
                    self._visit(child)
            return
        assigned = isinstance(getattr(node, "ctx", None), ast.Store)
        mention = Mention(steps, assigned=assigned)
        (self._writes if assigned else self._reads).setdefault(mention.text, mention)
        for step in steps:
            if isinstance(step, ast.Subscript):
                self._visit(step.slice)


class Script:
    """One of the user's files."""

    def __init__(self, file: str, tree: ast.AST) -> None:
        self.file = file
        self.tree = tree
        self.statements: dict[int, Statement] = {}
        # Outer statements come first, and leave the inner ones their lines.
        for node in ast.walk(tree):
            if isinstance(node, ast.stmt):
                lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
                statement = Statement(node)
                shares_line = node.lineno in self.statements and (
                    self.statements[node.lineno].line == node.lineno
                )
                if not shares_line:
                    self.statements.update(dict.fromkeys(lines, statement))

    def callee(self, frame: FrameType) -> str:
        """What the frame is calling, as the source spells it, or nothing."""
        if not hasattr(frame.f_code, "co_positions"):
            return ""
        span = next(itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Call) and (node.end_lineno, node.end_col_offset) == span[1::2]:
                return ast.unparse(node.func)[-60:] + "()"
        return ""


def read_script(user_code: UserCode, path: str) -> Script | None:
    """Returns None for a library's file, or one whose source cannot be had."""
    try:
        file = user_code.file(path)
        return None if file is None else Script(file, ast.parse("".join(linecache.getlines(path))))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
