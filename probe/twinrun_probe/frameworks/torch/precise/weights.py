"""Lets side B go on from side A's weights, so that rounding cannot grow from step to step.

Side A writes all of its weights' values in sorted order, with no names or places. Side B moves each
of its own to the nearest of those. That needs no map between the two models.
"""

import contextlib
import ctypes
import os
import struct
from typing import BinaryIO

import torch
from torch import Tensor

from twinrun_probe.link import Link

from .shadows import Shadows

# The worker uploads no more than 256 MiB of a file.
_BUDGET = 240 << 20
# The first half of the budget lasts this many steps, and each half of the rest twice as many again.
_STEPS_OF_FIRST_HALF = 2000
# A weight moves by no more than this share of its size.
_FURTHEST = 2.0**-10
# The nearest value is surely the right one if the gap round the weight is this many times wider.
_CLEAR = 4
_FLOAT64_NOISE = 2.0**-40
# A step's number, and how many doubles follow.
_HEADING = struct.Struct("<qq")


def _memory(tensor: Tensor) -> "ctypes.Array[ctypes.c_char]":
    return (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())


class Weights:
    """Its methods run under `own_work`, after a step, with the tensors that the step changed."""

    def __init__(self, link: Link, shadows: Shadows) -> None:
        self._folder, self._shadows = link.folder, shadows
        self._written = self._last_step = self._offset = 0
        self._may_give = True

    def _is_due(self, step: int, size: int) -> bool:
        left = _BUDGET - self._written
        halvings = (_BUDGET // max(left, 1)).bit_length() - 1
        apart = size * _STEPS_OF_FIRST_HALF * 2 * 4**halvings / _BUDGET
        return size + _HEADING.size <= left and step - self._last_step >= apart

    def give(self, step: int, tensors: list[Tensor]) -> None:
        count = sum(tensor.numel() for tensor in tensors)
        if not (self._may_give and count and self._is_due(step, 8 * count)):
            return
        values = torch.cat([self._shadows.read(one).flatten().cpu() for one in tensors]).sort()[0]
        # Of several ranks, the first to get here gives them.
        flags = os.O_WRONLY | os.O_APPEND | (0 if self._written else os.O_CREAT | os.O_EXCL)
        self._may_give = False
        with contextlib.suppress(FileExistsError):
            with open(os.open(os.path.join(self._folder, "weights"), flags, 0o600), "ab") as file:
                self._written += file.write(_HEADING.pack(step, count))
                self._written += file.write(_memory(values))
            self._last_step, self._may_give = step, True

    def _read(self, file: BinaryIO, step: int) -> Tensor | None:
        file.seek(self._offset)
        if len(heading := file.read(_HEADING.size)) < _HEADING.size:
            return None
        given_at, count = _HEADING.unpack(heading)
        if given_at != step:
            return None
        values = torch.empty(count, dtype=torch.float64, device="cpu")
        self._offset += _HEADING.size + values.nbytes
        return values if file.readinto(_memory(values)) == values.nbytes else None  # type: ignore[attr-defined]

    def take(self, step: int, tensors: list[Tensor]) -> bool:
        """Returns whether nearly all weights are now the other side's."""
        if not os.path.exists(path := os.path.join(self._folder, "given-weights")):
            return False
        with open(path, "rb") as file:
            if (values := self._read(file, step)) is None:
                return False
        unsure = 0
        for tensor in tensors:
            shadow = self._shadows.writable(tensor)
            own = shadow.cpu().contiguous()
            above = torch.searchsorted(values, own).clamp_(max=len(values) - 1)
            higher, lower = values[above], values[(above - 1).clamp_(min=0)]
            nearest = torch.where(higher - own < own - lower, higher, lower)
            moved, size = (nearest - own).abs(), own.abs() + own.abs().mean()
            is_near = moved <= _FURTHEST * size
            is_clear = (_CLEAR * moved <= higher - lower) | (own > higher) | (own < lower)
            unsure += int((~(is_near & is_clear) & (moved > _FLOAT64_NOISE * size)).sum())
            shadow.copy_(torch.where(is_near, nearest, own))
        return 100 * unsure <= len(values)
