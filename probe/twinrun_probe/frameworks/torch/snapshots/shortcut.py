"""What keeping snapshots and skipping to one share: which calls count, and the file of them.

The file `calls` has an entry for each outermost call of a model, from the first after step 1. It
gives the form of the call's output, the generators that the call moved, and the numbers that the
script then read from tensors. With that, the script's own loop can run without its models.
"""

import functools
import io
import os
import pickle
import sys
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.overrides import handle_torch_function, has_torch_function

from twinrun_probe.frameworks.torch import private
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.interpreter.user_code import module_of
from twinrun_probe.session import Session

# The worker knows these names, and that a snapshot is named by its step.
FOLDER, CALLS = "snapshots", "calls"
_LARGEST_FORM = 64 << 10
_LONGEST_LIST = 256
_PLAIN = (float, int, bool, list, complex)
_READERS = ("item", "tolist", "__bool__", "__float__", "__int__")

# The function and the line that read a number from a tensor.
Site = tuple[str, int]


class Entry(NamedTuple):
    """One call of a model."""

    # The steps that had ended before it.
    steps: int
    kind: str
    # See `form_of`. It is None if the call cannot be skipped.
    form: bytes | None
    # For generators that calls have moved: a checksum of the state before this call, and the state
    # after it. They are left out unless the script itself draws just before or after the call.
    draws: dict[str, tuple[int, Any]]
    numbers: dict[Site, list[Any]]


class _FormWriter(pickle.Pickler):
    def persistent_id(self, thing: object) -> object:
        if isinstance(thing, nn.Module) or (isinstance(thing, Tensor) and thing.is_sparse):
            raise pickle.PicklingError
        if not isinstance(thing, Tensor):
            return None
        return tuple(thing.shape), str(thing.dtype), str(thing.device), thing.requires_grad


class _FormReader(pickle.Unpickler):
    def persistent_load(self, form: Any) -> Tensor:
        shape, dtype, device, has_gradient = form
        kind = getattr(torch, dtype.removeprefix("torch."))
        zeros = torch.zeros(shape, dtype=kind, device=device, requires_grad=has_gradient)
        # A leaf could not be changed in place.
        return zeros.clone() if has_gradient else zeros


@functools.lru_cache(maxsize=256)
def _form_of_tensor(shape: Sequence[int], dtype: object, device: object, learns: bool) -> bytes:
    """As `_FormWriter` writes a lone tensor, which is what most models give."""
    form = pickle.dumps((tuple(shape), str(dtype), str(device), learns), 2)
    return form.removesuffix(pickle.STOP) + pickle.BINPERSID + pickle.STOP


def form_of(output: object) -> bytes | None:
    """The output with only the shapes of its tensors, or None if that cannot be had."""
    if type(output) is Tensor and not (output.is_sparse or output.is_nested):
        return _form_of_tensor(output.shape, output.dtype, output.device, output.requires_grad)
    written = io.BytesIO()
    try:
        _FormWriter(written).dump(output)
    except Exception:
        return None
    return written.getvalue() if written.tell() <= _LARGEST_FORM else None


def zeros_in_form(form: bytes) -> object:
    return _FormReader(io.BytesIO(form)).load()


class Shortcut:
    """It follows only the main thread of the first process that trains, or of each rank."""

    def __init__(
        self, session: Session, thread: Any, is_model_call: Callable[[nn.Module], bool]
    ) -> None:
        """`thread.in_call` says whether a module is running."""
        self._session, self.link = session, session.link
        self._calls_of_thread, self._is_model_call = thread, is_model_call
        self.folder = os.path.join(self.link.folder, FOLDER)
        self.is_over = False
        self._thread = threading.main_thread().ident
        self._originals: dict[str, object] = {}

    def path_of(self, name: object) -> str:
        """In a record, each rank but the first has files of its own."""
        plan = self._session.plan
        rank = self._session.rank() if "part" in plan or "rewind" in plan else None
        return os.path.join(self.folder, f"{name}.{rank}" if rank else str(name))

    def is_own_thread(self) -> bool:
        return not self._session.forked and threading.current_thread().ident == self._thread

    def counts(self, module: nn.Module) -> bool:
        """Whether a call of the module has an entry."""
        return not self.is_over and self.is_own_thread() and self._is_model_call(module)

    def on_number(self, site: Site, value: Any) -> Any:
        """Returns what the script gets for a number that it reads from a tensor between calls."""
        raise NotImplementedError

    def _is_scripts_read(self, tensor: Tensor, caller: FrameType) -> bool:
        module = module_of(caller)
        if module.startswith(("torch.optim.", "twinrun_probe")) and "scheduler" not in module:
            return False
        with private.without_torch_function():
            return self.is_own_thread() and tensor.numel() <= _LONGEST_LIST

    def _reading(self, name: str) -> Function:
        thread, original = self._calls_of_thread, getattr(Tensor, name)

        def read(tensor: Tensor, /) -> Any:
            if is_dynamo_compiling():
                return original(tensor)
            # A subclass knows torch's own function, and would otherwise be handed this one.
            value = (
                handle_torch_function(original, (tensor,), tensor)
                if has_torch_function((tensor,))
                else original(tensor)
            )
            # The compiler reads symbols from tensors that have no data.
            if thread.in_call or type(value) not in _PLAIN or is_compiling():
                return value
            try:
                caller = sys._getframe(1)
                if self._is_scripts_read(tensor, caller):
                    return self.on_number((caller.f_code.co_name, caller.f_lineno), value)
            except Exception:  # The script has its value, and a replay is checked in any case.
                pass
            return value

        private.hide_from_compiler(read, with_callees=True)
        # The compiler may trace through it, and pickle must find it in torch.
        del read._torchdynamo_disable  # type: ignore[attr-defined]
        read.__module__, read.__qualname__, read.__name__ = "torch", f"Tensor.{name}", name
        return read

    def watch_numbers(self) -> None:
        for name in _READERS:
            self._originals[name] = vars(Tensor).get(name)
            setattr(Tensor, name, self._reading(name))

    def end(self) -> None:
        self.is_over = True
        while self._originals:
            name, original = self._originals.popitem()
            if original is None:
                delattr(Tensor, name)
            else:
                setattr(Tensor, name, original)
