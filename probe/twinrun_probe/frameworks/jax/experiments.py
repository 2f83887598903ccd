"""Changes JAX as an experiment's plan asks: its part of each cause."""

import sys
import weakref
import zlib
from types import FrameType
from typing import Any

import jax
import numpy as np

from twinrun_probe.causes.concurrency import SharedBuffer
from twinrun_probe.frameworks.arrays.measuring import Measuring
from twinrun_probe.frameworks.arrays.versions import required
from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function

from . import layout, settings
from .reader import is_key, like
from .watcher import Watcher

_CAST = "jax._src.lax.lax:_convert_element_type"
_BYTES_COMPARED = 1 << 16


class _HostBuffers:
    """JAX reads a NumPy array when it gets round to it, so one that is filled again is a hazard."""

    def __init__(self, cause: SharedBuffer) -> None:
        self._cause = cause
        self._is_pinning = any(p["kind"] == "KIND_OWN_COPY" for p in cause.session.plan["pins"])
        # By address: the array that owns the memory, and a checksum of what was there.
        self._seen: dict[int, tuple[weakref.ref[Any], int]] = {}

    def _is_refilled(self, array: Any) -> bool:
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        sample = array.flat[:: array.nbytes // _BYTES_COMPARED + 1]
        address, checksum = array.__array_interface__["data"][0], zlib.crc32(sample.tobytes())
        before, self._seen[address] = self._seen.get(address), (weakref.ref(owner), checksum)
        return before is not None and before[0]() is owner and before[1] != checksum

    def hand_over(self, tree: Any, caller: FrameType | None, name: str = "the call") -> Any:
        arrays = [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, np.ndarray)]
        arrays = [one for one in arrays if one.flags.writeable and not one.dtype.hasobject]
        is_hazard = arrays and (
            self._is_pinning or [one for one in arrays if self._is_refilled(one)]
        )
        if not is_hazard or not self._cause.is_pinned(name, caller):
            return tree
        return jax.tree.map(
            lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, tree
        )

    def putting(self, original: Function) -> Function:
        def put(*args: Any, **kwargs: Any) -> Any:
            first = self.hand_over(args[:1], sys._getframe().f_back, original.__name__)
            return original(*first, *args[1:], **kwargs)

        return put


def run(watcher: Watcher) -> None:
    session = watcher.session
    if (cause := session.part(SharedBuffer)).listeners:
        buffers = _HostBuffers(cause)
        patches.wrap(jax, "device_put", buffers.putting)
        patches.wrap(jax.numpy, "asarray", buffers.putting)
        watcher.argument_filters.append(buffers.hand_over)
    if any(pin["kind"] == "KIND_DETERMINISTIC_ALGORITHMS" for pin in session.plan["pins"]):
        settings.be_deterministic()


def help_measuring(watcher: Watcher, measuring: Measuring) -> None:
    def nudged(leaf: Any) -> Any:
        is_float = isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer)
        if not is_float or is_key(leaf) or leaf.dtype.kind != "f" or leaf.is_deleted():
            return leaf
        return like(leaf, measuring.nudged(np.asarray(leaf)))

    def nudge(given: Any, _caller: object) -> Any:
        originals = [*given[0], *given[1].values()]
        changed = layout.put_back(originals, jax.tree.map(nudged, layout.with_states(originals)))
        count = len(given[0])
        return changed[:count], dict(zip(given[1], changed[count:], strict=True))

    def converting(original: Function) -> Function:
        def convert(operand: Any, new_dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
            name = str(getattr(new_dtype, "__name__", new_dtype))
            measuring.is_coarse |= "float16" in name or "float8" in name
            return original(operand, new_dtype, *args, **kwargs)

        return convert

    # Each cast comes down to this.
    patches.wrap(required(jax, _CAST), "_convert_element_type", converting)
    if measuring.nudges:
        watcher.argument_filters.append(nudge)
