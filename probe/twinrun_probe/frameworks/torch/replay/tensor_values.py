"""Describes torch's objects for the journal."""

import functools
from array import array
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.tensors.memory import dtype_name, layout
from twinrun_probe.frameworks.torch.tensors.reader import TensorReader, UnreadableError
from twinrun_probe.record.entries import LEARNING_RATE, SCALAR, Entry, Group
from twinrun_probe.record.recorder import DIGEST_SIZE, address
from twinrun_probe.replay import values
from twinrun_probe.replay.values import GENERATOR, OPAQUE, TENSOR, Describer, Fields, Value

_HEX = 16


@functools.lru_cache(maxsize=4096)
def _type(dtype: torch.dtype, shape: torch.Size) -> str:
    return f"{dtype_name(dtype)}{list(shape)}"


def storage(tensor: Tensor) -> int:
    try:
        return tensor.data_ptr() - int(tensor.storage_offset()) * tensor.element_size()
    except RuntimeError:
        return 0


def fills_storage(tensor: Tensor) -> bool:
    return storage(tensor) != 0 and tensor.untyped_storage().nbytes() == tensor.nbytes


def generator_state(generator: torch.Generator) -> bytes:
    return private.host_bytes(generator.get_state())


class TensorValues:
    """A tensor has the same digest as a variable, an operator's output and a trace's entry."""

    def __init__(self, reader: TensorReader, describer: Describer) -> None:
        self._reader, self._plain = reader, describer.plain

    def _of_unusual(self, tensor: Tensor) -> Value:
        """For a tensor that is sparse, wrapped or on a device."""
        if self._reader.gpus.is_capturing():
            return Value(OPAQUE)
        try:
            with private.without_dispatch_modes():
                parts = [part for _, part in self._reader.plain_parts(tensor)]
                read = self._reader.take(Group(0, 0, [""] * len(parts), parts))
            digests = [entry.data.hex()[:_HEX] for entry in read]
            digest = digests[0] if len(digests) == 1 else self._plain(digests).digest
            return Value(TENSOR, digest, storage(tensor), _type(tensor.dtype, tensor.shape))
        except (UnreadableError, RuntimeError, NotImplementedError, TypeError):
            return Value(OPAQUE)

    def _of_variable(self, tensor: Tensor) -> Value:
        """Of a large contiguous tensor it reads only the start."""
        if not self._reader.is_on_host(tensor):
            return self._of_unusual(tensor)
        strides = layout(tensor)
        size = tensor.nbytes if strides else min(tensor.nbytes, values.MAX_BYTES)
        words = array("q", (tensor.data_ptr(), size, address(strides) if strides else 0))
        digest = self._reader.recorder.digest(words, self._reader.threads()).hex()[:_HEX]
        return Value(TENSOR, digest, storage(tensor), _type(tensor.dtype, tensor.shape))

    def of_object(self, thing: Any) -> Value | None:
        """Returns None unless the object is torch's."""
        kind = type(thing)
        if issubclass(kind, Tensor):
            with private.without_torch_function():
                return self._of_variable(thing)
        if issubclass(kind, torch.Generator):
            return Value(GENERATOR, values.digest(generator_state(thing)), id(thing))
        # Operators show what a model does with its weights, at far less cost.
        return Value(OPAQUE, "", id(thing)) if issubclass(kind, nn.Module) else None

    def of_operator(self, named: Sequence[tuple[str, Any, bool | None]]) -> list[Fields]:
        """Describes an operator's tensors and numbers, with one call of the recorder.

        Each comes with its name and whether it is whole. None stands for "if it fills its storage".
        """
        found: list[Fields] = []
        words: list[int] = []
        layouts, undigested = [], []
        for name, thing, whole in named:
            if not self._reader.is_on_host(thing):
                is_tensor = isinstance(thing, Tensor)
                value = self._of_unusual(thing) if is_tensor else self._plain(thing)
                fills = whole is None and is_tensor and fills_storage(thing)
                found.append(value.named(name, whole=whole or fills))
                continue
            start, size = thing.data_ptr(), thing.nbytes
            layouts.append(strides := layout(thing))
            words += (start, size, address(strides) if strides else 0)
            fields = {
                "kind": TENSOR,
                "name": name,
                "type": _type(thing.dtype, thing.shape),
                "whole": thing.untyped_storage().nbytes() == size if whole is None else whole,
                "storage": storage(thing) if thing.storage_offset() else start,
            }
            found.append(fields)
            undigested.append(fields)
        if words:
            text = self._reader.recorder.digest(array("q", words), self._reader.threads()).hex()
            for at, fields in zip(range(0, len(text), 2 * DIGEST_SIZE), undigested, strict=True):
                fields["digest"] = text[at : at + _HEX]
        return found

    def of_entry(self, entry: Entry) -> Fields:
        if entry.component == LEARNING_RATE and entry.dtype == "float64":
            value = self._plain(array("d", entry.data)[0])
        else:
            is_digest = not entry.raw and not entry.flags & SCALAR
            digest = entry.data if is_digest else self._reader.recorder.digest_bytes(entry.data)
            value = Value(TENSOR, digest.hex()[:_HEX])
        return value.named(entry.name) | {"component": entry.component}
