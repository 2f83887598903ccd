"""Lists the tensors of some models, and tells cheaply whether that list still holds."""

import itertools
import weakref
from collections.abc import Iterable
from typing import Any

from torch import nn

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.private import Holder
from twinrun_probe.record.entries import BUFFER, PARAMETER, Entry, Group, Tensors


class TensorList:
    """The parameters and buffers of some models, each tensor once."""

    def __init__(self, flags: int = 0, known: dict[int, str] | None = None) -> None:
        self.parameters = Group(PARAMETER, flags, [], [])
        self.buffers = Group(BUFFER, flags, [], [])
        # By the tensor's id.
        self.names = {} if known is None else known

    def add(self, holders: Iterable[Holder]) -> "TensorList":
        names = self.names
        for holder in holders:
            for group, held in (
                (self.parameters, holder.parameters),
                (self.buffers, holder.buffers),
            ):
                for name, tensor in held.items():
                    if tensor is not None and id(tensor) not in names:
                        key = names[id(tensor)] = holder.prefix + name
                        group.names.append(key)
                        group.tensors.append(tensor)
        return self

    def groups(self) -> list[Group]:
        return [self.parameters, self.buffers]

    def take(self, reader: Tensors) -> list[Entry]:
        return reader.take(self.parameters) + reader.take(self.buffers)


class Structure:
    """Which modules, parameters and buffers some models are made of, by name and identity.

    The tensors must be kept alive elsewhere, so that no other can take one's id.
    """

    def __init__(self, roots: Iterable[nn.Module]) -> None:
        parts = (part for root in roots for part in private.parts_of(root).values())
        self._parts = list(map(weakref.ref, parts))
        self._members = self._read()

    def _read(self) -> tuple[list[str], list[int]] | None:
        flatten = itertools.chain.from_iterable
        try:
            parts = map(weakref.ref.__call__, self._parts)
            tables: list[Any] = list(flatten(map(private.member_tables, parts)))
            return list(flatten(tables)), list(map(id, flatten(map(dict.values, tables))))
        except (AttributeError, TypeError):  # A part has gone, or is scripted and has no dicts.
            return None

    def is_unchanged(self) -> bool:
        return self._members is not None and self._members == self._read()
