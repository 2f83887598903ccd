"""Wraps the parts of torch through which training passes.

Each wrapper calls the original exactly once and with the same arguments, and does all else in a
guarded function, so that neither the run's bits nor its fate depend on the probe.
"""

import sys
import threading
from collections.abc import Sequence
from types import FrameType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from . import (
    census,
    explicit,
    failures,
    gpus,
    keras_hooks,
    lifetime,
    local_gradients,
    native,
    outputs,
    patches,
    places,
    run,
    saves,
    threads,
    torch_private,
    values,
)
from .guard import guarded
from .loop import Loop
from .patches import Function
from .recording import recording
from .results import evaluation, metrics, provenance, writes
from .results.evaluation import Evaluation
from .threads import thread
from .window import Call


def _is_recorded() -> bool:
    return not torch_private.in_transform() and not lifetime.in_loader_worker()


def _note_capture() -> None:
    values.report_skipped(
        "the inputs and losses of a CUDA graph that is replayed by hand",
        "its replays cannot be seen",
    )


def _call_of_training(module: nn.Module, args: Sequence[Any], kwargs: object) -> Call | None:
    birth = census.modules.get(id(module))
    if birth is not None and not birth.shared and birth.thread is not census.this_thread():
        # With the lock, so that its maker is not recording it as this thread starts to change it.
        with recording().lock:
            for key in census.parts_of(census.root_of(module)):
                if (part := census.modules.get(key)) is not None:
                    part.shared = True
            birth.shared = True
    # A call inside a backward pass recomputes a checkpointed one.
    if not torch.is_grad_enabled() or torch_private.in_backward():
        return None
    if gpus.is_capturing():
        _note_capture()
        return None
    # The usual call is spared the full check, which costs as much as digesting its batch.
    root = None if birth is None or kwargs else birth.root
    if (
        root
        and root() is not None
        and all(map(values.is_on_host, args))
        and not torch_private.is_tracing()
    ):
        return threads.current_loop().before_usual_call(module, root, args)
    return threads.current_loop().before_call(module, args, kwargs) if _is_recorded() else None


def _calling_frame() -> FrameType:
    """That of the code which calls the module, from inside `_before_call`."""
    frame = sys._getframe(4 + torch_private.HIDING_FRAMES)
    while frame.f_code.co_name == "__call__" and frame.f_back is not None:
        frame = frame.f_back
    return frame


@guarded
def _before_call(
    module: nn.Module, args: Sequence[Any], kwargs: object
) -> tuple[Call | None, Evaluation | None] | None:
    call = _call_of_training(module, args, kwargs)
    if not run.RECORDS_RESULTS or (
        call is None and (torch_private.in_backward() or gpus.is_capturing() or not _is_recorded())
    ):
        return None if call is None else (call, None)
    return call, evaluation.begin(module, args, kwargs, call, _calling_frame())


@guarded
def _after_call(
    module: nn.Module, output: object, call: Call | None, evaluated: Evaluation | None
) -> None:
    if call is not None:
        (thread.loop or threads.current_loop()).after_call(call, output)
    if evaluated is not None:
        evaluation.finish(evaluated, module, output)


@guarded
def _after_generating(model: nn.Module, output: object, caller: FrameType) -> None:
    if not thread.in_call and _is_recorded():
        evaluation.record_generated(model, output, caller)


