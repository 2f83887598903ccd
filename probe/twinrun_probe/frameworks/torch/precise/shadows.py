"""Keeps a float64 shadow of each storage that an operator has written floats to.

The script sees only its real tensors. A shadow has the same layout as its storage, so views and
writes in place need no bookkeeping. A tensor with no shadow stands for itself.
"""

import contextlib
import itertools
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.tensors.memory import has_its_data
from twinrun_probe.link import Link
from twinrun_probe.record import values

_PLAIN = (Tensor, nn.Parameter)
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def is_dense(thing: object) -> bool:
    return (
        isinstance(thing, Tensor)
        and type(thing) in _PLAIN
        and thing.layout is torch.strided
        and not (thing.is_nested or thing.is_quantized or thing.is_meta)
        and has_its_data(thing)
    )


def is_float(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def widened(dtype: torch.dtype) -> torch.dtype:
    return torch.complex128 if dtype.is_complex else torch.float64


@contextlib.contextmanager
def own_work() -> Iterator[None]:
    """For use outside an operator: what runs here has no shadow, gradient or version."""
    with private.without_torch_function(), private.without_dispatch_modes(), torch.inference_mode():
        yield


def _whole(storage: Any, dtype: torch.dtype) -> Tensor:
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage)


def _like(flat: Tensor, tensor: Tensor) -> Tensor:
    return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _bits(tensor: Tensor) -> Tensor:
    return tensor.view(_BITS[tensor.element_size()])


class _Shadow:
    __slots__ = ("dtype", "known", "precise", "size", "stamp")

    def __init__(self, storage: Any, dtype: torch.dtype, precise: Tensor | None = None) -> None:
        real = _whole(storage, dtype)
        self.dtype, self.size, self.stamp = dtype, storage.nbytes(), 0
        self.precise = real.to(torch.float64, copy=True) if precise is None else precise
        # The real bits as an operator last left them. NumPy and foreign kernels write unseen.
        self.known = _bits(real).clone()

    def catch_up(self, storage: Any) -> None:
        real = _whole(storage, self.dtype)
        changed = _bits(real) != self.known
        self.precise.copy_(torch.where(changed, real.to(torch.float64), self.precise))
        self.known.copy_(_bits(real))

    def settle(self, storage: Any) -> None:
        self.catch_up(storage)
        self.known.copy_(_bits(_whole(storage, self.dtype).copy_(self.precise)))


