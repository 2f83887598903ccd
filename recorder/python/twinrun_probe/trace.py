"""Writes records to a trace file, with one call into the recorder for each."""

import itertools
import operator
import os
import time
from array import array
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from . import native, run, values
from .values import Entry, Group

_describe = operator.attrgetter("__class__", "shape", "dtype", "is_cpu")
_file_numbers = itertools.count(1)

# Called after each record with its kind, its step, and what it holds.
listeners: list[Callable[[int, int, list[Entry], Sequence[Group]], object]] = []


def _signature(group: Group) -> tuple[object, ...] | None:
    """All that decides how a group is read, apart from where its tensors lie."""
    tensors = group.tensors
    try:
        return group.names, list(map(_describe, tensors)), list(map(Tensor.stride, tensors))
    except RuntimeError:  # Sparse and nested tensors lack some of these.
        return None


class _PreparedGroup:
    """A group of plain tensors as twinrun_entry words, kept while only its addresses change."""

    def __init__(self, signature: object, group: Group, slots: list[int]) -> None:
        self.signature = signature
        self._layouts = [values.layout(tensor) for tensor in group.tensors]
        self._addresses = list(map(Tensor.data_ptr, group.tensors))
        # Only complex tensors, and strided views of their parts, are conjugated or negated lazily.
        self._may_be_lazy = any(self._layouts) or any(map(Tensor.is_complex, group.tensors))
        self.words = array("q")
        for slot, tensor, layout in zip(slots, group.tensors, self._layouts, strict=True):
            strides = native.address(layout) if layout else 0
            self.words.extend((slot, tensor.data_ptr(), tensor.nbytes, strides))

    def follow(self, tensors: list[Tensor]) -> bool:
        """Takes the tensors' present addresses. False if one can no longer be read in place."""
        try:
            addresses = list(map(Tensor.data_ptr, tensors))
        except RuntimeError:
            return False
        # `conj()` gives a new tensor at the same address, so this is asked of them all.
        if self._may_be_lazy and any(t.is_conj() or t.is_neg() for t in tensors):
            return False
        if addresses != self._addresses:
            # A freed storage leaves its tensor's address at its offset from null.
            doubtful = 0 in addresses or any(map(Tensor.storage_offset, tensors))
            if doubtful and not all(map(values.has_its_data, tensors)):
                return False
            self._addresses = addresses
            self.words[1::4] = array("q", addresses)
        return True


class Trace:
    """One trace file. The caller holds the process's recording lock."""

    def __init__(self, key: str, rank: int, flags: int) -> None:
        # The time is in the name because a process id can come round again, as it does with exec.
        name = f"{time.monotonic_ns():020}-{os.getpid()}-{next(_file_numbers)}.trace"
        self._file = native.TraceFile(os.path.join(run.FOLDER, name), key, rank, flags)
        self._slots: dict[tuple[int, int, str], tuple[int, str, Sequence[int]]] = {}
        self._prepared: dict[tuple[int, int], _PreparedGroup] = {}

    def _slot(self, component: int, flags: int, name: str, dtype: str, shape: Sequence[int]) -> int:
        known = self._slots.get((component, flags, name))
        if known is not None and known[1] == dtype and known[2] == shape:
            return known[0]
        if known is not None:
            self._prepared.pop((component, flags), None)
        slot = self._file.define(component, flags, name, dtype, shape)
        self._slots[component, flags, name] = (slot, dtype, shape)
        return slot

    def _prepare(self, group: Group) -> _PreparedGroup | None:
        """None if some tensor is not plain."""
        key = (group.component, group.flags)
        signature = _signature(group)
        prepared = self._prepared.get(key)
        if (
            prepared is not None
            and prepared.signature == signature
            and prepared.follow(group.tensors)
        ):
            return prepared
        if signature is None or not all(map(values.is_plain, group.tensors)):
            return None
        slots = [
            self._slot(*key, name, values.dtype_name(tensor.dtype), tensor.shape)
            for name, tensor in zip(group.names, group.tensors, strict=True)
        ]
        prepared = self._prepared[key] = _PreparedGroup(signature, group, slots)
        return prepared

    def write(
        self,
        kind: int,
        step: int,
        entries: list[Entry],
        groups: Sequence[Group] = (),
        *,
        label: str = "",
        since_ns: int | None = None,
    ) -> None:
        """Appends a record. `since_ns` is when, by perf_counter_ns, work on it began."""
        given = entries
        in_place = []
        for group in groups:
            if not group.tensors:
                continue
            if (prepared := self._prepare(group)) is not None:
                in_place.append(prepared)
            else:
                entries = entries + values.take(group)

        data = array("B", b"".join([entry.data for entry in entries]))
        address = native.address(data)
        words = array("q")
        for entry in entries:
            slot = self._slot(entry.component, entry.flags, entry.name, entry.dtype, entry.shape)
            size = len(entry.data)
            words.extend((slot if entry.raw else slot + native.VERBATIM, address, size, 0))
            address += size
        for prepared in in_place:
            words += prepared.words
        spent = 0 if since_ns is None else time.perf_counter_ns() - since_ns
        self._file.record(kind, step, label, spent, words, torch.get_num_threads())
        for listener in listeners:
            listener(kind, step, given, groups)

    def close(self, reason: int) -> None:
        self._file.close(reason)
