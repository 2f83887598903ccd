"""Measures the outputs of evaluation row by row, so that batch sizes make no difference."""

import functools
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from twinrun_probe.frameworks.torch import private
from twinrun_probe.record.contents import Contents
from twinrun_probe.record.values import Site, ValueFile, text
from twinrun_probe.session import Session
from twinrun_probe.steps.evaluation import ModelCall

from .shadows import Shadows, is_dense, own_work

_PROJECTIONS = 4
_LARGEST = 1e30


@functools.lru_cache(maxsize=16)
def _directions(length: int, device: torch.device) -> Tensor:
    """Numbers with a mean square of 1 that look random, and are the same in every torch."""
    bits = torch.arange(1, length * _PROJECTIONS + 1, device=device)
    for factor in (0x2C1B3C6D, 0x297A2D39, 0x45D9F3B):
        bits = bits * factor % 2**31
        bits ^= bits >> 15
    return (bits.double() / 2**30 - 1).view(length, _PROJECTIONS) * 3**0.5


def _numbers(precise: Tensor, real: Tensor) -> bytes:
    """As in a twinrun.v1.MeasuredRows. What is not finite, as a mask's value, counts as small."""
    is_ordinary = precise.abs() < _LARGEST
    errors = torch.where(is_ordinary, real - precise, 0).norm(dim=1, keepdim=True)
    rows = torch.where(is_ordinary, precise, precise.sign().nan_to_num(0.5))
    projections = rows @ _directions(rows.shape[1], rows.device)
    numbers = torch.cat([rows.norm(dim=1, keepdim=True), errors, projections], 1)
    return private.host_bytes(numbers.cpu().contiguous())


def projections(precise: Tensor) -> list[float]:
    """As in a twinrun.v1.MeasuredValue."""
    rows = precise.reshape(precise.shape[0] if precise.dim() > 1 else 1, -1)
    rows = torch.where(rows.abs() < _LARGEST, rows, rows.sign().nan_to_num(0.5))
    along = rows @ _directions(rows.shape[1], rows.device)
    across = _directions(rows.shape[0] + 1, rows.device)[1:]
    return [float(rows.norm()), *(along * across).sum(0).tolist()]


def _as_rows(tensor: Tensor, mask: Tensor | None) -> Tensor:
    if tensor.dim() != 3:
        return tensor.reshape(tensor.shape[0] if tensor.dim() else 1, -1)
    if mask is None or mask.shape[0] != tensor.shape[0] or mask.shape[1] < tensor.shape[1]:
        return tensor.flatten(0, 1)
    return tensor[mask[:, -tensor.shape[1] :].to(tensor.device) != 0]


class Rows:
    """It is the `CallObserver` of the evaluation. Without shadows it only follows the tokens."""

    def __init__(
        self, session: Session, contents: Callable[[], Contents], shadows: Shadows | None
    ) -> None:
        self._contents, self._shadows = contents, shadows
        self.file = ValueFile(session.link, ".trace-rows")
        self.calls = 0
        # Called with each call's number and token before it runs, and with its number and outputs.
        self.before_call: Callable[[int, int], object] = lambda *_: None
        self.on_output: Callable[[int, Tensor], object] = lambda *_: None
        # A checksum of each sequence that `generate` has made so far.
        self._sequences: list[int] = []

    def _tensors(self, value: object) -> list[tuple[str, Tensor]]:
        contents = self._contents()
        contents.add("output", value)
        return [(name, one) for name, one in contents.tensors if is_dense(one) and one.numel()]

    def _note_tokens(self, call: ModelCall, given: object, token: int) -> None:
        """The last column of the first matrix of integers holds each sequence's newest token."""
        if token == 0:
            self._sequences = []
        matrices = (one for _, one in self._tensors(given) if one.dim() == 2)
        tokens = next((one for one in matrices if one.dtype is torch.int64), None)
        if token > 0 and tokens is not None:
            with own_work():
                newest = tokens[:, -1].tolist()
            before = self._sequences or [0] * len(newest)
            pairs = zip(newest, before, strict=False)
            self._sequences = [zlib.crc32(str(one).encode(), known) for one, known in pairs]
            digests = text(bytes(one & 0xFF for one in self._sequences))
            self.file.write(step=call.step, token=token, sequences=digests)

    def before(self, call: ModelCall, arguments: tuple[Sequence[object], Any], token: int) -> None:
        self.calls += 1
        self.before_call(self.calls, token)
        named = arguments[1] or {}
        mask = named.get("attention_mask")
        has_mask = isinstance(mask, Tensor) and is_dense(mask) and mask.dim() == 2
        call.observed = {"call": self.calls, "token": token, "mask": mask if has_mask else None}
        if self._shadows is None and token > 0:
            self._note_tokens(call, named.get("input_ids", arguments), token - 1)

    def generated(self, call: ModelCall, output: object, tokens: int) -> None:
        if self._shadows is None:
            self._note_tokens(call, output, tokens)

    def read(self, call: ModelCall, output: object) -> None:
        if self._shadows is None or call.observed is None:
            return
        kind, place, _ = call.label.split("\t")
        file, _, line = place.rpartition(":")
        mask, rows = call.observed.pop("mask"), []
        for name, tensor in self._tensors(output):
            # The keys and values that a language model keeps are no result.
            if "past_key_values" in name:
                continue
            with own_work():
                precise, real = (_as_rows(one, mask) for one in self._shadows.pair(tensor))
                shape = {"shape": list(tensor.shape), "row_length": precise.shape[1]}
                site = self.file.site(Site(f"{name} of {kind}", file, int(line or 0)))
                rows.append({"site": site, "numbers": text(_numbers(precise, real)), **shape})
                self.on_output(call.observed["call"], tensor)
        call.observed = [one | call.observed for one in rows]

    def recorded(self, call: ModelCall) -> None:
        if isinstance(call.observed, list) and not call.flags:
            self.file.write(step=call.step, rows=call.observed)
