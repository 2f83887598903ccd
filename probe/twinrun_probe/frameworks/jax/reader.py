"""Reads JAX's arrays, with each shard and each replica apart."""

import functools
import weakref
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from twinrun_probe.frameworks.arrays.reader import NUMBERS, ArrayReader, Item, Part
from twinrun_probe.link import Link
from twinrun_probe.record.entries import Entry
from twinrun_probe.record.recorder import Recorder

HOST_VALUES = (np.ndarray, np.generic, *NUMBERS)


def is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def data_of(leaf: Any) -> Any:
    """`jax.random.key_data` would start a computation."""
    return leaf._base_array if is_key(leaf) else leaf


def like(leaf: Any, array: Any) -> Any:
    """The array as a value of the leaf's kind, on its devices."""
    if is_key(leaf):
        return jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf))
    is_spread = isinstance(leaf, jax.Array) and len(leaf.sharding.device_set) > 1
    return jax.device_put(array, leaf.sharding if is_spread else None)


def _place(shard: Any, shape: tuple[int, ...]) -> str:
    """As in "[0:4, :]", or nothing for the whole."""
    ranges = [axis.indices(length)[:2] for axis, length in zip(shard.index, shape, strict=True)]
    cuts = [
        ":" if (a, b) == (0, n) else f"{a}:{b}" for (a, b), n in zip(ranges, shape, strict=True)
    ]
    place = f"[{', '.join(cuts)}]" if set(cuts) - {":"} else ""
    return place + (f" of replica {shard.replica_id}" if shard.replica_id else "")


class JaxReader(ArrayReader):
    tensor_type = jax.Array

    def __init__(self, link: Link, recorder: Recorder) -> None:
        super().__init__(link, recorder)
        # These are by an array's id, for as long as it lives, since an array never changes.
        self._alive: dict[int, weakref.ref[Any]] = {}
        # Its entries, whose names are only suffixes.
        self.known: dict[int, list[Entry]] = {}
        # A step has returned it as state.
        self.state: set[int] = set()

    def parts(self, tensor: Any) -> Iterable[Part]:
        if not isinstance(tensor, jax.Array) or isinstance(tensor, jax.core.Tracer):
            return []
        if tensor.is_deleted():
            return []
        tensor = data_of(tensor)
        if len(devices := tensor.sharding.device_set) == 1:
            pieces = [("", tensor, next(iter(devices)))]
        else:
            shards = tensor.addressable_shards
            pieces = [(_place(one, tensor.shape), one.data, one.device) for one in shards]
        return [
            Part(suffix, piece, "" if device.platform == "cpu" else str(device))
            for suffix, piece, device in pieces
        ]

    def view(self, part: Any) -> Any:
        # A view that was kept would stop a donated buffer from being used again.
        with jax.transfer_guard_device_to_host("allow"):
            return np.asarray(part)

    def capsule(self, part: Any) -> object:
        return part.block_until_ready().__dlpack__()

    def _forget(self, key: int, _reference: object) -> None:
        self._alive.pop(key, None)
        self.known.pop(key, None)
        self.state.discard(key)

    def remember(self, leaf: object, entries: list[Entry] | None, *, is_state: bool) -> None:
        if isinstance(leaf, jax.Array):
            key = id(leaf)
            self._alive[key] = weakref.ref(leaf, functools.partial(self._forget, key))
            self.known.update({} if entries is None else {key: entries})
            self.state.update([key] * is_state)

    def read_unnamed(self, leaves: Iterable[Any]) -> list[list[Entry]]:
        return self.read_each(Item(0, "", leaf) for leaf in leaves)


def named(entries: list[Entry], component: int, name: str, flags: int = 0) -> list[Entry]:
    return [Entry(component, flags, name + e.name, e.dtype, e.shape, e.value) for e in entries]
