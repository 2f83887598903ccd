"""Runs a notebook's cells from top to bottom, as `twinrun check -- NOTEBOOK.ipynb` asks.

It needs no Jupyter, and IPython only for a cell with magics or shell commands that do something.
"""

import ast
import builtins
import functools
import importlib.util
import json
import linecache
import os
import re
import sys
import types
from typing import Any

# These change only what a notebook shows. A cell's code runs without them, on its own lines.
_ONLY_SHOWS = re.compile(
    r"^%%(?:time|capture)[ \t]*$|^%(?:matplotlib|config|autoreload|(?:re)?load_ext autoreload)\b.*"
    r"|^([ \t]*)%time +",
    re.MULTILINE,
)


def code_cells(path: str) -> list[tuple[int, str]]:
    try:
        with open(path, "rb") as file:
            notebook = json.load(file)
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        numbered = enumerate(notebook["cells"], 1)
        cells = [
            (n, "".join(cell["source"])) for n, cell in numbered if cell["cell_type"] == "code"
        ]
    except OSError as error:
        sys.exit(f"cannot read {path}: {error.strerror}")
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        sys.exit(
            f"{path} is no notebook of format 4 ({error}). Open it in Jupyter, and save it again."
        )
    if language.lower() != "python":
        sys.exit(f"{path} is a notebook in {language}, and twinrun audits only Python.")
    return cells


@functools.cache
def ipython(module: types.ModuleType) -> Any:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    # Its history would count as a result of the run.
    config = Config({"HistoryManager": {"enabled": False}})
    return InteractiveShell.instance(user_module=module, config=config)


@functools.cache
def event_loop() -> Any:
    import asyncio

    return asyncio.new_event_loop()


def as_python(text: str, name: str, module: types.ModuleType) -> str:
    text = _ONLY_SHOWS.sub(r"\1", text)
    try:
        ast.parse(text, name)
    except SyntaxError:
        if not re.search(r"^\s*[%!]|= *[%!]|\?\s*$|\A\s+", text, re.MULTILINE):
            raise
        try:
            blank = re.match(r"(?:[ \t]*\n)*", text)
            return "\n" * (blank[0].count("\n") if blank else 0) + str(
                ipython(module).transform_cell(text)
            )
        except ImportError:
            sys.exit(f"{name} has a magic or a shell command. Install IPython: pip install ipython")
    return text


def main() -> None:
    path = os.path.abspath(sys.argv[1])
    cells = code_cells(sys.argv[1])
    # As in Jupyter, the notebook's folder is the current one, and is searched for modules.
    os.chdir(os.path.dirname(path))
    sys.argv, sys.path[0] = sys.argv[1:], os.path.dirname(path)
    # This module is kept alive, since its functions need its globals.
    sys.modules["run_notebook"] = sys.modules["__main__"]
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(builtins).update(display=lambda *things, **_: print(*things, sep="\n"))
    if importlib.util.find_spec("IPython"):
        vars(builtins).update(get_ipython=functools.partial(ipython, module))
    for number, text in cells:
        name = f"{path}:cell {number}"
        source = as_python(text, name, module)
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
        code = compile(source, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        # A cell that uses `await` gives a coroutine.
        if (waiting := eval(code, vars(module))) is not None:
            event_loop().run_until_complete(waiting)


main()
