"""Fixes for orders that the script does not choose: of sets, of folders, and of finished tasks."""

import ast

from .script import Cause, Place, Script
from .source import Source, UnsafeError

# These give or use their argument's items in its order.
_ITERATES = ("list", "tuple", "enumerate", "zip", "iter", "map", "filter", "sum", "dict.fromkeys")
_ITERATES_METHODS = (".join", ".extend", ".tqdm", ".fromiter", ".deque")
_SET_METHODS = (".union", ".intersection", ".difference", ".symmetric_difference")
_LISTINGS = ("os.listdir", "os.scandir", "glob.glob", "glob.iglob")


def _is_set(source: Source, node: ast.AST, known: list[str]) -> bool:
    if isinstance(node, ast.BinOp):
        sides = (node.left, node.right)
        return any(
            _is_set(source, side, known) or source.meaning(side).endswith(".keys") for side in sides
        )
    if isinstance(node, ast.Call):
        return source.meaning(node) in ("set", "frozenset") or source.meaning(node).endswith(
            _SET_METHODS
        )
    return isinstance(node, (ast.Set, ast.SetComp)) or ast.unparse(node) in known


def _order_shows(source: Source, node: ast.AST) -> bool:
    parent = source.parent(node)
    if isinstance(parent, (ast.For, ast.comprehension)):
        return parent.iter is node
    if isinstance(parent, ast.Call) and node in parent.args:
        meaning = source.meaning(parent)
        # Items with equal keys keep their order.
        by_key = meaning in ("sorted", "min", "max") and any(
            k.arg == "key" for k in parent.keywords
        )
        return by_key or meaning in _ITERATES or meaning.endswith(_ITERATES_METHODS)
    is_unpacked = isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple)
    return is_unpacked or isinstance(parent, (ast.Starred, ast.YieldFrom))


def _sets_in_order(cause: Cause, place: Place) -> list[ast.expr]:
    source = place.source
    # The replay saw which names held sets, but only at the cause's own line.
    assigned = (a for a in source.all(ast.Assign) if _is_set(source, a.value, []))
    scope = source.function_of(place.statement)
    known = cause["call"].split(", ")
    known += [ast.unparse(a.targets[0]) for a in assigned if source.function_of(a) is scope]
    known = [
        name
        for name in known
        if name in cause["call"].split(", ") or _is_assigned_once(source, name)
    ]
    nodes = source.nodes_at(place.line, ast.expr)
    return [node for node in nodes if _is_set(source, node, known) and _order_shows(source, node)]


def _is_assigned_once(source: Source, name: str) -> bool:
    return sum(n.id == name and isinstance(n.ctx, ast.Store) for n in source.all(ast.Name)) == 1


def _sort(source: Source, node: ast.AST, key: str = "") -> str:
    parent = source.parent(node)
    if isinstance(parent, ast.Call) and source.meaning(parent) == "list" and not key:
        source.replace(parent.func, "sorted")
    else:
        source.wrap(node, "sorted(", f"{key})")
    return f"sorts {' '.join(source.code(node).split())}"


def hash_order(_script: Script, cause: Cause, place: Place) -> str:
    source = place.source
    changes = [_sort(source, node) for node in _sets_in_order(cause, place)]
    for call in (call for call in place.calls() if source.meaning(call) == "hash"):
        source.replace(call.func, source.spell("zlib.crc32", call))
        source.wrap(call.args[0], "str(", ").encode()")
        changes.append("uses zlib.crc32 in place of hash()")
    if not changes:
        raise UnsafeError(
            "the set is not in this line, so sort it where it is read, or run the script with "
            "PYTHONHASHSEED=0"
        )
    return ", and ".join(changes)


def address_order(_script: Script, cause: Cause, place: Place) -> str:
    source = place.source
    for node in _sets_in_order(cause, place):
        if isinstance(node, ast.Call) and source.meaning(node) == "set" and node.args:
            source.replace(node.func, "dict.fromkeys")
            return "keeps the objects in their first order, with dict.fromkeys in place of set"
    raise UnsafeError("the objects have no order to sort them by, so keep them in a list or a dict")


def file_order(_script: Script, _cause: Cause, place: Place) -> str:
    source, changes, loop = place.source, [], place.statement
    for call in place.calls():
        meaning, parent = source.meaning(call), source.parent(call)
        if (
            meaning == "os.walk"
            and isinstance(loop, ast.For)
            and isinstance(loop.target, ast.Tuple)
        ):
            names = [ast.unparse(name) for name in loop.target.elts[1:]]
            if len({*names, ast.unparse(loop.target.elts[0])}) < 3:
                raise UnsafeError("the folders and the files of os.walk need names, to be sorted")
            for name in names:
                source.insert_before(loop.body[0], f"{name}.sort()")
            changes.append("sorts the folders and the files that os.walk gives")
        elif meaning in _LISTINGS or meaning.endswith((".iterdir", ".glob", ".rglob")):
            if isinstance(parent, ast.withitem) or source.meaning(parent) == "next":
                raise UnsafeError("the listing is used as an iterator, so sort it where it is read")
            changes.append(
                _sort(source, call, ", key=lambda entry: entry.name" * (meaning == "os.scandir"))
            )
    if not changes:
        raise UnsafeError(
            "a library lists the folder, so pass it a sorted list of the files instead"
        )
    return ", and ".join(changes)


def completion_order(_script: Script, _cause: Cause, place: Place) -> str:
    source = place.source
    for call in place.calls():
        if source.meaning(call).endswith(".imap_unordered"):
            source.rename(call, "imap")
            return "uses imap in place of imap_unordered"
        if (
            source.meaning(call).endswith("futures.as_completed")
            and len([*call.args, *call.keywords]) == 1
        ):
            if not any(
                source.meaning(c).endswith(".result") for c in source.all(ast.Call, place.statement)
            ):
                raise UnsafeError("the loop does not wait for each future's result itself")
            source.replace(call.func, "list")
            return "takes the futures in the order that they were made"
        for keyword in (keyword for keyword in call.keywords if keyword.arg == "in_order"):
            source.replace(keyword.value, "True")
            return "has the loader give its batches in order"
    raise UnsafeError("the call that hands the results over is not in this line")


def library(_script: Script, _cause: Cause, place: Place) -> str:
    """Only polars is known to have an option for it."""
    source, changed = place.source, []
    for call in place.calls() if "polars" in source.text else ():
        method = source.meaning(call).rpartition(".")[2]
        has_option = any(keyword.arg == "maintain_order" for keyword in call.keywords)
        is_of_arrays = source.meaning(call).startswith(("numpy.", "torch."))
        if method in ("unique", "group_by") and not (has_option or is_of_arrays):
            source.add_argument(call, "maintain_order=True")
            changed.append(method)
    if not changed:
        raise UnsafeError("the fault is inside the library, so compute the value once and save it")
    return f"has {' and '.join(changed)} keep the order of the rows"
