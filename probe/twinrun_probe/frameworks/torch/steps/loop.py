"""Follows each thread's training loop. The kinds of step decide where its steps end."""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import get_worker_info

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.models.registry import Registry
from twinrun_probe.frameworks.torch.models.tensor_list import TensorList
from twinrun_probe.frameworks.torch.tensors.reader import TensorReader
from twinrun_probe.link import perf_counter_ns
from twinrun_probe.record.entries import CARRIED, GRADIENT, INPUT, SCALER, Entry
from twinrun_probe.session import Session, in_side_thread
from twinrun_probe.steps.recording import Recording

from .activity import Activity, Call
from .stream import TorchStream, Update

# A backward pass is taken to reach a call if it reaches one of the call's first outputs.
_WATCHED_OUTPUTS = 64


class StepKind:
    """One rule for where a step ends. Each loop has an object of every kind, and tells them all."""

    def __init__(self, loop: "Loop") -> None:
        self.loop = loop

    def before_backward(self, roots: list[Tensor], inputs: list[Tensor] | None) -> bool:
        """`inputs` are those of `autograd.grad`. Returns whether the losses are only auxiliary."""
        return False

    def after_backward(self, inputs: list[Tensor] | None, result: object) -> None:
        """Called if some kind has set the loop's `awaits_backward`."""

    def catch_up(self, *, last: bool, certain: bool) -> None:
        """Writes the steps that have ended unseen. With `certain`, doubtful ones count too."""

    def steps_due(self) -> int:
        """How many steps `catch_up` is likely to find."""
        return 0

    def hand_back(self, activity: Activity) -> Activity:
        """Another kind ends a step. Returns its activity with whatever this kind had held back."""
        return activity


K = TypeVar("K", bound=StepKind)


