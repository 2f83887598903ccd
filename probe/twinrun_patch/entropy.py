"""Fixes for seeds that come from the system: its entropy, its clock or a process's id."""

import ast
import re

from .script import Cause, Place, Script
from .seed_values import seed_for, takes_seed
from .source import UnsafeError

_VARIES = re.compile(
    r"^(?:time\.|datetime\.|os\.(?:urandom|getp?pid)|secrets\.|uuid\.|threading\.get_)|SystemRandom"
    r"|^(?:numpy\.)?random\.(?:rand|getrand|choice)|^torch\.(?:randint|(?:random\.)?seed$)"
)
# A seed is often worked out from such a value, as in `int(time.time()) % 2**31`.
_CONVERSIONS = ("int", "round", "abs", "hash", "int.from_bytes", ".item", ".timestamp")


def _is_nothing(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def _whole_value(place: Place, node: ast.AST) -> ast.AST:
    """The expression that only turns the call's value into a number."""
    source = place.source
    for outer in source.around(node):
        if isinstance(outer, ast.BinOp):
            other = outer.right if outer.left is node else outer.left
            if source.all(ast.Name, other):
                break
        elif isinstance(outer, ast.Call):
            if outer.func is not node and source.meaning(outer) not in _CONVERSIONS:
                break
        elif not isinstance(outer, ast.Attribute):
            break
        node = outer
    return node


def picked_seed(script: Script, cause: Cause, place: Place) -> str:
    """The line works a seed out, for a later line or for a call of its own."""
    source = place.source
    for call in (call for call in place.calls() if _VARIES.search(source.meaning(call))):
        seeded = (
            c for c in source.around(call) if isinstance(c, ast.Call) and takes_seed(source, c)
        )
        if cause["seeded_at"] or any(seeded):
            value = _whole_value(place, call)
            seed = seed_for(script, cause, source, value)
            source.replace(value, seed)
            return f"puts {seed} in place of {source.code(value)}"
    raise UnsafeError(
        "the value is used for more than a seed, and only you can say what should take its place"
    )


def unseeded_generator(script: Script, cause: Cause, place: Place) -> str:
    source, changed = place.source, []
    for call in place.calls():
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        meaning = source.meaning(call)
        is_named = cause["call"] == ast.unparse(call.func)[-60:] + "()"
        may_be_none = (
            is_named and len(given) == 1 and isinstance(given[0], (ast.Name, ast.Attribute))
        )
        if meaning.endswith(".from_non_deterministic_state") and not given:
            source.add_argument(call, seed := seed_for(script, cause, source, call))
            source.rename(call, "from_seed")
            changed.append(f"makes the generator with from_seed({seed})")
        if not takes_seed(source, call) or "SystemRandom" in meaning:
            continue
        if given and not (_is_nothing(given[0]) or may_be_none):
            continue
        is_torchs = meaning.endswith(".seed") and meaning not in (
            "random.seed",
            "numpy.random.seed",
        )
        if is_torchs and not (given or isinstance(source.parent(call), ast.Expr)):
            continue
        seed = seed_for(script, cause, source, call)
        if may_be_none:
            source.wrap(given[0], f"{seed} if {source.code(given[0])} is None else ", "")
        elif given:
            source.replace(given[0], seed)
        else:
            source.add_argument(call, seed)
            if is_torchs and not _is_made_by(place, call, ("Random", "RandomState")):
                source.rename(call, "manual_seed")
        changed.append(f"gives {source.code(call.func)}() the seed {seed}")
    return ", and ".join(changed) or picked_seed(script, cause, place)


def _is_made_by(place: Place, call: ast.Call, classes: tuple[str, ...]) -> bool:
    """Whether the object whose method is called is assigned from one of these."""
    source, owner = place.source, ast.unparse(getattr(call.func, "value", call.func))
    made = (a.value for a in source.all(ast.Assign) if owner in map(ast.unparse, a.targets))
    return any(source.meaning(value).endswith(classes) for value in made)
