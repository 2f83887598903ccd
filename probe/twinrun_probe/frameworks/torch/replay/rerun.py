"""Runs an operator again on the same inputs, and measures how far its results lie apart."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from twinrun_probe.frameworks.torch.operator_facts import facts
from twinrun_probe.frameworks.torch.tensors.reader import TensorReader
from twinrun_probe.record.entries import Group
from twinrun_probe.replay.journal import RERUN, Journal, Lane, Site

from . import reproducer

# The calls to make, and the sets of inputs to try: for a named operator, and when all are rerun.
_EFFORT_FOR_ONE, _EFFORT_FOR_ALL = (20, 10), (5, 2)
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _copy(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(map(_copy, value))
    return value.clone() if isinstance(value, Tensor) else value


def _results(operator: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    known = facts(operator)
    arguments = [
        (name, _copy(value) if name in known.written else value)
        for name, value in known.arguments(args, kwargs)
    ]
    result = operator(
        *(value for _, value in arguments[: len(args)]), **dict(arguments[len(args) :])
    )
    return [value for _, value in known.outputs(result, arguments)]


def _results_of_launch(launch: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> list[Any]:
    args, kwargs = _copy(args), {name: _copy(value) for name, value in kwargs.items()}
    launch(*args, **kwargs)
    return [*args, *kwargs.values()]


def _ordered(tensor: Tensor) -> Tensor:
    """Integers that lie as many apart as the values do in units in the last place."""
    real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    if not real.is_floating_point():
        return real.flatten().to(torch.int64)
    kind = _INTEGERS[real.element_size()]
    bits = real.contiguous().flatten().view(kind).to(torch.int64)
    return torch.where(bits < 0, torch.iinfo(kind).min - bits - 1, bits)


def _measure(reader: TensorReader, calls: int, run: Callable[[], list[Any]]) -> dict[str, int]:
    def read() -> list[Tensor]:
        made = [value for value in run() if isinstance(value, Tensor)]
        return [_ordered(part) for one in made for _, part in reader.plain_parts(one, on_host=True)]

    first = read()
    seen, differing, ulps = set(), 0, 0
    for number in range(calls):
        results = read() if number else first
        seen.add(b"".join(e.data for e in reader.take(Group(0, 0, [""] * len(results), results))))
        pairs = [(a, b) for a, b in zip(first, results, strict=False) if a.shape == b.shape]
        differing = max(differing, sum(int((a != b).sum()) for a, b in pairs))
        ulps = max([ulps, *(int((a - b).abs().max()) for a, b in pairs if a.numel())])
    return {
        "calls": calls,
        "distinct_results": len(seen),
        "elements": sum(tensor.numel() for tensor in first),
        "differing_elements": differing,
        "max_ulps": ulps,
    }


class Reruns:
    """Runs again the operator that the plan names, or else every one."""

    def __init__(self, journal: Journal, reader: TensorReader) -> None:
        self._journal, self._reader = journal, reader
        self._tries: dict[Site, int] = {}

    def _try(self, lane: Lane, site: Site, run: Callable[[], list[Any]]) -> bool:
        """Returns whether these inputs are the best so far to show the named operator's fault."""
        plan, tried = self._journal.plan, self._tries.get(site, 0)
        calls, most_tries = _EFFORT_FOR_ONE if plan["op"] else _EFFORT_FOR_ALL
        named = (site.name, site.file, site.line) == (plan["op"], plan["file"], plan["line"])
        # Any other library's operator may do more than compute.
        safe = named or (not plan["op"] and site.name.startswith("aten."))
        if not safe or tried >= most_tries:
            return False
        measured = _measure(self._reader, calls, run)
        differs = measured["distinct_results"] > 1
        self._tries[site] = most_tries if differs else tried + 1
        if differs or named:
            self._journal.emit(lane, site._replace(kind=RERUN), rerun=measured)
        return named and (differs or tried == 0)

    def consider(self, lane: Lane, site: Site, operator: Any, args: Any, kwargs: Any) -> None:
        """Called before the operator runs for the script, whose own tensors stay as they are."""
        known = facts(operator)
        # Attention's backward operators are tagged as seeded, but take their seed as an argument.
        if known.allocates or (known.random and "backward" not in known.name):
            return
        is_best = self._try(lane, site, lambda: _results(operator, args, kwargs))
        if is_best and self._journal.plan["save_reproducer"]:
            reproducer.save(self._reader.link, f"{site.file}:{site.line}", known, args, kwargs)

    def consider_launch(self, lane: Lane, site: Site, launch: Any, args: Any, kwargs: Any) -> None:
        self._try(lane, site, lambda: _results_of_launch(launch, args, kwargs))
