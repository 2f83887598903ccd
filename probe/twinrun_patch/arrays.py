"""Fixes for TensorFlow and JAX: the switch for determinism, and arrays that are filled again."""

import ast

from .script import Cause, Place, Script
from .source import Source, UnsafeError

_SWITCH = "tensorflow.config.experimental.enable_op_determinism"
_TO_DEVICE = ("jax.device_put", "jax.numpy.asarray")


def op_determinism(script: Script, cause: Cause) -> str:
    return "adds " + script.put_at_top(cause, _SWITCH, "()")


def _refilled(source: Source) -> set[str]:
    """The expressions that the script writes into, by index or with `out=`."""
    stores = (one.value for one in source.all(ast.Subscript) if isinstance(one.ctx, ast.Store))
    outputs = (keyword.value for keyword in source.all(ast.keyword) if keyword.arg == "out")
    return set(map(ast.unparse, (*stores, *outputs)))


def shared_buffer(_script: Script, _cause: Cause, place: Place) -> str:
    source, copied = place.source, []
    for call in place.calls():
        given = [one for one in call.args if ast.unparse(one) in _refilled(source)]
        if not given and source.meaning(call) in _TO_DEVICE:
            given = [one for one in call.args[:1] if isinstance(one, (ast.Name, ast.Attribute))]
        for argument in given:
            source.wrap(argument, "", ".copy()")
            copied.append(source.code(argument))
    if not copied:
        raise UnsafeError("it is not clear which of the line's arrays is filled again")
    return f"hands JAX a copy of {' and '.join(copied)}"