def _watching_generation(original: Function) -> Function:
    def generate_tokens(self: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        output = original(self, *args, **kwargs)
        if not is_dynamo_compiling():
            _after_generating(self, output, sys._getframe(1))
        return output

    return generate_tokens


def _watching_calls(original: Function) -> Function:
    def call_module(self: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling() or thread.in_call:
            return original(self, *args, **kwargs)
        thread.in_call = True
        try:
            begun = _before_call(self, args, kwargs)
            output = original(self, *args, **kwargs)
            if begun is not None:
                _after_call(self, output, *begun)
            return output
        finally:
            thread.in_call = False

    return call_module


def _tensors(given: object) -> list[Tensor]:
    items = given if isinstance(given, (list, tuple)) else [given]
    return [item for item in items if isinstance(item, Tensor)]


@guarded
def _before_backward(roots: object, inputs: object) -> tuple[Loop, list[Tensor]] | None:
    if gpus.is_capturing():
        _note_capture()
        return None
    tensors = [roots] if isinstance(roots, Tensor) else _tensors(roots)
    usual = inputs is None and threads.is_training() and None not in map(values.place, tensors)
    if torch_private.in_backward() or not (usual or _is_recorded()):
        return None
    evaluation.before_backward()
    loop = threads.loop_for_backward()
    leaves = loop.before_backward(tensors, None if inputs is None else _tensors(inputs))
    loop.in_backward = True
    return loop, leaves


@guarded
def _after_backward(loop: Loop, leaves: list[Tensor], inputs: object, result: object) -> None:
    gradients: Sequence[Tensor | None] = [leaf.grad for leaf in leaves]
    if leaves and isinstance(result, tuple):
        by_input = dict(zip(map(id, _tensors(inputs)), result, strict=False))
        gradients = [by_input.get(id(leaf)) for leaf in leaves]
    loop.after_backward(leaves, gradients)


def _watching_backward(original: Function) -> Function:
    returns_gradients = original.__name__ == "grad"

    def backward(*args: Any, **kwargs: Any) -> Any:
        # Compiled code calls this again for real, and so does a tensor subclass's override.
        if is_dynamo_compiling() or (thread.loop is not None and thread.loop.in_backward):
            return original(*args, **kwargs)
        roots = args[0] if args else kwargs.get("tensors", kwargs.get("outputs"))
        inputs = (args[1] if args[1:] else kwargs.get("inputs")) if returns_gradients else None
        begun = _before_backward(roots, inputs)
        if begun is None:
            return original(*args, **kwargs)
        try:
            result = original(*args, **kwargs)
        finally:
            begun[0].in_backward = False
        if begun[1] or begun[0].stepped_in_backward:
            _after_backward(*begun, inputs, result)
        return result

    return backward


def _stepping_loop() -> Loop:
    if torch_private.backward_number() != -1:
        return threads.loop_in_backward()
    return thread.loop or threads.current_loop()


@guarded
def _before_step(optimizer: Optimizer, _args: object, _kwargs: object) -> None:
    loop = _stepping_loop()
    if gpus.is_capturing():
        run.observe(
            "UNSUPPORTED",
            subject="an optimizer's step that is captured in a CUDA graph",
            detail="For the audit, step the optimizer outside the graph, or switch capture off.",
            **places.current_line(),
        )
    elif loop.has_stepped(optimizer) or _is_recorded():
        # The frame of torch's wrapper of `step`, two above the guard's.
        loop.before_step(optimizer, sys._getframe(2 + torch_private.HIDING_FRAMES))


@guarded
def _after_step(optimizer: Optimizer, _args: object, _kwargs: object) -> None:
    _stepping_loop().after_step(optimizer)


@guarded
def _after_scaling(scaler: object, loss: object, scaled: object) -> None:
    if not gpus.is_capturing():
        threads.current_loop().after_scaling(scaler, loss, scaled)


def _watching_scaling(original: Function) -> Function:
    def scale(self: object, outputs: Any) -> Any:
        scaled = original(self, outputs)
        if not is_dynamo_compiling():
            _after_scaling(self, outputs, scaled)
        return scaled

    return scale


@guarded
def _register(thing: object) -> None:
    if isinstance(thing, nn.Module):
        census.register_module(thing)
        failures.note_model()
    else:
        census.register(
            thing, census.optimizers if isinstance(thing, Optimizer) else census.schedulers
        )


def _registering(original: Function) -> Function:
    def initialise(self: object, /, *args: Any, **kwargs: Any) -> Any:
        result = original(self, *args, **kwargs)
        if not is_dynamo_compiling():
            _register(self)
        return result

    return initialise


def _new_scheduler(cls: type, /, *_args: Any, **_kwargs: Any) -> object:
    scheduler: object = object.__new__(cls)
    _register(scheduler)
    return scheduler


def _noting_thread_exceptions(original: Function) -> Function:
    def excepthook(details: Any) -> Any:
        if threads.is_training() and details.exc_value is not None:
            lifetime.note_exception(details.exc_value)
        return original(details)

    return excepthook


@guarded
def _end(failed: bool) -> None:
    if not lifetime.in_loader_worker():
        threads.end(failed)


@guarded
def _mark_step(loss: object) -> None:
    if not lifetime.in_loader_worker():
        threads.loop_for_backward().mark_step(loss)


def _noting_load(original: Function) -> Function:
    def load_state_dict(self: object, /, *args: Any, **kwargs: Any) -> Any:
        _note_loaded(args[0] if args else kwargs.get("state_dict"))
        return original(self, *args, **kwargs)

    return load_state_dict


@guarded
def _note_loaded(saved: Any) -> None:
    # Accelerate loads an optimizer's own empty state into it again, to move it to a device.
    if isinstance(saved, dict) and saved.get("state"):
        run.observe("OPTIMIZER_LOADED")


def _wrap(owner: type | ModuleType, name: str, make: Any) -> None:
    torch_private.hide_from_compiler(patches.wrap(owner, name, make))


def _local_gradients(tensors: list[Tensor], gradients: list[Tensor]) -> None:
    _stepping_loop().add_local_gradients(tensors, gradients)


def install() -> None:
    explicit.mark_step = _mark_step
    failures.is_training = threads.is_training
    provenance.steps_so_far = threads.steps_so_far
    metrics.install()
    # A wrapper would take the place of its caller, whose frame it hands on.
    torch_private.hide_from_compiler(patches.StandIn.__call__, with_callees=True)
    local_gradients.install(_local_gradients)
    keras_hooks.install(_before_step, _after_step)
    native.share_threads("libtorch_cpu.so")
    for watcher in gpus.watch_streams():
        torch_private.hide_from_compiler(watcher)
    _wrap(nn.Module, "__call__", _watching_calls)
    # Copies and unpickled objects get __setstate__ in place of __init__.
    for owner in (nn.Module, Optimizer):
        _wrap(owner, "__init__", _registering)
        _wrap(owner, "__setstate__", _registering)
    # Several schedulers never call their parent's __init__.
    torch.optim.lr_scheduler.LRScheduler.__new__ = staticmethod(_new_scheduler)  # type: ignore[method-assign,assignment]
    _wrap(torch.autograd, "backward", _watching_backward)
    _wrap(torch.autograd, "grad", _watching_backward)
    _wrap(torch.amp.GradScaler, "scale", _watching_scaling)
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_after_step)
    patches.wrap(threading, "excepthook", _noting_thread_exceptions)
    patches.wrap(Optimizer, "load_state_dict", _noting_load)
    if run.RECORDS_RESULTS:
        patches.when_imported(
            "transformers.generation.utils",
            lambda module: _wrap(module.GenerationMixin, "generate", _watching_generation),
        )
    saves.listeners.append(outputs.record)
    writes.open_listeners.append(outputs.follow_buffer)
    writes.rename_listeners.append(outputs.follow_move)
    lifetime.end_listeners.append(_end)
