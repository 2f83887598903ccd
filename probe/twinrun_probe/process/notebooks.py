"""Names a notebook's cells, so that a line in one is given as "train.ipynb:cell 2" and its line.

Jupyter's kernel is sent only the text of a cell, which is looked up in the job's notebooks.
"""

import contextlib
import functools
import os
from types import ModuleType
from typing import Any

from twinrun_probe.interpreter.patches import Function
from twinrun_probe.session import Part, Session


def _keeping_blank_lines(module: ModuleType) -> None:
    """IPython drops a cell's first blank lines, which would move the numbers of the others."""
    original = module.leading_empty_lines

    def leading_empty_lines(lines: list[str]) -> Any:
        rest = original(lines)
        is_plain = rest and not rest[0].startswith(("%%", " ", "\t", ">>>", "In ["))
        return ["\n"] * (len(lines) - len(rest)) + rest if is_plain else rest

    module.leading_empty_lines = leading_empty_lines  # type: ignore[attr-defined]


class Notebooks(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._used: set[str] = set()

    def install(self) -> None:
        imports = self.session.imports
        imports.wrap("IPython.core.compilerop", "CachingCompiler.get_code_name", self._naming)
        imports.wrap("ipykernel.compiler", "XCachingCompiler.get_code_name", self._naming)
        imports.when_imported("IPython.core.inputtransformer2", _keeping_blank_lines)

    @functools.cached_property
    def _cells(self) -> dict[str, list[str]]:
        """The names of the cells with each text, those of the command's own notebooks first."""
        import glob
        import json

        folder, cells = self.session.config["folder"], dict[str, list[str]]()
        named = [os.path.join(folder, name) for name in self.session.config["notebooks"]]
        for path in named or sorted(map(os.path.abspath, glob.glob("*.ipynb"))):
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                with open(path, "rb") as file:
                    notebook = json.load(file)
                for number, cell in enumerate(notebook["cells"], 1):
                    if cell["cell_type"] == "code":
                        cells.setdefault("".join(cell["source"]), []).append(
                            f"{path}:cell {number}"
                        )
        return cells

    def _naming(self, original: Function) -> Function:
        def get_code_name(compiler: object, raw_code: str, *args: Any, **kwargs: Any) -> Any:
            if not (names := self._cells.get(raw_code)):
                return original(compiler, raw_code, *args, **kwargs)
            self._used.add(name := next((n for n in names if n not in self._used), names[0]))
            return name

        return get_code_name
