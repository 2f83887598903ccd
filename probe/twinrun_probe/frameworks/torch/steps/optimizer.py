"""The steps of torch's optimizers, and of Keras's."""

import sys
import weakref
from types import FrameType, ModuleType
from typing import Any

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.boundary import unseen
from twinrun_probe.frameworks.torch.models import keras_layers, optimizers
from twinrun_probe.frameworks.torch.models.optimizers import Settings
from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.link import perf_counter_ns
from twinrun_probe.record.entries import GRADIENT, PARAMETER, Entry
from twinrun_probe.steps.restores import Restores

from .loop import Loop, Loops, StepKind
from .stream import TorchStream, Update


class _Running:
    """A call of `step` that has not returned yet. `frame` lasts as long as it does."""

    def __init__(self, frame: FrameType | None) -> None:
        self.frame = frame
        self.optimizers: list[Optimizer] = []
        self.settings: list[Settings] = []
        self.depth = self.backwards = 0


class OptimizerSteps(StepKind):
    """Such a step ends when the outermost `step` returns, or the backward pass that called it."""

    def __init__(self, loop: Loop) -> None:
        super().__init__(loop)
        self._running: _Running | None = None
        self._stepped: dict[int, weakref.ref[Optimizer]] = {}
        # Those that stepped inside the backward pass under way, with their gradients.
        self._inside_backward: list[tuple[_Running, dict[int, list[Entry]]]] = []

    def _under_way(self) -> _Running | None:
        """A step that an exception has ended is no longer on the stack."""
        if self._running is not None:
            frame: FrameType | None = sys._getframe()
            while frame is not None and frame is not self._running.frame:
                frame = frame.f_back
            if frame is None:
                self._running = None
        return self._running

    def has_stepped(self, optimizer: Optimizer) -> bool:
        known = self._stepped.get(id(optimizer))
        return known is not None and known() is optimizer

    def before_backward(self, roots: list[Tensor], inputs: list[Tensor] | None) -> bool:
        step = self._under_way()
        self.loop.in_update = step is not None
        if step is None:
            return False
        # A line search evaluates the loss again.
        step.backwards += 1
        return step.backwards > 1

    def before_step(self, optimizer: Optimizer, frame: FrameType | None) -> None:
        started, loop = perf_counter_ns(), self.loop
        # A subclass may call its parent's step, and a wrapper may step an inner optimizer.
        step = self._running = self._under_way() or _Running(frame)
        step.depth += 1
        if optimizer not in step.optimizers:
            step.optimizers.append(optimizer)
            step.settings.append(Settings(loop.reader, loop.registry, optimizer))
        if step.depth == 1 and (loop.recording.records_starts or not self.has_stepped(optimizer)):
            self._stepped = {key: ref for key, ref in self._stepped.items() if ref() is not None}
            self._stepped[id(optimizer)] = weakref.ref(optimizer)
            for tensor in optimizers.parameters(optimizer):
                kept, read = optimizers.state(loop.reader, [optimizer], [tensor], [""], 0)
                (own,) = loop.reader.take_unnamed(PARAMETER, [tensor])
                loop.activity.remember(tensor, own + loop.reader.take(kept) + read)
            if not loop.activity.generators:
                loop.activity.generators = loop.generators()
        loop.activity.spent_ns += perf_counter_ns() - started

    def after_step(self, optimizer: Optimizer) -> None:
        step, loop = self._running, self.loop
        if step is None:
            return
        step.depth -= 1
        if step.depth > 0:
            return
        self._running = None
        trained = optimizers.parameters(optimizer)
        if loop.in_backward:
            # Each parameter has an optimizer of its own, and together they make one step.
            gradients = [tensor.grad for tensor in trained]
            read = loop.reader.take_unnamed(GRADIENT, gradients)
            for listener in loop.loops.gradient_listeners:
                listener(trained, gradients)
            self._inside_backward.append((step, dict(zip(map(id, trained), read, strict=True))))
            loop.awaits_backward = True
        else:
            self._end_step(optimizer, Update(trained, step.optimizers, step.settings))

    def after_backward(self, inputs: list[Tensor] | None, result: object) -> None:
        inside, self._inside_backward = self._inside_backward, []
        if stepped := [optimizer for step, _ in inside for optimizer in step.optimizers]:
            trained = [tensor for one in stepped for tensor in optimizers.parameters(one)]
            gradients = {key: read for _, some in inside for key, read in some.items()}
            self._end_step(stepped[0], Update(trained, stepped, inside[0][0].settings, gradients))

    def _end_step(self, optimizer: Optimizer, update: Update) -> None:
        loop = self.loop
        update.generators, activity = loop.generators(), loop.end_activity()
        loop.most_backwards = max(loop.most_backwards or 0, activity.backwards)
        stream = loop.stream
        if stream is None or stream.pooled:
            with loop.recording.lock:
                stream = self._stream_of(optimizer)
        loop.write(stream, activity, update)

    def _stream_of(self, optimizer: Optimizer) -> TorchStream:
        loop, last, streams = self.loop, self.loop.stream, self.loop.loops.pooled_streams
        if optimizer not in streams:
            # Optimizers that one task made before it trained, as for a GAN, share a stream.
            known = loop.registry.optimizers.get(id(optimizer))
            own = known is not None and known.thread is loop.registry.this_thread()
            joins = last is not None and known is not None and own and known.tick < last.last_tick
            streams[optimizer] = last if last and joins else loop.loops.new_stream()
        return streams[optimizer]