class Loop:
    """Gathers one thread's `Activity`, and writes it as a step when a kind of step says so."""

    def __init__(self, loops: "Loops") -> None:
        self.loops, self.recording = loops, loops.recording
        self.reader, self.registry = loops.reader, loops.registry
        self.activity = Activity(self.reader)
        # That of the last step.
        self.stream: TorchStream | None = None
        self.in_backward = self.awaits_backward = False
        # Whether the backward pass under way is inside an optimizer's `step`.
        self.in_update = False
        # Whether a step may have ended unseen, so that `catch_up` must precede the next call.
        self.is_behind = False
        # The most backward passes in an optimizer's step, or None while steps are hand-written.
        self.most_backwards: int | None = None
        self._in_thread = in_side_thread()
        # The loss that a GradScaler last scaled, and the result.
        self._scaled: tuple[Tensor, weakref.ref[Tensor]] | None = None
        self._kinds = [kind(self) for kind in loops.kinds]
        self._by_class = {type(kind): kind for kind in self._kinds}

    def kind(self, kind: type[K]) -> K:
        return self._by_class[kind]  # type: ignore[return-value]

    def records_start(self) -> bool:
        return self.recording.records_starts or self.stream is None or self.stream.steps == 0

    def steps_written(self) -> int:
        return 0 if self.stream is None else self.stream.steps

    def steps_so_far(self) -> int:
        steps = self.steps_written()
        for kind in self._kinds:
            steps += kind.steps_due()
        return steps

    def generators(self) -> list[Entry]:
        """Threads share the global generators, so what a side thread sees of them is a race."""
        return [] if self._in_thread else self.reader.take_generators()

    def catch_up(self, *, last: bool = False, certain: bool = False) -> None:
        for kind in self._kinds:
            kind.catch_up(last=last, certain=certain)

    def end_activity(self) -> Activity:
        activity, self.activity = self.activity, Activity(self.reader)
        for kind in self._kinds:
            activity = kind.hand_back(activity)
        return activity

    def write(self, stream: TorchStream, activity: Activity, update: Update) -> None:
        """It does not return from the step at which the run is to stop."""
        if self.loops.is_skipping:
            return
        self.stream = stream
        with self.recording.lock:
            self.recording.write(stream, stream.describe(activity, update))
        self.recording.wait_if_stopped(stream)

    def _new_call(self, module: nn.Module, entries: list[Entry]) -> Call:
        return Call(private.class_name(private.unwrap(module)), self.registry.tick(), entries)

    def before_call(self, module: nn.Module, args: Sequence[object], kwargs: object) -> Call | None:
        """Reads the inputs now, since a loader may reuse them. Returns None if nothing learns."""
        started = perf_counter_ns()
        if self.is_behind:
            self.catch_up()
        contents = self.reader.contents()
        for index, value in enumerate(args):
            contents.add(f"args[{index}]", value)
        if kwargs:
            contents.add("kwargs", kwargs)
        given = contents.tensors
        # What the model computed, or holds, is not an input.
        contents.tensors = [
            (name, tensor)
            for name, tensor in given
            if tensor.grad_fn is None and not issubclass(type(tensor), nn.Parameter)
        ]
        known = self.registry.modules.get(id(private.unwrap(module)))
        root = known.root if known is not None and known.root and known.root() is not None else None
        learns = False
        if root is None:
            own = TensorList().add(private.holders(module, "")).parameters.tensors
            learns = any(tensor.requires_grad for tensor in own)
            if not learns and not any(tensor.requires_grad for _, tensor in given):
                return None
        call = self._new_call(module, contents.take(INPUT, with_numbers=True))
        self.reader.keep_until_read(tensor for _, tensor in contents.tensors)
        call.root = root
        if learns:
            model = private.unwrap(module) if self._in_thread else self.registry.root_of(module)
            call.root = weakref.ref(model)
            self._read_start(call, module, model)
        elif self.recording.records_starts and root and (recorded := root()) is not None:
            if all(root != seen.root for seen in self.activity.calls):
                self._read_start(call, module, recorded)
        self.activity.spent_ns += perf_counter_ns() - started
        return call

    def _read_start(self, call: Call, module: nn.Module, model: nn.Module) -> None:
        listed = TensorList().add(private.holders(model, ""))
        call.start_state = self.reader.take(listed.parameters)
        # DDP is about to overwrite the buffers with those of rank 0.
        broadcasts = getattr(module, "broadcast_buffers", False) is True
        if not (broadcasts and self.recording.session.rank()):
            call.start_state += self.reader.take(listed.buffers)
        call.generators = self.generators()
        for listener in self.loops.model_listeners:
            listener(module, listed.parameters.tensors)

    def before_usual_call(
        self, module: nn.Module, root: "weakref.ref[nn.Module]", args: Sequence[Tensor]
    ) -> Call | None:
        """As `before_call`, and quicker, for a recorded model and tensors on the host."""
        started = perf_counter_ns()
        entries: list[Entry] = []
        for tensor in args:
            if tensor.requires_grad or not tensor.is_contiguous() or type(tensor) is not Tensor:
                break
            entries.append(self.reader.take_usual(INPUT, f"args[{len(entries)}]", tensor))
        if len(entries) < len(args) or self.recording.records_starts or self.is_behind:
            return self.before_call(module, args, None)
        call = self._new_call(module, entries)
        call.root = root
        self.activity.spent_ns += perf_counter_ns() - started
        return call

    def after_call(self, call: Call, output: object) -> None:
        if isinstance(output, Tensor):
            outputs = [output]
        else:
            contents = self.reader.contents()
            contents.add("", output)
            outputs = [tensor for _, tensor in contents.tensors]

        def reached(_gradients: object) -> None:
            if not call.counted:
                call.counted = True
                self.activity.add_call(call)

        nodes = [node for tensor in outputs if (node := tensor.grad_fn) is not None]
        for node in nodes[:_WATCHED_OUTPUTS]:
            node.register_prehook(reached)

    def after_scaling(self, scaler: Any, loss: object, scaled: object) -> None:
        if isinstance(loss, Tensor) and isinstance(scaled, Tensor) and loss is not scaled:
            self._scaled = (loss.detach(), weakref.ref(scaled))
        if self.activity.scaler:
            return
        if (state := private.scaler_state(scaler)) is None:
            self.reader.link.report_skipped("the scaler's state", "it has no GradScaler._scale")
        for name, tensor in (state or {}).items():
            label = f"{type(scaler).__name__}.{name}"
            self.activity.scaler += self.reader.take_scalar(SCALER, CARRIED, label, tensor)

    def before_backward(self, roots: list[Tensor], inputs: list[Tensor] | None) -> None:
        started = perf_counter_ns()
        # With an optimizer, `autograd.grad` is for a part of another loss, such as a penalty.
        auxiliary = inputs is not None and bool(self.registry.optimizers)
        for kind in self._kinds:
            auxiliary |= kind.before_backward(roots, inputs)
        activity = self.activity
        if activity.backwards == 0 and self.records_start():
            activity.generators = self.generators()
        activity.backwards += 1
        scaled, self._scaled = self._scaled, None
        for root in roots:
            loss = scaled[0] if scaled and scaled[1]() is root else root
            activity.add_loss(loss, auxiliary=auxiliary)
            for listener in () if auxiliary else self.loops.loss_listeners:
                listener(loss)
        activity.spent_ns += perf_counter_ns() - started

    def after_backward(self, inputs: list[Tensor] | None, result: object) -> None:
        self.awaits_backward = False
        for kind in self._kinds:
            kind.after_backward(inputs, result)

    def add_local_gradients(self, tensors: list[Tensor], gradients: list[Tensor]) -> None:
        if self.stream is None or self.recording.is_full_step(self.stream.steps + 1):
            read = self.reader.take_unnamed(GRADIENT, gradients)
            self.activity.local_gradients.update(zip(map(id, tensors), read, strict=True))