class Shadows:
    """Its methods take dense tensors, and run inside an operator or under `own_work`."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._stamps = itertools.count(1)
        # The storages that may be further from their shadows than one rounding.
        self._unsettled = weakref.WeakValueDictionary[int, Any]()
        # As in a twinrun.v1.ValueLine.
        self.coarse_inputs = 0

    def _of(self, tensor: Tensor) -> _Shadow | None:
        storage = tensor.untyped_storage()
        shadow: _Shadow | None = getattr(storage, "_twinrun_shadow", None)
        fits = shadow and shadow.dtype is tensor.dtype and shadow.size == storage.nbytes()
        return shadow if fits and not tensor.is_neg() else None

    def _checked(self, tensor: Tensor) -> _Shadow | None:
        shadow = self._of(tensor)
        if shadow is not None and not torch.equal(_like(shadow.known, tensor), _bits(tensor)):
            shadow.catch_up(tensor.untyped_storage())
        return shadow

    def _note_input(self, tensor: Tensor) -> None:
        """Two sides that round one number to bfloat16 in two ways differ by that much for good."""
        storage = tensor.untyped_storage()
        if tensor.element_size() < 4 and not hasattr(storage, "_twinrun_is_noted"):
            self.skip_input(tensor)
            whole = _whole(storage, tensor.dtype).to(torch.float64)
            # Masks and counts are exact in any type.
            if not torch.equal(whole, whole.round()):
                digest = int.from_bytes(self._sketch(whole, whole)[-8:], "little")
                self.coarse_inputs = (self.coarse_inputs + digest) % 2**64

    @staticmethod
    def skip_input(tensor: Tensor) -> None:
        """Says that the tensor's storage brings no values into the process."""
        tensor.untyped_storage()._twinrun_is_noted = True  # type: ignore[attr-defined]

    def read(self, tensor: Tensor) -> Tensor:
        """The tensor in float64. It must not be written."""
        if tensor.is_complex():
            if tensor.is_conj():
                return self.read(tensor.conj()).conj()
            return torch.view_as_complex(self.read(torch.view_as_real(tensor)).contiguous())
        if not tensor.is_floating_point():
            return tensor.to(torch.float64)
        if (shadow := self._checked(tensor)) is not None:
            return _like(shadow.precise, tensor)
        self._note_input(tensor)
        return tensor.detach().to(torch.float64)

    def writable(self, tensor: Tensor) -> Tensor:
        """The tensor's own part of its shadow. `wrote` must follow once both are written."""
        if tensor.is_complex():
            return torch.view_as_complex(self.writable(torch.view_as_real(tensor)))
        if (shadow := self._checked(tensor)) is None:
            storage: Any = tensor.untyped_storage()
            shadow = storage._twinrun_shadow = _Shadow(storage, tensor.dtype)
        return _like(shadow.precise, tensor)

    def wrote(self, tensor: Tensor) -> None:
        tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        if (shadow := self._of(tensor)) is not None:
            _like(shadow.known, tensor).copy_(_bits(tensor))
            self._touch(tensor, shadow)

    def _touch(self, tensor: Tensor, shadow: _Shadow) -> None:
        shadow.stamp = next(self._stamps)
        storage = tensor.untyped_storage()
        self._unsettled[id(storage)] = storage

    def adopt(self, tensor: Tensor, precise: Tensor) -> None:
        """Gives an operator's result its shadow."""
        storage: Any = tensor.untyped_storage()
        if 0 in tensor.stride() and not tensor.is_contiguous():
            once = tuple(slice(None) if stride else slice(1) for stride in tensor.stride())
            tensor, precise = tensor[once], precise[once]
        if tensor.is_complex() or tensor.nbytes != storage.nbytes():
            self.writable(tensor).copy_(precise)
            return self.wrote(tensor)
        flat = torch.empty(tensor.numel(), dtype=torch.float64, device=tensor.device)
        _like(flat, tensor).copy_(precise)
        storage._twinrun_shadow = _Shadow(storage, tensor.dtype, flat)
        return self._touch(tensor, storage._twinrun_shadow)

    def forget(self, tensor: Tensor) -> None:
        """The tensor's real values are all that is known of it now."""
        if is_float(tensor.dtype) and hasattr(tensor.untyped_storage(), "_twinrun_shadow"):
            self.adopt(tensor, tensor)

    def stamp(self, tensor: Tensor) -> int:
        """It grows whenever an operator writes to the tensor's storage."""
        return getattr(getattr(tensor.untyped_storage(), "_twinrun_shadow", None), "stamp", 0)

    def serial(self, tensor: Tensor) -> int:
        """A number that no other storage of the process gets."""
        return int(vars(tensor.untyped_storage()).setdefault("_twinrun_serial", next(self._stamps)))

    def settle(self, tensor: Tensor | None = None) -> None:
        """Rounds the shadows into the real storages: that of one tensor, or all."""
        own = None if tensor is None else [id(tensor.untyped_storage())]
        for key in own or list(self._unsettled):
            storage = self._unsettled.pop(key, None)
            if storage is not None and storage._twinrun_shadow.size == storage.nbytes():
                storage._twinrun_shadow.settle(storage)

    def pair(self, tensor: Tensor) -> tuple[Tensor, Tensor]:
        """The precise and the real values, as real numbers of one shape in float64."""
        precise, real = self.read(tensor), tensor.detach().to(widened(tensor.dtype))
        if not tensor.is_complex():
            return precise, real
        return torch.view_as_real(precise.resolve_conj()), torch.view_as_real(real.resolve_conj())

    def _sketch(self, precise: Tensor, real: Tensor, *, samples: bool = False) -> bytes:
        precise, real = (one.resolve_neg().cpu().contiguous() for one in (precise, real))
        addresses = (precise.data_ptr(), real.data_ptr())
        return values.sketch(self._link, *addresses, precise.numel(), samples=samples)

    def sketch(self, tensor: Tensor, *, samples: bool = False) -> bytes:
        return self._sketch(*self.pair(tensor), samples=samples)
