"""Records each operator with the digests of its inputs and outputs."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from twinrun_probe.frameworks.torch import inductor, private
from twinrun_probe.frameworks.torch.models.registry import Registry
from twinrun_probe.frameworks.torch.operator_facts import Facts, facts, leaves
from twinrun_probe.frameworks.torch.operator_lines import OperatorLines
from twinrun_probe.frameworks.torch.tensors.gpus import Gpus
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.replay.draws import Draws
from twinrun_probe.replay.journal import (
    COLLECTIVE,
    COMPILED,
    GAP,
    OPERATOR,
    Journal,
    Lane,
    Site,
    unrecorded,
)
from twinrun_probe.replay.values import OPAQUE, UNDEFINED, Fields, Value

from .collectives import Collective, Collectives, runs_in_background
from .kernels import GraphKernels
from .rerun import Reruns
from .tensor_values import TensorValues, fills_storage, generator_state, storage

# These limits hold for each traced step. All that precedes the first step counts as a part of it.
_RECORDS_PER_SITE = 2000
_RECORDS_PER_LANE = 100_000
_DISTRIBUTED = ("DTensor", "AsyncCollectiveTensor")
_WORDS = (int, bool, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format)


class _Call(NamedTuple):
    site: Site
    inputs: list[Fields]
    arguments: list[tuple[str, Any]]
    # Those that it may draw from, each with its name and its state before.
    generators: list[tuple[str, torch.Generator, bytes]]


def _form(tensor: Tensor) -> object:
    """All that matters of a tensor whose elements are not read."""
    return tensor.dtype, None if tensor.is_nested else tensor.shape


def _inputs(
    arguments: list[tuple[str, Any]], known: Facts | None
) -> list[tuple[str, Any, bool | None]]:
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
    return named


def _generators(kwargs: dict[str, Any], args: Any) -> list[tuple[str, torch.Generator, bytes]]:
    given = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Generator)]
    found = [("generator", generator) for generator in given]
    if not found:
        found.append(("torch", torch.default_generator))
        if torch.cuda.is_initialized():
            found += [("torch", generator) for generator in torch.cuda.default_generators]
    return [(name, generator, generator_state(generator)) for name, generator in found]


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


def _is_distributed(args: Any) -> bool:
    is_wrapped = (type(one).__name__ in _DISTRIBUTED for one in leaves(args))
    return "torch.distributed._functional_collectives" in sys.modules and any(is_wrapped)


def _is_on_gpu(values: Any) -> bool:
    return any(isinstance(value, Tensor) and value.is_cuda for value in leaves(values))


def _fills_new_memory() -> bool:
    fills = torch.utils.deterministic.fill_uninitialized_memory  # type: ignore[attr-defined]
    return bool(torch.are_deterministic_algorithms_enabled() and fills)


class OperatorTracer(private.OperatorMode):
    """Autograd's own threads take the mode over, so it knows its lane itself."""

    def __init__(
        self, lane: Lane, draws: Draws, registry: Registry, values: TensorValues, reruns: Reruns
    ) -> None:
        super().__init__()
        self.lane, self.journal = lane, draws.journal
        self._draws, self._values, self._reruns = draws, values, reruns
        self._lines = OperatorLines(draws.session.user_code, registry)
        self._skipping = False
        self._collectives = Collectives()
        # The memory that has been allocated and not yet written.
        self._unwritten: set[int] = set()

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if _is_distributed(args):
            # It comes back as operators on the rank's own shards, and as collectives.
            return NotImplemented
        if facts(operator).is_collective:
            return self._run_collective(operator, args, kwargs)
        call = self._before(operator, args, kwargs)
        result = operator(*args, **kwargs)
        if call is not None:
            self._after(call, facts(operator), result)
        return result

    def skip(self) -> None:
        if not self._skipping:
            self._skipping = True
            self.journal.emit(self.lane, Site(GAP))

    def _site(self, kind: int, name: str, inputs: Any) -> Site | None:
        """None if the operator is not to be recorded."""
        lane = self.lane
        if not self.journal.is_traced(lane.step) or lane.operators >= _RECORDS_PER_LANE:
            self.skip()
            return None
        if Gpus.is_capturing() or private.makes_fakes() or (line := self._lines.find()) is None:
            return None
        site = Site(kind, name, *line, on_gpu=_is_on_gpu(inputs))
        if not lane.admits(site, _RECORDS_PER_SITE):
            self.skip()
            return None
        lane.operators += 1
        self._skipping = False
        self._draws.look(lane, frameworks_too=False)
        return site

    def _outputs(self, things: list[tuple[bool, Any]]) -> list[Fields]:
        outputs = self._values.of_operator([("", thing, new or None) for new, thing in things])
        self._unwritten.difference_update(output.get("storage") for output in outputs)
        return outputs

    @unrecorded
    def _before(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> _Call | None:
        known = facts(operator)
        if known.unseen:
            if self._lines.makes_node():
                self._lines.find()
            return None
        if (site := self._site(OPERATOR, known.name, args)) is None:
            return None
        if known.random:
            site = site._replace(source=_purpose_of_draw(known.name))
        elif known.allocates and _fills_new_memory():
            # Such memory is alike in every run, until something that no mode sees writes to it.
            site = site._replace(source="KIND_UNSEEN_WRITER")
        arguments = known.arguments(args, kwargs)
        if self.journal.plan.get("rerun"):
            self._reruns.consider(self.lane, site, operator, args, kwargs)
        generators = _generators(kwargs, args) if known.random else []
        inputs = self._values.of_operator(_inputs(arguments, known))
        return _Call(site, inputs, arguments, generators)

    @unrecorded
    def _after(self, call: _Call, known: Facts, result: Any) -> None:
        if known.allocates:
            outputs = [Value(UNDEFINED, "", storage(result)).named("", whole=True)]
            self._unwritten.add(storage(result))
        else:
            outputs = self._outputs(known.outputs(result, call.arguments))
        for name, generator, before in call.generators:
            if (after := generator_state(generator)) != before:
                seed = torch.default_generator.initial_seed()
                call.inputs.append(self._draws.state(name, before, seed))
                outputs.append(self._draws.state(name, after, seed))
                if generator is torch.default_generator and "torch" in self.lane.generators:
                    self.lane.generators["torch"] = (after, seed)
        self.journal.emit(self.lane, call.site, call.inputs, outputs)

    def _run_collective(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """It is not waited for, which could hide the script's own race or block the ranks."""
        begun = self._before_collective(facts(operator), args, kwargs)
        result = operator(*args, **kwargs)
        if begun is not None:
            self._after_collective(*begun, result)
        return result

    @unrecorded
    def _before_collective(
        self, known: Facts, args: Any, kwargs: dict[str, Any]
    ) -> tuple[_Call, Collective] | None:
        if private.makes_fakes():
            return None
        collective = self._collectives.take(self.lane.step, known, known.arguments(args, kwargs))
        if (site := self._site(COLLECTIVE, known.name, args)) is None:
            return None
        if runs_in_background():
            site = site._replace(source="KIND_UNAWAITED_COLLECTIVE")
        inputs = self._values.of_operator([("", tensor, False) for tensor in collective.inputs])
        return _Call(site, inputs, [], []), collective

    @unrecorded
    def _after_collective(self, call: _Call, collective: Collective, result: Any) -> None:
        written = collective.outputs or [one for one in leaves(result) if isinstance(one, Tensor)]
        self._unwritten.difference_update(map(storage, written))
        outputs = [
            Value(OPAQUE, "", storage(one)).named("", whole=fills_storage(one)) for one in written
        ]
        self.journal.emit(self.lane, call.site, call.inputs, outputs, collective=collective.name)

    def run_launch(self, name: str, launch: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        """Runs a kernel whose arguments do not say which of them it writes."""
        call = self._before_launch(name, launch, args, kwargs)
        was_busy, self.lane.busy = self.lane.busy, True
        try:
            result = launch(*args, **kwargs)
        finally:
            self.lane.busy = was_busy
        if call is not None:
            self._after_launch(call)
        return result

    @unrecorded
    def _before_launch(
        self, name: str, launch: Function, args: Any, kwargs: dict[str, Any]
    ) -> _Call | None:
        named = [(str(key), value) for key, value in (*enumerate(args), *kwargs.items())]
        if (site := self._site(OPERATOR, name, [value for _, value in named])) is None:
            return None
        site = site._replace(source="KIND_KERNEL")
        if self.journal.plan.get("rerun"):
            self._reruns.consider_launch(self.lane, site, launch, args, kwargs)
        tensors = [(key, value) for key, value in named if isinstance(value, Tensor)]
        others = [(key, value) for key, value in named if not isinstance(value, Tensor)]
        given = [(key, value, False) for key, value in tensors] + _inputs(others, None)
        return _Call(site, self._values.of_operator(given), tensors, [])

    @unrecorded
    def _after_launch(self, call: _Call) -> None:
        tensors = [tensor for _, tensor in call.arguments]
        after = self._values.of_operator([("", tensor, None) for tensor in tensors])
        inputs = [one for one in call.inputs if one.get("storage") not in self._unwritten]
        # New memory may hold the same result already, left over from an earlier call.
        outputs = [
            now
            for before, now in zip(call.inputs, after, strict=False)
            if before["digest"] != now["digest"] or now["storage"] in self._unwritten
        ]
        self._unwritten.difference_update(output["storage"] for output in outputs)
        self.journal.emit(self.lane, call.site, inputs, outputs)

    @unrecorded
    def before_graph(self, graph: Any, inputs: list[Any]) -> _Call | None:
        if (site := self._site(COMPILED, "the compiled region", inputs)) is None:
            return None
        changed = [("", inputs[i]) for i in inductor.changed_by_graph(graph)]
        given = [(str(i), value) for i, value in enumerate(inputs)]
        read = self._values.of_operator(_inputs(given, None))
        return _Call(site, read, changed, _generators({}, ()))

    @unrecorded
    def kernels_of(self, graph: Any) -> GraphKernels:
        if "_twinrun_kernels" not in vars(graph):
            graph._twinrun_kernels = GraphKernels(graph, self._draws.session.user_code)
        return graph._twinrun_kernels  # type: ignore[no-any-return]

    def run_kernel(
        self, site: Site, inputs: Sequence[Any], outputs: Sequence[Any], call: Callable[[], Any]
    ) -> Any:
        read = self._values.of_operator([("", tensor, False) for tensor in inputs])
        result = call()
        given = leaves([result if output is None else output for output in outputs])
        written = self._values.of_operator([("", t, False) for t in given if isinstance(t, Tensor)])
        self.journal.emit(self.lane, site, read, written)
        return result

    @unrecorded
    def after_graph(self, call: _Call, result: Any) -> None:
        written = [(False, tensor) for _, tensor in call.arguments]
        # It may hand back an input, which it has not made.
        outputs = self._outputs([(False, value) for value in leaves(result)] + written)
        seed = torch.default_generator.initial_seed()
        for name, generator, before in call.generators:
            if generator_state(generator) != before:
                call.inputs.append(self._draws.state(name, before, seed))
        self.journal.emit(self.lane, call.site, call.inputs, outputs)


def tracer_of(journal: Journal) -> OperatorTracer | None:
    """A GPU's backward pass runs on a thread of autograd's, whose own lane has no tracer."""
    modes = (journal.thread.lane.tracer, *private.operator_modes())
    return next((mode for mode in modes if isinstance(mode, OperatorTracer)), None)


def recording_graphs(journal: Journal, original: Function) -> Function:
    """A compiled graph counts as one operator. Its kernels only say where in it a fault lies."""

    def run_graph(graph: Any, inputs: Any) -> Any:
        lane, tracer = journal.thread.lane, tracer_of(journal)
        call = None if tracer is None else tracer.before_graph(graph, inputs)
        if tracer is None or call is None:
            return original(graph, inputs)
        kernels = tracer.kernels_of(graph)
        lane.busy = True
        try:
            with kernels.recorded(tracer.run_kernel) if kernels else contextlib.nullcontext():
                result = original(graph, inputs)
        finally:
            lane.busy = False
        tracer.after_graph(call, result)
        return result

    return run_graph
