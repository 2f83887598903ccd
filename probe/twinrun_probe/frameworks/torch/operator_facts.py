"""What each operator reads and writes, so that leftover memory is never taken for a difference."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from . import private

_ALLOCATE = frozenset(
    ["empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"]
)
_OVERWRITE_FIRST = frozenset(["copy_", "fill_", "zero_", "_foreach_copy_", "_foreach_zero_"])
# They update these without declaring it.
_RUNNING_STATISTICS = ("running_mean", "running_var")
# How many of its outputs are results. The rest are workspaces, parts of which are never written.
_RESULTS = {"mkldnn_rnn_layer": 3, "_cudnn_rnn": 3, "miopen_rnn": 3, "_ctc_loss": 1}
_RESULTS |= {"cudnn_batch_norm": 3, "_cudnn_ctc_loss": 2}
# Collectives return before they have finished, so they are not read as other operators are.
_COLLECTIVES = frozenset(["c10d", "_c10d_functional", "c10d_functional"])
_UNSEEN_NAMESPACES = _COLLECTIVES | {"prim", "profiler"}


class Facts:
    """What the schema of one operator says, corrected where it is known to be wrong."""

    def __init__(self, operator: Any) -> None:
        schema = private.schema(operator)
        namespace, _, base = schema.name.partition("::") if schema else ("", "", "")
        arguments = schema.arguments if schema else []
        tags = getattr(operator, "tags", ())
        self.name = str(operator)
        self.argument_names = [argument.name for argument in arguments]
        self.random = torch.Tag.nondeterministic_seeded in tags
        self.allocates = namespace == "aten" and base in _ALLOCATE
        moves_nothing = "barrier" in base or base.startswith(("wait", "_wrap", "check"))
        self.is_collective = namespace in _COLLECTIVES and not moves_nothing
        # It hands over a tensor that was made from Python's or NumPy's data.
        self.adopts = base == "lift_fresh"
        self.results = _RESULTS.get(base)
        self.written = {
            argument.name
            for argument in arguments
            if (argument.alias_info and argument.alias_info.is_write)
            or (argument.name in _RUNNING_STATISTICS and not base.endswith("backward"))
        }
        self.outs = {a.name for a in arguments if a.kwarg_only and a.name in self.written}
        self.unread = self.outs | {"workspace", "reserve", "reserveSpace", "log_alpha"}
        shape_only = base.endswith("_like") or base.startswith("new_")
        if shape_only or base in _OVERWRITE_FIRST or (self.random and base.endswith("_")):
            self.unread.update(self.argument_names[:1])
        is_view = schema is not None and any(result.alias_info for result in schema.returns)
        self.unseen = (
            namespace in _UNSEEN_NAMESPACES
            or torch.Tag.inplace_view in tags
            or base == "_unsafe_view"
            or (is_view and not self.written and not self.adopts)
        )

    def arguments(self, args: Any, kwargs: dict[str, Any]) -> list[tuple[str, Any]]:
        names = self.argument_names or map(str, range(len(args)))
        return [*zip(names, args, strict=False), *kwargs.items()]

    def outputs(self, result: Any, arguments: list[tuple[str, Any]]) -> list[tuple[bool, Any]]:
        """Its results and what it wrote in place, each with whether it is new."""
        if type(result) is Tensor and not self.written:
            return [(True, result)]
        if len(self.written) == 1 and arguments[0][1] is result:
            return [(False, result)]
        if self.results and isinstance(result, tuple):
            result = result[: self.results]
        written = [t for name, value in arguments if name in self.written for t in leaves(value)]
        known = set(map(id, written))
        new = [(True, value) for value in leaves(result) if id(value) not in known]
        return new + [(False, tensor) for tensor in written]


def leaves(value: Any) -> Iterator[Any]:
    """The tensors and numbers in an argument or a result."""
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from leaves(item)
    elif isinstance(value, (Tensor, int, float, complex)):
        yield value


facts = functools.cache(Facts)
