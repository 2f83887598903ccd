"""Runs each operator twice: as the script asked, and in float64 on the shadows.

Whatever decides something is taken from float64: integers, truth values and the numbers that Python
reads. So two scripts that compute the same values take the same path, whatever their types.
"""

import functools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.operator_facts import Facts, facts, leaves
from twinrun_probe.frameworks.torch.tensors.gpus import Gpus
from twinrun_probe.link import contained
from twinrun_probe.record.values import Site
from twinrun_probe.session import Session

from .shadows import Shadows, is_dense, is_float, widened

# Other operators may have side effects, or take any floats for those that they were built for.
_TRUSTED = ("aten.", "prims.", "torchvision.", "c10d.", "_c10d_functional.")
# The results of these jump with their input. For the second kind, that is the argument `self`.
_STEP_FUNCTIONS = frozenset(
    ["sign", "sgn", "floor", "ceil", "round", "trunc", "frac", "fmod", "remainder", "floor_divide"]
)
_KINKS = frozenset(
    f"{name}_backward"
    for name in ("threshold", "leaky_relu", "hardtanh", "hardsigmoid", "hardswish", "hardshrink")
)
# A GPU's fused optimizers read these as float32, whatever type they have.
_NARROW_IN_FUSED = frozenset(["state_steps", "grad_scale", "found_inf", "lr"])
_TF32_EPSILON = 2.0**-11


class Observer(Protocol):
    """It is told of each operator. Its methods run inside the operator."""

    def after_view(self, known: Facts, args: Any, result: Any) -> None: ...

    def before(self, known: Facts, arguments: list[tuple[str, Any]], *, draws: bool) -> Any: ...

    def after(self, begun: Any, outputs: list[Tensor]) -> None: ...


class _Begun(NamedTuple):
    arguments: list[tuple[str, Any]]
    # The result in float64, or None if there is none.
    precise: Any
    # Each tensor that the operator writes, with its counterpart in float64.
    written: list[tuple[Tensor, Tensor]]
    observed: Any


@functools.cache
def _base_name(known: Facts) -> str:
    return known.name.split(".")[1 % len(known.name.split("."))].removeprefix("_foreach_")


def decides(known: Facts) -> bool:
    return _base_name(known).rstrip("_") in _STEP_FUNCTIONS | _KINKS


def _tensors(value: Any) -> list[Tensor]:
    return [item for item in leaves(value) if isinstance(item, Tensor)]


def _draws(known: Facts, arguments: list[tuple[str, Any]]) -> bool:
    """Attention and recurrent layers count as random only with dropout."""
    if not known.random:
        return False
    given = dict(arguments)
    rates = [
        given.get(name, 0) for name in ("dropout_p", "dropout") if name in known.argument_names
    ]
    return all(rates) and given.get("train") is not False


def _may_use_tf32(known: Facts) -> bool:
    is_product, backends = _base_name(known).endswith("mm"), torch.backends
    if not is_product and "convolution" not in known.name:
        return False
    # The older switches refuse to be read once a script has used the newer.
    newer = backends.cuda.matmul if is_product else getattr(backends.cudnn, "conv", None)
    if (precision := getattr(newer, "fp32_precision", None)) is not None:
        return bool(precision == "tf32")
    return bool((backends.cuda.matmul if is_product else backends.cudnn).allow_tf32)


def _as_float32(number: float) -> float:
    return struct.unpack("f", struct.pack("f", number))[0] if abs(number) < 3e38 else number


