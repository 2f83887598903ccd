"""Writes records to a trace file, with one call into the recorder for each."""

import functools
from array import array
from collections.abc import Sequence

from twinrun_probe.link import perf_counter_ns

from .entries import Entry, Group, InPlace, Tensors
from .recorder import BYTES_OFFSET, EARLIER, VERBATIM, TraceFile


class Trace:
    """One trace file, which one thread uses at a time."""

    def __init__(self, file: TraceFile, reader: Tensors) -> None:
        self._file, self._reader = file, reader
        self.close = file.close
        self._slots: dict[tuple[int, int, str], tuple[int, str, Sequence[int]]] = {}
        self._in_place: dict[tuple[int, int], InPlace] = {}

    def _slot(self, component: int, flags: int, name: str, dtype: str, shape: Sequence[int]) -> int:
        known = self._slots.get((component, flags, name))
        if known is not None and known[1] == dtype and known[2] == shape:
            return known[0]
        if known is not None:
            self._in_place.pop((component, flags), None)
        slot = self._file.define(component, flags, name, dtype, shape)
        self._slots[component, flags, name] = (slot, dtype, shape)
        return slot

    def _prepare(self, group: Group) -> InPlace | None:
        key = (group.component, group.flags)
        prepared = self._in_place.get(key)
        if prepared is None or not prepared.follow(group):
            prepared = self._reader.in_place(group, functools.partial(self._slot, *key))
            if prepared is not None:
                self._in_place[key] = prepared
        return prepared

    def write(
        self,
        kind: int,
        step: int,
        entries: list[Entry],
        groups: Sequence[Group] = (),
        label: str = "",
        since_ns: int | None = None,
    ) -> None:
        """Appends a record. `since_ns` is when, by `perf_counter_ns`, work on it began."""
        reader, in_place = self._reader, []
        for group in groups:
            if not group.tensors:
                continue
            if (prepared := self._prepare(group)) is not None:
                in_place.append(prepared)
            else:
                entries = entries + reader.take(group)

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
                head = slot if entry.raw else slot + VERBATIM
                numbers += (head, id(value) + BYTES_OFFSET, len(value), 0)
            else:
                numbers += (slot + EARLIER, value.reading.handle, value.index, 0)
        words = array("q", numbers)
        for prepared in in_place:
            words += prepared.words
        spent = 0 if since_ns is None else perf_counter_ns() - since_ns
        self._file.record(kind, step, label, spent, words, reader.threads(), reader.gpu_streams())
