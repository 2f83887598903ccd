"""Finds in the user's source the lines that run, and the loops that end, because of the clock."""

import ast
import functools
import linecache

_CLOCKS = frozenset(
    ("time", "time_ns", "monotonic", "perf_counter", "default_timer", "now", "utcnow")
)
# Applied to a time, these functions return a time.
_CONVERSIONS = frozenset(("abs", "float", "int", "round", "total_seconds"))


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _is_timed(node: ast.AST, timed_names: set[str]) -> bool:
    """Whether the expression is arithmetic on a time. Other calls and containers do not count."""
    if isinstance(node, ast.Call):
        inner = [*node.args[:1], getattr(node.func, "value", node.func)]
        return (_called(node) in _CLOCKS and not node.args) or (
            _called(node) in _CONVERSIONS and any(_is_timed(part, timed_names) for part in inner)
        )
    if isinstance(node, (ast.Name, ast.Attribute)):
        return ast.unparse(node) in timed_names
    is_arithmetic = isinstance(
        node, (ast.BinOp, ast.BoolOp, ast.Compare, ast.UnaryOp, ast.NamedExpr)
    )
    return is_arithmetic and any(
        _is_timed(part, timed_names) for part in ast.iter_child_nodes(node)
    )


@functools.cache
def _parse(path: str) -> tuple[list[ast.AST], set[str]]:
    """All the file's nodes, and the names that hold times."""
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(path)))))
    except (SyntaxError, ValueError, RecursionError):
        return [], set()
    assignments = [node for node in nodes if isinstance(node, ast.Assign)]
    names: set[str] = set()
    while True:
        timed = (node for node in assignments if _is_timed(node.value, names))
        found = {ast.unparse(target) for node in timed for target in node.targets}
        if found <= names:
            return nodes, names
        names |= found


@functools.cache
def _timed_lines(path: str) -> frozenset[int]:
    nodes, names = _parse(path)
    return frozenset(
        line
        for node in nodes
        if isinstance(node, ast.If) and _is_timed(node.test, names)
        for line in range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1)
    )


def is_by_clock(callers: list[tuple[str, int]]) -> bool:
    return any(line in _timed_lines(path) for path, line in callers)


def _ends_a_loop(node: ast.If | ast.While) -> bool:
    return isinstance(node, ast.While) or any(
        isinstance(statement, (ast.Break, ast.Return)) for statement in node.body + node.orelse
    )


@functools.cache
def lines_of_time_limits(path: str) -> frozenset[int]:
    """Returns the lines whose readings of the clock decide when a loop ends."""
    nodes, names = _parse(path)
    tests = [
        node.test
        for node in nodes
        if isinstance(node, (ast.If, ast.While))
        and _ends_a_loop(node)
        and _is_timed(node.test, names)
    ]
    used = names & {ast.unparse(part) for test in tests for part in ast.walk(test)}
    values = [
        node.value
        for node in nodes
        if isinstance(node, ast.Assign) and used & set(map(ast.unparse, node.targets))
    ]
    return frozenset(
        line
        for part in tests + values
        for line in range(part.lineno, (part.end_lineno or part.lineno) + 1)
    )