class _Thread(threading.local):
    loop: Loop | None = None
    # Inside a module's call, where further calls are not inputs.
    in_call = False
    # While a pipeline learns its shapes, by passes on memory that nobody has written.
    in_rehearsal = False


class Loops:
    """Gives each thread its loop, and ends them all with the process."""

    def __init__(
        self,
        session: Session,
        reader: TensorReader,
        registry: Registry,
        kinds: Sequence[type[StepKind]],
    ) -> None:
        self.session, self.recording = session, session.part(Recording)
        self.reader, self.registry, self.kinds = reader, registry, kinds
        # Called with a module that is about to run, and the parameters of its model, when their
        # starting state is read.
        self.model_listeners: list[Callable[[nn.Module, list[Tensor]], object]] = []
        self.loss_listeners: list[Callable[[Tensor], object]] = []
        # Called with tensors and their gradients, where those do not last until the step ends.
        self.gradient_listeners: list[Callable[[list[Tensor], list[Tensor | None]], object]] = []
        self.scalers = weakref.WeakValueDictionary[int, Any]()
        # Whether the run is on its way to a snapshot. Its steps are then only counted.
        self.is_skipping = False
        self.thread = _Thread()
        self._start()

    def install(self) -> None:
        os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        self.thread.loop, self.thread.in_call = None, False
        self.pooled_streams = weakref.WeakKeyDictionary[Optimizer, TorchStream]()
        # The loops that have run a backward pass, the latest last. A hand-written loop's last step
        # shows only when the process ends, by which time its thread may be gone.
        self._trainers: dict[int, Loop] = {}

    def new_stream(self) -> TorchStream:
        """The process's own stream, or in a pool a new one."""
        with self.recording.lock:
            return self.recording.stream(TorchStream, self.reader, self.registry)

    def current(self) -> Loop:
        if (loop := self.thread.loop) is None:
            loop = self.thread.loop = Loop(self)
        return loop

    def for_backward(self) -> Loop:
        loop = self.current()
        self._trainers[id(loop)] = self._trainers.pop(id(loop), loop)
        return loop

    def stepping(self) -> Loop:
        """The loop that this thread works for. On a GPU, autograd's threads run a pass's hooks."""
        loop = self.current()
        if private.backward_number() == -1 or loop.in_backward:
            return loop
        others = reversed(list(self._trainers.values()))
        return next((other for other in others if other.in_backward), loop)

    def is_training(self) -> bool:
        """Whether this thread has run a backward pass."""
        return id(self.thread.loop) in self._trainers

    def is_recorded(self) -> bool:
        return not private.in_transform() and get_worker_info() is None

    def end(self, failed: bool) -> None:
        for loop in () if failed else list(self._trainers.values()):
            loop.catch_up(last=True, certain=True)
        loop = self.current()
        self.recording.end(failed, loop.stream, loop.activity.entries())
