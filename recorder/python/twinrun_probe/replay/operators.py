"""Records each operator with the digests of its inputs and outputs."""

import sys
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import gpus, torch_private
from ..operator_facts import Facts, facts, leaves
from ..operator_places import Places
from ..patches import Function
from . import draws, journal, marks, rerun, tensors
from .journal import Lane, Site
from .marks import Mark

# In each traced step. All that comes before the first step counts as a part of it.
_RECORDS_PER_SITE = 2000
_RECORDS_PER_LANE = 100_000
_WORDS = (int, bool, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format)


class _Call(NamedTuple):
    site: Site
    inputs: list[str]
    arguments: list[tuple[str, Any]]
    # Those that it may draw from, each with its name and its state before.
    generators: list[tuple[str, torch.Generator, bytes]]


def _form(tensor: Tensor) -> object:
    """All that matters of a tensor whose elements are not read."""
    return tensor.dtype, None if tensor.is_nested else tensor.shape


def _inputs(arguments: list[tuple[str, Any]], known: Facts | None) -> list[str]:
    named: list[tuple[str, Any, bool | None]] = []
    words: list[object] = []
    unread, new = ((), False) if known is None else (known.unread, known.adopts)
    for name, value in arguments:
        if name in unread:
            words += [_form(t) for t in leaves(value) if isinstance(t, Tensor)]
            continue
        for item in value if isinstance(value, (list, tuple)) else (value,):
            if type(item) is float or isinstance(item, Tensor):
                named.append((name, item, new))
            elif isinstance(item, _WORDS):
                words.append(item)
    if words:
        named.append(("its other arguments", words, False))
    return tensors.describe(named)


def _outputs(values: list[tuple[bool, Any]]) -> list[str]:
    return tensors.describe([("", value, new or None) for new, value in values])


def _generators(kwargs: dict[str, Any], args: Any) -> list[tuple[str, torch.Generator, bytes]]:
    given = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Generator)]
    found = [("generator", generator) for generator in given]
    if not found:
        found.append(("torch", torch.default_generator))
        if torch.cuda.is_initialized():
            found += [("torch", generator) for generator in torch.cuda.default_generators]
    return [(name, generator, tensors.generator_state(generator)) for name, generator in found]


def _purpose_of_draw(operator_name: str) -> str:
    """A twinrun.v1.Cause.Kind, if the operator draws for dropout or to sample a token."""
    names = [operator_name]
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        names.append(frame.f_code.co_name)
        frame = frame.f_back
    if any("dropout" in name for name in names) or "attention" in operator_name:
        return "KIND_DROPOUT_IN_EVALUATION"
    return "KIND_SAMPLING" if "generate" in names else "KIND_UNSPECIFIED"


class Recorder(torch_private.OperatorMode):
    """Autograd's own threads take the mode over, so it knows its lane itself."""

    def __init__(self, lane: Lane) -> None:
        super().__init__()
        self.lane = lane
        self._places = Places()
        self._skipping = False

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        call = self._before(operator, args, kwargs)
        result = operator(*args, **kwargs)
        if call is not None:
            self._after(call, facts(operator), result)
        return result

    def skip(self) -> None:
        if not self._skipping:
            self._skipping = True
            self.lane.emit(Site(journal.GAP))

    def _site(self, kind: int, name: str) -> Site | None:
        """None if the operator is not to be recorded."""
        lane = self.lane
        if not journal.is_traced(lane.step) or lane.operators >= _RECORDS_PER_LANE:
            self.skip()
            return None
        if gpus.is_capturing() or (place := self._places.find()) is None:
            return None
        site = Site(kind, name, *place)
        if not lane.admits(site, _RECORDS_PER_SITE):
            self.skip()
            return None
        lane.operators += 1
        self._skipping = False
        draws.look(lane, torch_too=False)
        return site

    @journal.contained
    def _before(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> _Call | None:
        known = facts(operator)
        if known.unseen:
            if self._places.makes_node():
                self._places.find()
            return None
        if (site := self._site(journal.OPERATOR, known.name)) is None:
            return None
        if known.random:
            site = site._replace(source=_purpose_of_draw(known.name))
        arguments = known.arguments(args, kwargs)
        if rerun.WANTED:
            rerun.consider(self.lane, site, operator, args, kwargs)
        generators = _generators(kwargs, args) if known.random else []
        return _Call(site, _inputs(arguments, known), arguments, generators)

    @journal.contained
    def _after(self, call: _Call, known: Facts, result: Any) -> None:
        if known.allocates:
            outputs = [Mark(marks.UNDEFINED, "", tensors.storage(result)).json("", whole=True)]
        else:
            outputs = _outputs(known.outputs(result, call.arguments))
        for name, generator, before in call.generators:
            if (after := tensors.generator_state(generator)) != before:
                seed = torch.default_generator.initial_seed()
                kind = draws.torch_kind(seed) if name == "torch" else marks.GENERATOR
                call.inputs.append(draws.state_json(name, before, kind))
                outputs.append(draws.state_json(name, after, kind))
                if generator is torch.default_generator and "torch" in self.lane.generators:
                    self.lane.generators["torch"] = (after, seed)
        self.lane.emit(call.site, call.inputs, outputs)

    @journal.contained
    def before_graph(self, graph: Any, inputs: list[Any]) -> _Call | None:
        if (site := self._site(journal.COMPILED, "the compiled region")) is None:
            return None
        changed = [("", inputs[i]) for i in torch_private.changed_by_graph(graph)]
        given = [(str(i), value) for i, value in enumerate(inputs)]
        return _Call(site, _inputs(given, None), changed, _generators({}, ()))

    @journal.contained
    def after_graph(self, call: _Call, result: Any) -> None:
        written = [(False, tensor) for _, tensor in call.arguments]
        # It may hand back an input, which it has not made.
        outputs = _outputs([(False, value) for value in leaves(result)] + written)
        kind = draws.torch_kind(torch.default_generator.initial_seed())
        for name, generator, before in call.generators:
            if tensors.generator_state(generator) != before:
                call.inputs.append(draws.state_json(name, before, kind))
        self.lane.emit(call.site, call.inputs, outputs)


def recording_graphs(original: Function) -> Function:
    """A compiled graph's kernels cannot be seen, so the whole of it counts as one operator."""

    def run_graph(graph: Any, inputs: Any) -> Any:
        lane = journal.lane()
        # A GPU's backward pass runs on a thread of autograd's, whose own lane has no mode.
        modes = (lane.mode, *torch_private.operator_modes())
        recorder = next((mode for mode in modes if isinstance(mode, Recorder)), None)
        call = None if recorder is None else recorder.before_graph(graph, inputs)
        if recorder is None or call is None:
            return original(graph, inputs)
        lane.busy = True
        try:
            result = original(graph, inputs)
        finally:
            lane.busy = False
        recorder.after_graph(call, result)
        return result

    return run_graph