class OptimizerHooks:
    """Tells the loop of each thread when an optimizer steps."""

    def __init__(self, loops: Loops) -> None:
        self.link, self._loops = loops.session.link, loops
        self._for_keras = weakref.WeakKeyDictionary[Any, keras_layers.Optimizer]()

    def install(self) -> None:
        def before(optimizer: Optimizer, _args: object, _kwargs: object) -> None:
            self._before(optimizer, sys._getframe().f_back)

        def after(optimizer: Optimizer, _args: object, _kwargs: object) -> None:
            self._after(optimizer)

        for hook in (before, after):
            private.hide_from_compiler(hook, with_callees=True)
        register_optimizer_step_pre_hook(before)
        register_optimizer_step_post_hook(after)
        patches.wrap(Optimizer, "load_state_dict", self._loading)
        imports = self._loops.session.imports
        imports.when_imported("keras.src.optimizers.base_optimizer", self._watch_keras)

    @unseen
    def _before(self, optimizer: Any, frame: FrameType | None) -> None:
        loops = self._loops
        steps = loops.stepping().kind(OptimizerSteps)
        if loops.reader.gpus.is_capturing():
            self.link.observe(
                "UNSUPPORTED",
                subject="an optimizer's step that is captured in a CUDA graph",
                detail="For the audit, step the optimizer outside the graph, "
                "or switch capture off.",
                **loops.session.user_code.current_line(),
            )
        elif steps.has_stepped(optimizer) or loops.is_recorded():
            steps.before_step(optimizer, frame)

    @unseen
    def _after(self, optimizer: Any) -> None:
        self._loops.stepping().kind(OptimizerSteps).after_step(optimizer)

    @unseen
    def _note_loaded(self, optimizer: object, saved: Any) -> None:
        # Accelerate loads an optimizer's own empty state into it again, to move it to a device.
        if isinstance(saved, dict) and saved.get("state"):
            self.link.observe("OPTIMIZER_LOADED")
            if self._loops.recording.records_starts:
                self._loops.session.part(Restores).note("the optimizer", optimizer)

    def _loading(self, original: Function) -> Function:
        def load_state_dict(optimizer: object, /, *args: Any, **kwargs: Any) -> Any:
            self._note_loaded(optimizer, args[0] if args else kwargs.get("state_dict"))
            return original(optimizer, *args, **kwargs)

        return load_state_dict

    @unseen
    def _adapt(self, optimizer: Any, variables: list[Any] | None) -> keras_layers.Optimizer:
        if optimizer not in self._for_keras:
            # Entries are named for the optimizer's class.
            kind = type(type(optimizer).__name__, (keras_layers.Optimizer,), {})
            self._for_keras[optimizer] = kind(optimizer)
        adapter, registry = self._for_keras[optimizer], self._loops.registry
        registry.register(adapter, registry.optimizers)
        adapter.prepare(optimizer, variables)
        return adapter

    def _watch_keras(self, module: ModuleType) -> None:
        def make(original: Function) -> Function:
            def apply(optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
                if (adapter := self._adapt(optimizer, trainable_variables)) is None:
                    return original(optimizer, grads, trainable_variables)
                self._before(adapter, sys._getframe())
                result = original(optimizer, grads, trainable_variables)
                self._after(adapter)
                return result

            return apply

        if module.backend.backend() == "torch":
            patches.wrap(module.BaseOptimizer, "apply", make)
