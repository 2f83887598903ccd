"""Every use of a torch API that is not public, but for Inductor's. A new torch may break these.

One that is missing gets a substitute, and the report lists what is then not covered. A module's own
tables can have none: without them the probe fails, and the audit is INCONCLUSIVE.
"""

import contextlib
import ctypes
import dataclasses
import functools
import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn

from twinrun_probe.interpreter import patches

from .models import keras_layers

F = TypeVar("F", bound=Callable[..., Any])

# By its path, what this torch lacks and what cannot be covered without it.
MISSING: dict[str, str] = {}


def _private(path: str, substitute: object, loss: str) -> Any:
    """The thing at that path in torch. `loss` is what cannot be covered without it, if anything."""
    try:
        return operator.attrgetter(path)(torch)
    except AttributeError:
        if loss:
            MISSING[path] = loss
        return substitute


_IN_BACKWARD = "what happens inside a backward pass, such as an optimizer's step"
_TRANSFORMS = "training under torch.jit.trace, torch.func or torch.export"
_OPERATORS = "the search for causes among operators"

without_torch_function = _private(
    "_C.DisableTorchFunction", contextlib.nullcontext, "tensor subclasses that override functions"
)
without_dispatch_modes = _private("_C._DisableTorchDispatch", contextlib.nullcontext, _OPERATORS)
_count_modes = _private("_C._len_torch_dispatch_stack", lambda: 0, _OPERATORS)
_mode_at = _private("_C._get_dispatch_stack_at", lambda _: None, _OPERATORS)
_mode_of_kind = _private("_C._get_dispatch_mode", lambda _: None, _TRANSFORMS)
_FAKE = _private("_C._TorchDispatchModeKey.FAKE", None, _TRANSFORMS)
_in_functorch = _private("_C._are_functorch_transforms_active", lambda: False, _TRANSFORMS)
is_tracing = _private("_C._get_tracing_state", lambda: None, _TRANSFORMS)
_frames = _private("_C._dynamo.eval_frame", None, "steps inside torch.compile")
_set_strictness = _private(
    "_C._set_deterministic_algorithms", torch.use_deterministic_algorithms, ""
)

# That of the backward pass which this thread is running, or -1.
backward_number = _private("_C._current_graph_task_id", lambda: -1, _IN_BACKWARD)

# Calls back at the end of the backward pass under way, before any that is added later.
after_backward = _private(
    "autograd.Variable._execution_engine.queue_callback", lambda callback: callback(), ""
)


def in_backward() -> bool:
    return bool(backward_number() != -1)


def optimizer_hook_tables() -> list[dict[int, Any]]:
    module = sys.modules["torch.optim.optimizer"]
    return [module._global_optimizer_pre_hooks, module._global_optimizer_post_hooks]


def in_transform() -> bool:
    """Whether tensors stand for something else now: under torch.jit.trace, vmap or export."""
    return bool(is_tracing() is not None or _in_functorch() or (_count_modes() and makes_fakes()))


def makes_fakes() -> bool:
    """Whether operators give tensors with no data now, as they do for the compiler."""
    return _FAKE is not None and _mode_of_kind(_FAKE) is not None


def dispatches_itself(tensor: Tensor) -> bool:
    """Whether it is of a subclass that turns each operator into others, as DTensor is."""
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def started_workers(iterator: object) -> int:
    """Of a DataLoader's iterator."""
    return len(getattr(iterator, "_workers", ()))


_bytes_at: Callable[[int, int], bytes] = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t
)(("PyBytes_FromStringAndSize", ctypes.pythonapi))


def generator_state() -> bytes:
    """The state of torch's global CPU generator."""
    state = torch.default_generator.get_state()
    return _bytes_at(state.data_ptr(), state.nbytes)


def draws_on_gpus() -> list[int]:
    """How far each GPU's generator has moved, if at all. It does not start CUDA."""
    generators = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
    # Such a state is the seed and then the offset, in 8 bytes each.
    states = (host_bytes(generator.get_state()) for generator in generators)
    offsets = (int.from_bytes(state[8:], "little") for state in states if len(state) == 16)
    return [offset for offset in offsets if offset]


def host_bytes(tensor: Tensor) -> bytes:
    """The bytes of a contiguous CPU tensor. `.numpy()` would leave its storage unresizable."""
    return _bytes_at(tensor.data_ptr(), tensor.nbytes)


def cudnn_number() -> int | None:
    """As `torch.backends.cudnn.version`, which would start CUDA to ask each GPU what it can do."""
    return cast(int | None, _private("_C._cudnn.getVersionInt", lambda: None, "")())


def set_strictness(*, warn_only: bool) -> None:
    _set_strictness(True, warn_only=warn_only)


