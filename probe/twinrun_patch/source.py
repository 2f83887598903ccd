"""One Python file: its syntax, what its names refer to, and the edits that are made to it."""

import ast
import io
import re
import sys
import tokenize
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from asttokens import ASTText

N = TypeVar("N", bound=ast.AST)

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_USUAL_NAMES = {"tensorflow": "tf", "numpy": "np"}
_LINE_END = re.compile(r"\r\n|\n|\r|\Z")


class UnsafeError(Exception):
    """There is no change that is sure to keep the script's meaning. The text says why."""


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Source:
    def __init__(self, name: str, data: bytes) -> None:
        self.name = name
        self.text = self._read(data)
        self.tree = ast.parse(self.text)
        self._positions = ASTText(self.text, self.tree)
        self._newline = "\r\n" if "\r\n" in self.text else "\n"
        self._parents = {
            c: node for node in ast.walk(self.tree) for c in ast.iter_child_nodes(node)
        }
        self.edits: list[Edit] = []
        # By the name that it binds: what an import stands for, and the first that binds it.
        self._imported: dict[str, tuple[str, ast.stmt]] = {}
        for node in self.all(ast.stmt):
            for alias in node.names if isinstance(node, _IMPORTS) else ():
                if isinstance(node, ast.ImportFrom):
                    bound, meant = alias.asname or alias.name, f"{node.module}.{alias.name}"
                else:
                    bound = alias.asname or alias.name.partition(".")[0]
                    meant = alias.name if alias.asname else bound
                self._imported.setdefault(bound, (meant, node))

    def _read(self, data: bytes) -> str:
        self._encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        return data.decode(self._encoding)

    def byte_edits(self) -> list[tuple[int, int, bytes]]:
        """Offsets, lengths and new bytes. The last comes first, so that none moves another."""
        plain = self._encoding.removesuffix("-sig")
        return [
            (
                len(self.text[:start].encode(self._encoding)),
                len(self.text[start:end].encode(plain)),
                text.encode(plain),
            )
            for start, end, text in self._ordered_edits()
        ]

    def _ordered_edits(self) -> list[Edit]:
        # Of two at one place, the one that was made first ends up first. Imports go before all.
        order = sorted(
            self.edits, key=lambda e: (e.start, e.end, not e.text.lstrip().startswith("import "))
        )
        return order[::-1]

    def line_in_text(self, _cell: int, line: int) -> int:
        return line

    def all(self, kind: type[N], within: ast.AST | None = None) -> list[N]:
        """In the order of the text."""
        found = [node for node in ast.walk(within or self.tree) if isinstance(node, kind)]
        return sorted(found, key=lambda n: (getattr(n, "lineno", 0), getattr(n, "col_offset", 0)))

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """The nodes that hold it, from the innermost outwards."""
        while node in self._parents:
            yield (node := self._parents[node])

    def parent(self, node: ast.AST) -> ast.AST:
        return self._parents[node]

    def function_of(self, node: ast.AST) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
        return next((outer for outer in self.around(node) if isinstance(outer, FUNCTIONS)), None)

    def statement_at(self, line: int) -> ast.stmt:
        """The innermost statement that holds the line."""
        found = [s for s in self.all(ast.stmt) if s.lineno <= line <= (s.end_lineno or 0)]
        if not found:
            raise UnsafeError("its line holds no statement")
        return found[-1]

    def nodes_at(self, line: int, kind: type[N]) -> list[N]:
        """Those in the statements at that line, but not in the blocks below them."""
        start = self.statement_at(line).lineno
        statements = (s for s in self.all(ast.stmt) if s.lineno == start)
        fields = (
            value for s in statements for key, value in ast.iter_fields(s) if key not in _BLOCKS
        )
        parts = (
            part for value in fields for part in (value if isinstance(value, list) else [value])
        )
        return [
            node for part in parts if isinstance(part, ast.AST) for node in self.all(kind, part)
        ]

    def meaning(self, node: ast.AST) -> str:
        """Such as "numpy.random.seed" for `np.random.seed`. An unknown object is left empty."""
        if isinstance(node, ast.Call):
            node = node.func
        if isinstance(node, ast.Attribute):
            owner = node.value
            return f"{'' if isinstance(owner, ast.Call) else self.meaning(owner)}.{node.attr}"
        return self._imported.get(node.id, (node.id,))[0] if isinstance(node, ast.Name) else ""

    def code(self, node: ast.AST) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def span(self, node: ast.AST) -> tuple[int, int]:
        start, end = self._positions.get_text_range(node, padded=False)
        if not end:
            raise UnsafeError("its place in the line is not known")
        return start, end

    def imports(self, before: int = sys.maxsize) -> list[ast.stmt]:
        """The module's own, above that line."""
        return [s for s in self.tree.body if isinstance(s, _IMPORTS) and s.lineno < before]

    def spell(self, meaning: str, at: ast.AST) -> str:
        """How to write a module's function next to that node. It adds any import needed."""
        line = sys.maxsize if self.function_of(at) else getattr(at, "end_lineno", 0) + 1
        usable = self.imports(before=line)
        # A function's own import hides the module's name in all of that function.
        scope = self.function_of(at)
        aliases = self.all(ast.alias, scope) if scope else []
        hidden = {
            a.asname or a.name.partition(".")[0]
            for a in aliases
            if a.lineno > getattr(at, "lineno", 0)
        }
        for bound, (meant, statement) in sorted(
            self._imported.items(), key=lambda i: -len(i[1][0])
        ):
            if (
                statement in usable
                and bound not in hidden
                and (meaning + ".").startswith(meant + ".")
            ):
                return bound + meaning.removeprefix(meant)
        module, dot, rest = meaning.partition(".")
        name = _USUAL_NAMES.get(module, module)
        is_bound = any(n.id == name and isinstance(n.ctx, ast.Store) for n in self.all(ast.Name))
        if is_bound or name in hidden or self._imported.get(name, (module,))[0] != module:
            name = f"{module}_module"
        statement_text = f"import {module}" + f" as {name}" * (name != module)
        ordinary = [s for s in usable if getattr(s, "module", "") != "__future__"]
        if ordinary and module in sys.stdlib_module_names:
            self.insert_before(ordinary[0], statement_text)
        elif usable:
            leading = [s for s in usable if s.lineno <= getattr(at, "lineno", 0)] or usable
            self.insert_after(leading[-1], statement_text)
        else:
            self.insert_before(self.first_statement(), statement_text)
        return name + dot + rest

    def first_statement(self, block: ast.AST | None = None) -> ast.stmt:
        """That of a module or function, after its docstring."""
        owner: ast.Module = block or self.tree  # type: ignore[assignment]
        return owner.body[ast.get_docstring(owner) is not None and len(owner.body) > 1]

    def edit(self, start: int, end: int, text: str) -> None:
        if (edit := Edit(start, end, text)) in self.edits:
            return
        if any(start < other.end and other.start < end for other in self.edits):
            raise UnsafeError("two changes would overlap there")
        self.edits.append(edit)

    def replace(self, node: ast.AST, text: str) -> None:
        self.edit(*self.span(node), text)

    def wrap(self, node: ast.AST, before: str, after: str) -> None:
        start, end = self.span(node)
        self.edit(start, start, before)
        self.edit(end, end, after)

    def rename(self, call: ast.Call, name: str) -> None:
        """Changes the method or the module's function that is called."""
        if isinstance(call.func, ast.Attribute):
            end = self.span(call.func)[1]
            self.edit(end - len(call.func.attr), end, name)
        else:
            module = self.meaning(call).rpartition(".")[0]
            self.replace(call.func, self.spell(f"{module}.{name}", call))

    def add_argument(self, call: ast.Call, text: str) -> None:
        given = [*call.args, *call.keywords]
        if not given:
            return self.edit(end := self.span(call)[1] - 1, end, text)
        # The last argument may be in brackets of its own, or be followed by a comma or a comment.
        end = max(
            self.span(getattr(a, "value", a) if isinstance(a, ast.keyword) else a)[1] for a in given
        )
        rest = self.text[end : self.span(call)[1] - 1]
        end += len(found[0]) if (found := re.match(r"(?:\s*\))*", rest)) else 0
        return self.edit(end, end, ", " + text)

    def _line_start(self, offset: int) -> int:
        return max(self.text.rfind(end, 0, offset) for end in "\r\n") + 1

    def _line_end(self, offset: int) -> re.Match[str]:
        found = _LINE_END.search(self.text, offset)
        assert found
        return found

    def _indent(self, statement: ast.stmt) -> str | None:
        """None if it follows a colon or a semicolon on its line."""
        start = self.span(statement)[0]
        before = self.text[self._line_start(start) : start]
        return None if before.strip() else before

    def insert_before(self, statement: ast.stmt, line: str) -> None:
        start, indent = self.span(statement)[0], self._indent(statement)
        if indent is None:
            self.edit(start, start, line + "; ")
        else:
            self.edit(start - len(indent), start - len(indent), indent + line + self._newline)

    def insert_after(self, statement: ast.stmt, line: str, *, apart: bool = False) -> None:
        """With `apart`, an empty line comes between them."""
        end, indent = self.span(statement)[1], self._indent(statement)
        line_end = self._line_end(end).start()
        if indent is None or self.text[end:line_end].partition("#")[0].strip():
            self.edit(end, end, "; " + line)
        else:
            self.edit(line_end, line_end, self._newline * (1 + apart) + indent + line)

    def remove(self, statement: ast.stmt) -> None:
        start, end = self.span(statement)
        line_end = self._line_end(end)
        blocks = (getattr(self.parent(statement), name, None) for name in _BLOCKS)
        shares_line = self._indent(statement) is None or self.text[end : line_end.start()].strip()
        if shares_line or [statement] in blocks:
            self.edit(start, end, "pass")
        else:
            self.edit(self._line_start(start), line_end.end(), "")