class Arithmetic(private.OperatorMode):
    def __init__(self, session: Session, shadows: Shadows, is_off: Callable[[], bool]) -> None:
        super().__init__()
        self._session, self.link = session, session.link
        self._shadows, self._is_off = shadows, is_off
        self.observer: Observer | None = None
        # As in a twinrun.v1.ValueLine and its ValuesEnd.
        self.epsilon = 0.0
        self.imprecise: set[str] = set()
        self.loss: tuple[Site, int, str] | None = None

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        known = facts(operator)
        if self._is_off() or private.makes_fakes() or not known.argument_names:
            return operator(*args, **kwargs)
        tensors = _tensors([args, list(kwargs.values())])
        if any(map(private.dispatches_itself, tensors)):
            return NotImplemented
        # Reading a tensor would break the capture, and the graph's replays cannot be seen.
        if Gpus.is_capturing():
            advice = "Compare the script without its CUDA graphs."
            self.link.observe("UNSUPPORTED", subject="a CUDA graph in float64", detail=advice)
            return operator(*args, **kwargs)
        if known.allocates or (known.unseen and "c10d" not in known.name):
            result = operator(*args, **kwargs)
            if self.observer is not None:
                self.observer.after_view(known, args, result)
            if known.allocates and is_dense(result):
                self._shadows.skip_input(result)
            return result
        begun = self._before(operator, known, (args, kwargs), tensors)
        if begun is not None and _base_name(known) in _KINKS and is_dense(args[1]):
            args = (args[0], self._shadows.read(args[1]).to(args[1].dtype), *args[2:])
        result = operator(*args, **kwargs)
        if begun is None:
            return result
        finished = self._after(operator, known, begun, result)
        return result if finished is None else finished

    def _note_loss(self, known: Facts, detail: str) -> None:
        if self.loss is None:
            site = Site(known.name)._replace(**self._session.user_code.current_line())  # type: ignore[arg-type]
            self.loss = (site, self._session.steps_so_far() + 1, detail)

    def _check_narrow_types(self, known: Facts, floats: list[Tensor], target: object) -> None:
        """Notes the decisions that really go wrong, and would go right from the shadows."""
        read = self._shadows.read
        if "non_finite_check" in known.name:
            if any(not one.isfinite().all() and read(one).isfinite().all() for one in floats):
                self._note_loss(known, "its gradients overflow, so its GradScaler skips the step")
        elif _base_name(known) == "_to_copy" and target in (torch.int32, torch.int64):
            precise, real = self._shadows.pair(floats[0])
            is_whole = floats[0].element_size() < 4 and torch.equal(precise, precise.round())
            if is_whole and not torch.equal(real, precise):
                self._note_loss(known, f"its whole numbers do not fit in {floats[0].dtype}")

    def _widen(self, known: Facts, name: str, value: Any, written: list[Any]) -> Any:
        if name in _NARROW_IN_FUSED and _base_name(known).startswith("_fused_"):
            return value
        if isinstance(value, (list, tuple)):
            return [self._widen(known, name, item, written) for item in value]
        if isinstance(value, torch.dtype) and is_float(value):
            return widened(value)
        if not isinstance(value, Tensor):
            return False if name == "half_to_float" else value
        if not is_dense(value):
            return value.to(widened(value.dtype), copy=True) if is_float(value.dtype) else value
        if name in known.unread:
            self._shadows.skip_input(value)
        if name not in known.written and not known.name.startswith("c10d."):
            return self._shadows.read(value) if is_float(value.dtype) else value
        if not is_float(value.dtype):
            own = value.clone()
        elif name in known.outs:
            own = value.new_empty(value.shape, dtype=widened(value.dtype))
        else:
            own = self._shadows.writable(value)
        written.append((value, own))
        return own

    def _in_float64(self, operator: Any, known: Facts, given: Any, written: list[Any]) -> Any:
        args, kwargs = given
        if _base_name(known) == "_fused_rms_norm" and (len(args) < 4 or args[3] is None):
            # Its default is the epsilon of its input's type, which must not follow the widening.
            args = (*(*args, None)[:3], torch.finfo(torch.float32).eps)
        named = zip(known.argument_names, args, strict=False)
        args = [self._widen(known, name, value, written) for name, value in named]
        kwargs = {name: self._widen(known, name, value, written) for name, value in kwargs.items()}
        try:
            # The workspaces of cuDNN's operators fit only the kernels that made them.
            if not known.name.startswith(_TRUSTED) or "cudnn" in known.name:
                raise NotImplementedError
            result = operator(*args, **kwargs)
        except torch.cuda.OutOfMemoryError:
            raise
        except (RuntimeError, TypeError):
            self.imprecise.add(known.name)
            return None
        private.wait_for_collective(result)
        return (result,)

    @contained
    def _before(self, operator: Any, known: Facts, given: Any, tensors: list[Tensor]) -> _Begun:
        arguments = known.arguments(*given)
        draws, observer = _draws(known, arguments), self.observer
        observed = None if observer is None else observer.before(known, arguments, draws=draws)
        floats = [tensor for tensor in tensors if is_float(tensor.dtype)]
        written: list[tuple[Tensor, Tensor]] = []
        if not floats or known.adopts:
            return _Begun(arguments, None, written, observed)
        if all(map(is_dense, floats)):
            self._check_narrow_types(known, floats, given[1].get("dtype"))
        precise = None if draws else self._in_float64(operator, known, given, written)
        if precise is None:
            # Both sides then give the operator the same bits.
            for tensor in filter(is_dense, floats):
                self._shadows.settle(tensor)
        return _Begun(arguments, precise, written if precise else [], observed)

    def _from_integers(self, operator: Any, known: Facts, arguments: list[tuple[str, Any]]) -> Any:
        """Runs an operator that has made floats from none, as `arange` and `int / int` do."""
        given = {name: self._widen(known, name, value, []) for name, value in arguments}
        if "dtype" in known.argument_names:
            given["dtype"] = given.get("dtype") or torch.float64
        else:
            given = {k: v.double() if isinstance(v, Tensor) else v for k, v in given.items()}
        try:
            return (operator(**given),)
        except (RuntimeError, TypeError):
            return None

    def _precise_result(self, operator: Any, known: Facts, begun: _Begun, result: Any) -> Any:
        if begun.precise is not None or known.adopts:
            return begun.precise
        given = dict(begun.arguments)
        if _base_name(known) == "native_dropout" and given["train"] is not False and given["p"] < 1:
            return ((self._shadows.read(given["input"]) * result[1] / (1 - given["p"]), result[1]),)
        had_floats = any(is_float(tensor.dtype) for tensor in _tensors(list(given.values())))
        makes_floats = (
            is_dense(result) and is_float(result.dtype) and known.name.startswith(_TRUSTED)
        )
        if makes_floats and not (had_floats or known.random):
            return self._from_integers(operator, known, begun.arguments)
        return None

    def _join(self, known: Facts, real: Any, precise: Any, skipped: set[int]) -> Any:
        """Returns what the script gets for one result."""
        if isinstance(real, (list, tuple)):
            pairs = zip(real, precise, strict=True)
            return type(real)(self._join(known, *pair, skipped) for pair in pairs)
        if isinstance(real, (bool, float)):
            return _as_float32(precise) if isinstance(real, float) and self.is_narrow else precise
        if not (isinstance(real, Tensor) and isinstance(precise, Tensor)) or id(real) in skipped:
            return real
        if not is_dense(real) or real.shape != precise.shape:
            real = precise.to(real.dtype, copy=True)
        elif not is_float(real.dtype) or _base_name(known) in _STEP_FUNCTIONS:
            real.copy_(precise)
        if is_dense(real) and is_float(real.dtype):
            self._shadows.adopt(real, precise)
        return real

    @property
    def is_narrow(self) -> bool:
        """False for a script that computes in float64 alone."""
        return not 0 < self.epsilon < 2.0**-24

    def _note_type(self, known: Facts, tensor: Tensor) -> None:
        if is_float(tensor.dtype) and tensor.numel() > 1:
            epsilon = torch.finfo(tensor.dtype).eps / 2
            if tensor.is_cuda and tensor.dtype is torch.float32 and _may_use_tf32(known):
                epsilon = _TF32_EPSILON
            self.epsilon = max(self.epsilon, epsilon)

    @contained
    def _after(self, operator: Any, known: Facts, begun: _Begun, result: Any) -> Any:
        private.wait_for_collective(result)
        precise = self._precise_result(operator, known, begun, result)
        for real, own in begun.written:
            if not is_float(real.dtype) or _base_name(known).rstrip("_") in _STEP_FUNCTIONS:
                real.copy_(own)
            if is_float(real.dtype) and known.outs:
                self._shadows.adopt(real, own)
            elif is_float(real.dtype):
                self._shadows.wrote(real)
        if precise is not None:
            given = set(map(id, _tensors([value for _, value in begun.arguments])))
            result = self._join(known, result, precise[0], given)
        outputs = [one for _, one in known.outputs(result, begun.arguments) if is_dense(one)]
        for tensor in outputs:
            if precise is None:
                self._shadows.forget(tensor)
            if not (known.adopts or known.random):
                self._note_type(known, tensor)
        if self.observer is not None:
            self.observer.after(begun.observed, outputs)
        return result
