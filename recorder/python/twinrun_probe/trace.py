"""Writes records to a trace file, with one call into the recorder for each."""

import itertools
import operator
import os
import time
from array import array
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from . import gpus, native, run, values
from .values import Entry, Group

_form = operator.attrgetter("shape", "dtype")
_file_numbers = itertools.count(1)

# Called after each record with its kind, its step, and what it holds.
listeners: list[Callable[[int, int, list[Entry], Sequence[Group]], object]] = []


class _PreparedGroup:
    """A group as twinrun_entry words, which are kept while only its tensors' addresses change."""

    def __init__(self, group: Group, slots: list[int]) -> None:
        tensors = group.tensors
        self._names = group.names
        self._layouts = [values.layout(tensor) for tensor in tensors]
        # Only complex tensors, and strided views of their parts, are conjugated or negated lazily.
        self._unusual = any(self._layouts) or any(map(Tensor.is_complex, tensors))
        self._forms = self._read_forms(tensors)
        self._addresses = list(map(Tensor.data_ptr, tensors))
        self._kinds = self._read_kinds(tensors)
        self.words = array("q")
        for slot, tensor, layout in zip(slots, tensors, self._layouts, strict=True):
            head = slot + (values.place(tensor) or 0) * native.PLACE
            strides = native.address(layout) if layout else 0
            self.words.extend((head, tensor.data_ptr(), tensor.nbytes, strides))

    def _read_forms(self, tensors: list[Tensor]) -> object:
        """What can change while a tensor stays where it is."""
        if self._unusual:
            return [(_form(t), t.stride(), t.is_conj(), t.is_neg()) for t in tensors]
        return all(map(Tensor.is_contiguous, tensors)) and list(map(_form, tensors))

    def _read_kinds(self, tensors: list[Tensor]) -> object:
        return list(map(type, tensors)), list(map(Tensor.get_device, tensors))

    def follow(self, group: Group) -> bool:
        """Takes the tensors' present addresses. False if anything else about them has changed."""
        tensors = group.tensors
        try:
            if group.names != self._names or self._read_forms(tensors) != self._forms:
                return False
            addresses = list(map(Tensor.data_ptr, tensors))
        except RuntimeError:  # Sparse and nested tensors lack some of these.
            return False
        if addresses != self._addresses:
            # A freed storage leaves its tensor's address at its offset from null.
            doubtful = 0 in addresses or any(map(Tensor.storage_offset, tensors))
            if doubtful and not all(map(values.has_its_data, tensors)):
                return False
            if self._read_kinds(tensors) != self._kinds:
                return False
            self._addresses = addresses
            self.words[1::4] = array("q", addresses)
        return True


class Trace:
    """One trace file. The caller holds the process's recording lock."""

    def __init__(self, key: str, rank: int, flags: int, *, is_calls: bool = False) -> None:
        self._is_calls = is_calls
        suffix = ".trace-calls" if is_calls else ".trace"
        # The time is in the name because a process id can come round again, as it does with exec.
        name = f"{time.monotonic_ns():020}-{os.getpid()}-{next(_file_numbers)}{suffix}"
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
        """None if some tensor cannot be read as it lies."""
        key = (group.component, group.flags)
        prepared = self._prepared.get(key)
        if prepared is not None and prepared.follow(group):
            return prepared
        if None in map(values.place, group.tensors):
            return None
        slots = [
            self._slot(*key, name, values.dtype_name(tensor.dtype), tensor.shape)
            for name, tensor in zip(group.names, group.tensors, strict=True)
        ]
        prepared = self._prepared[key] = _PreparedGroup(group, slots)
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
        """Appends a record. `since_ns` is when, by `run.now_ns`, work on it began."""
        given = entries
        in_place = []
        for group in groups:
            if not group.tensors:
                continue
            if (prepared := self._prepare(group)) is not None:
                in_place.append(prepared)
            else:
                entries = entries + values.take(group)

        # The probe holds the entries' bytes, so they can be read where they lie.
        numbers: list[int] = []
        for entry in entries:
            known = self._slots.get((entry.component, entry.flags, entry.name))
            if known is None or known[1] != entry.dtype or known[2] != entry.shape:
                slot = self._slot(
                    entry.component, entry.flags, entry.name, entry.dtype, entry.shape
                )
            else:
                slot = known[0]
            if isinstance(value := entry.value, bytes):
                head = slot if entry.raw else slot + native.VERBATIM
                numbers += (head, id(value) + native.BYTES_OFFSET, len(value), 0)
            else:
                numbers += (slot + native.EARLIER, value.reading.handle, value.index, 0)
        words = array("q", numbers)
        for prepared in in_place:
            words += prepared.words
        spent = 0 if since_ns is None else run.now_ns() - since_ns
        self._file.record(kind, step, label, spent, words, torch.get_num_threads(), gpus.streams())
        for listener in () if self._is_calls else listeners:
            listener(kind, step, given, groups)

    def close(self, reason: int) -> None:
        self._file.close(reason)
