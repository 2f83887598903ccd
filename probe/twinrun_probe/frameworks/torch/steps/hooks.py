"""Wraps the parts of torch through which models are made, called and differentiated.

Each wrapper calls the original exactly once and with the same arguments, and does all else in an
`unseen` method, so that neither the run's bits nor its fate depend on the probe. Global module
hooks would miss keyword arguments, and make torch.compile warn.
"""

import functools
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.optim import Optimizer

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.boundary import unseen
from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function, Wrapping
from twinrun_probe.process.failures import Failures
from twinrun_probe.steps.evaluation import EvaluationSteps, ModelCall

from .activity import Call
from .loop import Loop, Loops


def _tensors(given: object) -> list[Tensor]:
    items = given if isinstance(given, (list, tuple)) else [given]
    return [item for item in items if isinstance(item, Tensor)]


def _wrap(owner: object, name: str, make: Wrapping) -> None:
    private.hide_from_compiler(patches.wrap(owner, name, make))


class Hooks:
    def __init__(self, loops: Loops) -> None:
        self._loops, self._session, self.link = loops, loops.session, loops.session.link
        self._reader, self._registry = loops.reader, loops.registry
        self._is_capturing = loops.reader.gpus.is_capturing
        self._evaluation = self._session.part(EvaluationSteps)
        self._records_results: bool = self._session.plan["record_results"]
        # The `Keeper` or the `Skipper` of snapshots, if the plan asks for one.
        self.shortcut: Any = None

    def install(self) -> None:
        def new_scheduler(cls: type, /, *_args: Any, **_kwargs: Any) -> object:
            scheduler: object = object.__new__(cls)
            self._register(scheduler)
            return scheduler

        self._evaluation.install()
        _wrap(nn.Module, "__call__", self._calling)
        # Copies and unpickled objects get __setstate__ in place of __init__.
        for owner in (nn.Module, Optimizer):
            _wrap(owner, "__init__", self._registering)
            _wrap(owner, "__setstate__", self._registering)
        # Several schedulers never call their parent's __init__.
        torch.optim.lr_scheduler.LRScheduler.__new__ = staticmethod(new_scheduler)  # type: ignore[method-assign,assignment]
        _wrap(torch.autograd, "backward", self._differentiating)
        _wrap(torch.autograd, "grad", self._differentiating)
        _wrap(torch.amp.GradScaler, "scale", self._scaling)
        for way in ("forward", "backward"):
            path = f"PipelineStage._{way}_metadata_inference"
            self._session.imports.wrap("torch.distributed.pipelining.stage", path, self._rehearsing)
        if self._records_results:
            self._session.imports.when_imported(
                "transformers.generation.utils",
                lambda module: _wrap(module.GenerationMixin, "generate", self._generating),
            )

    @unseen
    def _register(self, thing: object) -> None:
        registry = self._registry
        if isinstance(thing, nn.Module):
            registry.register(thing, registry.modules)
            self._session.part(Failures).note_model()
        else:
            is_optimizer = isinstance(thing, Optimizer)
            registry.register(thing, registry.optimizers if is_optimizer else registry.schedulers)

    def _registering(self, original: Function) -> Function:
        def initialise(thing: object, /, *args: Any, **kwargs: Any) -> Any:
            result = original(thing, *args, **kwargs)
            if not is_dynamo_compiling():
                self._register(thing)
            return result

        return initialise

    def _rehearsing(self, original: Function) -> Function:
        thread = self._loops.thread

        def infer_shapes(*args: Any, **kwargs: Any) -> Any:
            was_in_call, thread.in_call, thread.in_rehearsal = thread.in_call, True, True
            try:
                return original(*args, **kwargs)
            finally:
                thread.in_call, thread.in_rehearsal = was_in_call, False

        return infer_shapes

    def _note_capture(self) -> None:
        what = "the inputs and losses of a CUDA graph that is replayed by hand"
        self.link.report_skipped(what, "its replays cannot be seen")

    def _training_call(self, module: nn.Module, args: Sequence[Any], kwargs: object) -> Call | None:
        loops, registry = self._loops, self._registry
        known = registry.modules.get(id(module))
        if known is not None and not known.shared and known.thread is not registry.this_thread():
            # The lock keeps its maker from recording it just as this thread starts to change it.
            with loops.recording.lock:
                for key in private.parts_of(registry.root_of(module)):
                    if (part := registry.modules.get(key)) is not None:
                        part.shared = True
                known.shared = True
        # A call inside a backward pass recomputes a checkpointed one.
        if not torch.is_grad_enabled() or private.in_backward():
            return None
        if self._is_capturing():
            self._note_capture()
            return None
        # The usual call is spared the full check, which costs as much as digesting its batch.
        root = None if known is None or kwargs else known.root
        is_usual = root and root() is not None and all(map(self._reader.is_on_host, args))
        if root and is_usual and not private.is_tracing():
            return loops.current().before_usual_call(module, root, args)
        return loops.current().before_call(module, args, kwargs) if loops.is_recorded() else None

    def _holds_weights(self, module: nn.Module) -> bool:
        """Losses, metrics and transforms are modules too, and their results show elsewhere."""
        known = self._registry.modules.get(id(module))
        if known is not None and known.holds_weights:
            return True
        # A quantised or frozen model keeps its weights in ways of its own.
        found = bool(private.holders(module, "")) or any(
            isinstance(part, torch.jit.ScriptModule)
            or type(part).__module__.startswith("torch.ao.")
            for part in private.parts_of(module).values()
        )
        if known is not None:
            known.holds_weights = found
        return found

    def is_model_call(self, module: nn.Module) -> bool:
        """Whether an outermost call of the module now is a model's work, after the first step."""
        if self._loops.current().steps_written() == 0 or private.in_backward():
            return False
        return (
            self._loops.is_recorded() and not self._is_capturing() and self._holds_weights(module)
        )

    @unseen
    def _before_call(
        self, module: nn.Module, args: Sequence[Any], kwargs: object, caller: FrameType
    ) -> tuple[Call | None, ModelCall | None] | None:
        call = self._training_call(module, args, kwargs)
        may_evaluate = self._records_results and (
            call
            or (not (private.in_backward() or self._is_capturing()) and self._loops.is_recorded())
        )
        if not (may_evaluate and self._holds_weights(module)):
            return None if call is None else (call, None)
        # The first frame is the wrapper's own, and a subclass may have a `__call__` round it.
        caller = caller.f_back or caller
        while caller.f_code.co_name == "__call__" and caller.f_back is not None:
            caller = caller.f_back
        kind = call.kind if call else private.class_name(private.unwrap(module))
        begun = self._evaluation.begin(self._reader, module, kind, (args, kwargs), call, caller)
        return call, begun

    @unseen
    def _after_call(
        self, module: nn.Module, output: object, call: Call | None, evaluated: ModelCall | None
    ) -> None:
        if call is not None:
            self._loops.current().after_call(call, output)
        if evaluated is not None:
            training = call is not None and module.training
            self._evaluation.finish(evaluated, output, in_training_mode=training)

    def _calling(self, original: Function) -> Function:
        thread, before, after = self._loops.thread, self._before_call, self._after_call

        def call_module(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or thread.in_call:
                return original(module, *args, **kwargs)
            thread.in_call = True
            try:
                if (shortcut := self.shortcut) is not None and shortcut.skips(module):
                    return shortcut.stand_in(functools.partial(original, module, *args, **kwargs))
                begun = before(module, args, kwargs, sys._getframe())
                is_kept = shortcut is not None and shortcut.before_call(module)
                output = original(module, *args, **kwargs)
                if is_kept:
                    shortcut.after_call(output)
                if begun is not None:
                    after(module, output, *begun)
                return output
            finally:
                thread.in_call = False

        return call_module

    @unseen
    def _after_generating(self, model: nn.Module, output: object, wrapper: FrameType) -> None:
        if not self._loops.thread.in_call and self._loops.is_recorded():
            kind, caller = private.class_name(model), wrapper.f_back or wrapper
            self._evaluation.record_generated(self._reader, kind, output, caller)

    def _generating(self, original: Function) -> Function:
        def generate_tokens(model: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            output = original(model, *args, **kwargs)
            if not is_dynamo_compiling():
                self._after_generating(model, output, sys._getframe())
            return output

        return generate_tokens

    @unseen
    def _before_backward(self, given: object, inputs: object) -> Loop | None:
        if self._is_capturing():
            self._note_capture()
            return None
        loops, roots = self._loops, [given] if isinstance(given, Tensor) else _tensors(given)
        is_known = inputs is None and loops.is_training()
        usual = is_known and None not in map(self._reader.device_of, roots)
        if private.in_backward() or loops.thread.in_rehearsal or not (usual or loops.is_recorded()):
            return None
        self._evaluation.before_backward()
        loop = loops.for_backward()
        loop.before_backward(roots, None if inputs is None else _tensors(inputs))
        loop.in_backward = True
        return loop

    @unseen
    def _after_backward(self, loop: Loop, inputs: object, result: object) -> None:
        loop.after_backward(None if inputs is None else _tensors(inputs), result)

    def _differentiating(self, original: Function) -> Function:
        thread, returns_gradients = self._loops.thread, original.__name__ == "grad"

        def backward(*args: Any, **kwargs: Any) -> Any:
            # Compiled code calls this again for real, and so does a tensor subclass's override.
            if is_dynamo_compiling() or (thread.loop is not None and thread.loop.in_backward):
                return original(*args, **kwargs)
            roots = args[0] if args else kwargs.get("tensors", kwargs.get("outputs"))
            inputs = (args[1] if args[1:] else kwargs.get("inputs")) if returns_gradients else None
            if (loop := self._before_backward(roots, inputs)) is None:
                return original(*args, **kwargs)
            try:
                result = original(*args, **kwargs)
            finally:
                loop.in_backward = False
            if loop.awaits_backward:
                self._after_backward(loop, inputs, result)
            return result

        return backward

    @unseen
    def _after_scaling(self, scaler: object, loss: object, scaled: object) -> None:
        self._loops.scalers[id(scaler)] = scaler
        if not self._is_capturing():
            self._loops.current().after_scaling(scaler, loss, scaled)

    def _scaling(self, original: Function) -> Function:
        def scale(scaler: object, outputs: Any) -> Any:
            scaled = original(scaler, outputs)
            if not is_dynamo_compiling():
                self._after_scaling(scaler, outputs, scaled)
            return scaled

        return scale
