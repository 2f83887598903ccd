"""The job's files, and a cause as a place in them."""

import ast
import os
import re
from typing import Any, NamedTuple

from .notebook import Notebook
from .source import Source, UnsafeError

# A twinrun.v1.Cause.
Cause = dict[str, Any]

_PLACE = re.compile(r"(.*?)(?::cell (\d+))?:(\d+)")
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp, ast.Lambda)
_DEEPEST = 8


class Place(NamedTuple):
    source: Source
    line: int

    @property
    def statement(self) -> ast.stmt:
        return self.source.statement_at(self.line)

    def calls(self) -> list[ast.Call]:
        return self.source.nodes_at(self.line, ast.Call)


def label(cause: Cause) -> str:
    """As the report gives its place."""
    cell = f":cell {cause['cell']}" if cause["cell"] else ""
    return f"{cause['file']}{cell}:{cause['line']}"


class Script:
    """`ranks` and `gpus` count what the run had. `evaluated_at` is the model call that differed."""

    def __init__(self, command: list[str], ranks: int, gpus: int, evaluated_at: str) -> None:
        self._command, self.ranks, self.gpus, self.evaluated_at = command, ranks, gpus, evaluated_at
        self.sources: dict[str, Source] = {}
        # The seeds that this patch has given out.
        self.new_seeds: set[int] = set()

    def source(self, name: str) -> Source:
        if os.path.isabs(name) or os.path.normpath(name).startswith("..") or os.path.islink(name):
            raise UnsafeError(f"{name} lies outside the job's folder, or is a link")
        name = os.path.normpath(name)
        if name not in self.sources:
            try:
                with open(name, "rb") as file:
                    self.sources[name] = (Notebook if name.endswith(".ipynb") else Source)(
                        name, file.read()
                    )
            except (OSError, SyntaxError, ValueError) as error:
                raise UnsafeError(f"{name} cannot be read as Python ({error})") from error
        return self.sources[name]

    def place(self, text: str) -> Place:
        """The text is as in "train.py:6"."""
        if not ((found := _PLACE.fullmatch(text)) and found[1]):
            raise UnsafeError("it has no line in the script")
        source = self.source(found[1])
        return Place(source, source.line_in_text(int(found[2] or 0), int(found[3])))

    def stack(self, cause: Cause) -> list[Place]:
        """The cause's line and then its callers, as far as they are the job's own."""
        inside = [text for text in cause["callers"] if not text.startswith(("/", "../"))]
        return [self.place(text) for text in (label(cause), *inside)]

    def entry(self, cause: Cause) -> Source:
        """The file that the command runs, or failing that the outermost that led to the cause."""
        for before, word in zip(["", *self._command], self._command, strict=False):
            stem = word.replace(".", "/")
            for name in (f"{stem}.py", f"{stem}/__main__.py") if before == "-m" else (word,):
                is_source = name.endswith((".py", ".ipynb")) and os.path.isfile(name)
                if is_source and not os.path.relpath(name).startswith(".."):
                    return self.source(os.path.relpath(name))
        return self.stack(cause)[-1].source

    def runs_once(self, source: Source, node: ast.AST, depth: int = 0) -> bool:
        """Whether the files that have been read show that nothing comes to the node twice."""
        if any(isinstance(outer, _LOOPS) for outer in source.around(node)) or depth > _DEEPEST:
            return False
        if (function := source.function_of(node)) is None:
            return True
        uses = [
            (other, name)
            for other in self.sources.values()
            for name in other.all(ast.expr)
            if function.name in (getattr(name, "id", ""), getattr(name, "attr", ""))
        ]
        if len(uses) != 1 or isinstance(source.parent(function), ast.ClassDef):
            return False
        user, call = uses[0][0], uses[0][0].parent(uses[0][1])
        return (
            isinstance(call, ast.Call)
            and call.func is uses[0][1]
            and self.runs_once(user, call, depth + 1)
        )

    def put_at_top(self, cause: Cause, meaning: str, rest: str) -> str:
        """Adds a statement before all of the script's work, and returns it."""
        source, after = self.top(cause)
        line = source.spell(meaning, after or source.first_statement()) + rest
        self.put_after_imports(source, after, line)
        return line

    def top(self, cause: Cause) -> tuple[Source, ast.stmt | None]:
        """The file whose top precedes the cause, and the last import there, if it has any."""
        source = self.entry(cause)
        stack = self.stack(cause) if cause["file"] else []
        outermost = [at for at in stack if not at.source.function_of(at.statement)]
        # A module that works as it is imported comes before the top of its importer.
        if outermost:
            source, imports = outermost[0].source, outermost[0].source.imports(outermost[0].line)
        else:
            imports = source.imports()
        return source, imports[-1] if imports else None

    @staticmethod
    def put_after_imports(source: Source, last_import: ast.stmt | None, line: str) -> None:
        if last_import is None:
            source.insert_before(source.first_statement(), line)
        else:
            end = source.span(last_import)[1]
            is_first = not any(
                e.start >= end and e.text.startswith(("\n\n", "\r\n\r\n")) for e in source.edits
            )
            source.insert_after(last_import, line, apart=is_first)