def use_deterministic_algorithms(imports: patches.Imports, *, warn_only: bool = False) -> None:
    """As the public function, but without the second that it takes to import the compiler."""

    def tell_compiler(config: ModuleType) -> None:
        if hasattr(config, "deterministic"):
            # The compiler has no way to only warn of what it refuses.
            strict = not torch.is_deterministic_algorithms_warn_only_enabled() or warn_only
            config.deterministic = torch.are_deterministic_algorithms_enabled() and strict  # type: ignore[attr-defined]

    set_strictness(warn_only=warn_only)
    imports.when_imported("torch._inductor.config", tell_compiler)


def wrap_benchmark_setter(make: patches.Wrapping) -> None:
    """Wraps the function behind `torch.backends.cudnn.benchmark = ...` and its kin."""
    setter = torch._C._set_cudnn_benchmark = make(torch._C._set_cudnn_benchmark)
    vars(type(torch.backends.cudnn))["benchmark"].setter = setter


def wait_for_collective(result: Any) -> None:
    """A collective's operator returns its work before that is done."""
    for item in result if isinstance(result, tuple) else (result,):
        if isinstance(item, torch.ScriptObject):
            item.wait()  # type: ignore[attr-defined]


# Before 2.7, torch can be told to skip a function but not its callees.
_SKIPS_ONE_FRAME = hasattr(_frames, "skip_code") and not hasattr(_frames, "set_code_exec_strategy")


def hide_from_compiler(function: Callable[..., Any], *, with_callees: bool = False) -> None:
    """Keeps torch.compile from compiling the function's own frame, and maybe those it calls."""
    if hasattr(_frames, "set_code_exec_strategy"):
        action = _frames._FrameAction
        callees = action.SKIP if with_callees else action.DEFAULT
        _frames.set_code_exec_strategy(
            function.__code__, _frames._FrameExecStrategy(action.SKIP, callees)
        )
    elif hasattr(_frames, "skip_code"):
        _frames.skip_code(function.__code__)
    if with_callees:
        # Compiled code that calls it breaks its graph there instead of tracing into it.
        function._torchdynamo_disable = True  # type: ignore[attr-defined]


def hidden_from_compiler(function: F) -> F:
    """The function, or a wrapper of it, that torch.compile leaves alone with all its callees."""
    hide_from_compiler(function, with_callees=True)
    if not _SKIPS_ONE_FRAME:
        return function
    set_compiler = _frames.set_eval_frame

    @functools.wraps(function)
    def without_compiler(*args: Any, **kwargs: Any) -> Any:
        compiler = set_compiler(None)
        try:
            return function(*args, **kwargs)
        finally:
            set_compiler(compiler)

    hide_from_compiler(without_compiler, with_callees=True)
    return cast(F, without_compiler)


_Mode = _private("utils._python_dispatch.TorchDispatchMode", contextlib.nullcontext, _OPERATORS)


class OperatorMode(_Mode):  # type: ignore[misc,valid-type]
    """Sees each operator of the threads that enter it, and leaves torch.compile as it was.

    A plain mode would turn compilation off for good, and so change the run's bits.
    """

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # That imports the compiler. `hidden_from_compiler` does as much.

    @hidden_from_compiler
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.call(func, args, kwargs or {})

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def enter(self) -> None:
        _Mode.__enter__(self)

    def leave(self) -> bool:
        """False if it cannot now: in a backward pass, or with another mode entered since."""
        if in_backward() or (count := _count_modes()) == 0 or _mode_at(count - 1) is not self:
            return False
        _Mode.__exit__(self, None, None, None)
        return True


def operator_modes() -> list[object]:
    """Those in force on this thread, which for autograd's threads are their caller's."""
    return list(map(_mode_at, range(_count_modes())))


# The code of the frames that run a module, and a backward pass.
MODULE_CALL = _private("nn.Module._call_impl", lambda: None, "").__code__
BACKWARD_CALL = _private("autograd.graph._engine_run_backward", lambda: None, "").__code__

# Without these, an operator of the backward pass is blamed at the line that calls `backward`.
running_node = _private("_C._current_autograd_node", lambda: None, "")
_next_node_number = _private("_C._autograd._get_sequence_nr", lambda: 0, "")


def node_number(node: Any) -> int:
    return int(node._sequence_nr()) if hasattr(node, "_sequence_nr") else -2


def newest_node_number() -> int:
    """That of the autograd node which this thread made last."""
    return int(_next_node_number()) - 1


def schema(operator: Any) -> Any:
    """None for an operator that takes functions, such as flex_attention."""
    return getattr(operator, "_schema", None)


@dataclasses.dataclass(slots=True)
class Holder:
    """The tensors that one module holds itself. It does not keep the module alive."""

    prefix: str
    parameters: Mapping[str, Tensor | None]
    buffers: Mapping[str, Tensor | None]
    unsaved_buffers: set[str]


# The attribute under which each kind of wrapper holds the model.
_WRAPPERS = {
    "DataParallel": "module",
    "DistributedDataParallel": "module",
    "OptimizedModule": "_orig_mod",
    "CheckpointWrapper": "_checkpoint_wrapped_module",
}


