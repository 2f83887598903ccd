"""Describes how tensors lie in memory, in the words of the recorder's C ABI."""

import functools
import operator
from array import array

import torch
from torch import Tensor

from twinrun_probe.record.entries import Group
from twinrun_probe.record.recorder import address

_form = operator.attrgetter("shape", "dtype")


@functools.cache
def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def has_its_data(tensor: Tensor) -> bool:
    """False for a storage that was freed under its tensor, as FSDP does."""
    # Such a tensor's address is its offset from null.
    offset = tensor.storage_offset()
    return tensor.data_ptr() != (offset and offset * tensor.element_size()) or not tensor.numel()


def layout(tensor: Tensor) -> "array[int] | None":
    """The layout field of a twinrun_tensor."""
    if tensor.is_contiguous():
        return None
    return array("q", (tensor.element_size(), tensor.dim(), *tensor.shape, *tensor.stride()))


class InPlaceGroup:
    """A group as twinrun_entry words, which are kept while only its tensors' addresses change."""

    def __init__(self, group: Group, heads: list[int]) -> None:
        """`heads` are the first words of the entries."""
        tensors = group.tensors
        self._names = group.names
        self._layouts = [layout(tensor) for tensor in tensors]
        # Only complex tensors, and strided views of their parts, are conjugated or negated lazily.
        self._unusual = any(self._layouts) or any(map(Tensor.is_complex, tensors))
        self._forms = self._read_forms(tensors)
        self._addresses = list(map(Tensor.data_ptr, tensors))
        self._kinds = self._read_kinds(tensors)
        self.words = array("q")
        for head, tensor, strides in zip(heads, tensors, self._layouts, strict=True):
            where = address(strides) if strides else 0
            self.words.extend((head, tensor.data_ptr(), tensor.nbytes, where))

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
            if doubtful and not all(map(has_its_data, tensors)):
                return False
            if self._read_kinds(tensors) != self._kinds:
                return False
            self._addresses = addresses
            self.words[1::4] = array("q", addresses)
        return True