def unwrap(module: nn.Module) -> nn.Module:
    while (attribute := _WRAPPERS.get(type(module).__name__)) is not None:
        inner = module._modules.get(attribute)
        if inner is None:
            break
        module = inner
    return module


MEMBER_TABLES = ("_modules", "_parameters", "_buffers")
member_tables = operator.attrgetter(*MEMBER_TABLES)


def children(module: nn.Module) -> list[nn.Module]:
    return [child for child in list(module._modules.values()) if child is not None]


def parts_of(module: nn.Module) -> dict[int, nn.Module]:
    """The module and all below it, by id."""
    found: dict[int, nn.Module] = {}
    stack = [module]
    while stack:
        module = stack.pop()
        if id(module) not in found:
            found[id(module)] = module
            stack += children(module)
    return found


def holders(root: nn.Module, prefix: str) -> list[Holder]:
    """The modules of a tree that hold tensors, in the order of `state_dict`, less wrappers."""
    found: list[Holder] = []
    _add_holders(root, prefix, found, {id(root)})
    return found


def _add_holders(module: nn.Module, prefix: str, found: list[Holder], seen: set[int]) -> None:
    if keras_layers.is_layer(module):
        for name, layer, trainable, others in keras_layers.layers(module, prefix, seen):
            found += [Holder(name, trainable, others, set())] if trainable or others else []
            if type(layer).__name__ == "TorchModuleWrapper":
                _add_holders(layer.module, name, found, seen)
        return
    if module._parameters or module._buffers:
        unsaved = module._non_persistent_buffers_set
        found.append(Holder(prefix, module._parameters, module._buffers, unsaved))
    if module._modules:
        inner = _WRAPPERS.get(type(module).__name__)
        for name, child in list(module._modules.items()):
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                _add_holders(child, prefix if name == inner else f"{prefix}{name}.", found, seen)


SCHEDULER_STEP_COUNT = "_step_count"
FSDP_GROUPS_MODULE = "torch.distributed.fsdp._fully_shard._fsdp_param_group"


def class_name(module: nn.Module) -> str:
    """`fully_shard` gives a module a class of its own making."""
    kind = type(module)
    sharded = len(kind.__bases__) == 2 and kind.__bases__[0].__name__ == "FSDPModule"
    return kind.__bases__[1].__name__ if sharded else kind.__name__


def is_shard(tensor: Tensor) -> bool:
    return hasattr(tensor, "_local_tensor") or hasattr(tensor, "_is_flat_param")


def has_accumulation_hook(tensor: Tensor, hook: object) -> bool:
    return hook in (getattr(tensor, "_post_accumulate_grad_hooks", None) or {}).values()


def inner_tensors(tensor: Tensor) -> Iterator[tuple[str, Tensor]] | None:
    """The tensors that hold the data of a sparse, quantised or wrapping one, with suffixes."""
    wrapper: Any = tensor
    if hasattr(wrapper, "_local_tensor"):  # This rank's shard of a DTensor.
        return iter([("", wrapper._local_tensor)])
    if hasattr(wrapper, "__tensor_flatten__"):
        return ((f".{name}", getattr(tensor, name)) for name in wrapper.__tensor_flatten__()[0])
    if tensor.is_nested:
        return ((f"[{i}]", part) for i, part in enumerate(tensor.unbind()))
    if tensor.is_mkldnn:
        return iter([("", tensor.detach().to_dense())])
    if tensor.is_quantized:
        return iter([(".int_repr", tensor.int_repr()), (".dequantized", tensor.dequantize())])
    if tensor.layout == torch.strided:
        return None
    tensor = tensor.detach()
    # Left uncoalesced: coalescing would add values up, and could hide a difference.
    if tensor.layout == torch.sparse_coo:
        parts = {"indices": tensor._indices(), "values": tensor._values()}
    elif tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        parts = {"rows": tensor.crow_indices(), "columns": tensor.col_indices()}
        parts["values"] = tensor.values()
    else:
        parts = {"columns": tensor.ccol_indices(), "rows": tensor.row_indices()}
        parts["values"] = tensor.values()
    parts["size"] = torch.tensor(tensor.shape, device="cpu")
    return ((f".{name}", part) for name, part in parts.items())


def is_all_zeros_without_storage(tensor: Tensor) -> bool:
    return hasattr(tensor, "_is_zerotensor") and tensor._is_zerotensor()


def scaler_state(scaler: Any) -> dict[str, Tensor] | None:
    """A GradScaler's state, without the wait for the device that `state_dict` has, or None."""
    if not scaler.is_enabled():
        return {}
    if not (hasattr(scaler, "_scale") and hasattr(scaler, "_growth_tracker")):
        return None
    state = {"scale": scaler._scale, "growth_tracker": scaler._growth_tracker}
    return {name: tensor for name, tensor in state.items() if tensor is not None}
