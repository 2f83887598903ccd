"""Turns torch's tensors and generators into the entries of a trace."""

import ctypes
from array import array
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from twinrun_probe.frameworks.torch import private
from twinrun_probe.link import Link
from twinrun_probe.record import generators
from twinrun_probe.record.contents import Contents
from twinrun_probe.record.entries import RNG, SCALAR, Awaited, Entry, Group, HostPart, SlotOf
from twinrun_probe.record.recorder import DEVICE, DIGEST_SIZE, HOST, VERBATIM, Reading, Recorder

from .gpus import Gpus
from .memory import InPlaceGroup, dtype_name, has_its_data, layout

_PLAIN_TYPES = (Tensor, nn.Parameter)
_CAN_HOLD_NAN = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class UnreadableError(Exception):
    """The tensor has no data that the probe can reach."""


class TensorReader:
    """It is torch's `Tensors`, and that protocol describes the methods that say nothing here."""

    tensor_type: type = Tensor
    weight_type: type = nn.Parameter
    model_type: type = nn.Module

    def __init__(self, link: Link, recorder: Recorder) -> None:
        self.link, self.recorder = link, recorder
        self.gpus = gpus = Gpus(link, recorder)
        self.keep_until_read, self.gpu_streams = gpus.keep_until_read, gpus.streams
        self.threads = torch.get_num_threads

    def contents(self, **options: bool) -> Contents:
        return Contents(self, self.recorder, self.link.config["root"], **options)

    def device_of(self, tensor: Tensor) -> int | None:
        """The number of the device where the recorder can read the tensor as it lies, if any."""
        # Tensors with no memory of their own, as under vmap, raise or have a null address.
        try:
            if (
                type(tensor) not in _PLAIN_TYPES
                or (tensor.is_nested or tensor.is_quantized or tensor.is_conj() or tensor.is_neg())
                or tensor.layout is not torch.strided
                or not has_its_data(tensor)
            ):
                return None
        except RuntimeError:
            return None
        if tensor.is_cpu:
            return HOST
        return self.gpus.device(tensor.get_device()) if tensor.is_cuda else None

    def is_on_host(self, tensor: Tensor) -> bool:
        return self.device_of(tensor) == HOST

    def _head(self, tensor: Tensor) -> int:
        return (self.device_of(tensor) or 0) * DEVICE

    def plain_parts(self, tensor: Tensor, *, on_host: bool = False) -> Iterator[tuple[str, Tensor]]:
        """Tensors that the recorder can read, and that together hold all of this one's data.

        Each has a suffix for its name. They stay on a GPU where they can, unless `on_host`.
        """
        if self.is_on_host(tensor) if on_host else self.device_of(tensor) is not None:
            yield "", tensor
        elif nn.parameter.is_lazy(tensor):
            return
        elif (inner := private.inner_tensors(tensor)) is not None:
            for suffix, part in inner:
                for rest, plain in self.plain_parts(part, on_host=on_host):
                    yield suffix + rest, plain
        elif private.is_all_zeros_without_storage(tensor):
            yield "", torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
        elif tensor.is_meta or not has_its_data(tensor):
            reason = "it is on the meta device" if tensor.is_meta else "it has no storage"
            raise UnreadableError(reason)
        else:
            plain = tensor.detach().as_subclass(Tensor).resolve_conj().resolve_neg()
            if not (plain.is_cpu or plain.is_cuda):
                reason = "twinrun has no kernel for it"
                self.link.observe("HOST_COPY", subject=str(plain.device), detail=reason)
            if on_host or self.device_of(plain) is None:
                plain = plain.cpu()
            if self.device_of(plain) is None:
                raise UnreadableError(f"it is a {type(tensor).__name__}")
            yield "", plain

    def _named_parts(
        self, name: str, tensor: Tensor, on_host: bool = False
    ) -> list[tuple[str, Tensor]]:
        try:
            return [(name + end, part) for end, part in self.plain_parts(tensor, on_host=on_host)]
        except (UnreadableError, RuntimeError, NotImplementedError) as error:
            self.link.report_skipped(name, str(error).partition("\n")[0])
            return []

    def _digests(self, tensors: list[Tensor]) -> list[bytes | Awaited]:
        words: list[int] = []
        layouts = []
        for tensor in tensors:
            layouts.append(strides := layout(tensor))
            words += (tensor.data_ptr(), tensor.nbytes, strides.buffer_info()[0] if strides else 0)
        if all(tensor.is_cpu for tensor in tensors):
            digests = self.recorder.digest(array("q", words), self.threads())
            return [digests[at : at + DIGEST_SIZE] for at in range(0, len(digests), DIGEST_SIZE)]
        entries = array("q")
        for i, tensor in enumerate(tensors):
            entries.extend((self._head(tensor), *words[3 * i : 3 * i + 3]))
        reading = Reading(self.recorder, entries, self.threads(), self.gpu_streams())
        return [Awaited(reading, i, DIGEST_SIZE) for i in range(len(tensors))]

    def _take_each(self, group: Group) -> list[list[Entry]]:
        found: list[list[Entry]] = []
        waiting: list[tuple[list[Entry], str, Tensor]] = []

        def digest_waiting() -> None:
            digests = self._digests([tensor for _, _, tensor in waiting])
            for (own, name, t), digest in zip(waiting, digests, strict=True):
                dtype = dtype_name(t.dtype)
                own.append(Entry(group.component, group.flags, name, dtype, t.shape, digest))
            waiting.clear()

        for name, tensor in zip(group.names, group.tensors, strict=True):
            found.append([])
            if self.device_of(tensor) is not None:
                waiting.append((found[-1], name, tensor))
                continue
            parts = self._named_parts(name, tensor)
            waiting += [(found[-1], *part) for part in parts]
            # A copy from a device is digested at once, so that the host never holds several.
            if any(part.is_cpu for _, part in parts):
                digest_waiting()
        if waiting:
            digest_waiting()
        return found

    def take(self, group: Group) -> list[Entry]:
        tensors = group.tensors
        if len(tensors) == 1 and self.is_on_host(tensors[0]) and tensors[0].is_contiguous():
            return [self.take_usual(group.component, group.names[0], tensors[0], group.flags)]
        return [entry for entries in self._take_each(group) for entry in entries]

    def take_unnamed(self, component: int, tensors: Sequence[Tensor | None]) -> list[list[Entry]]:
        """The entries of each tensor. Their names are suffixes for the name that it gets later."""
        present = [tensor for tensor in tensors if tensor is not None]
        read = iter(self._take_each(Group(component, 0, [""] * len(present), present)))
        return [[] if tensor is None else next(read) for tensor in tensors]

    def take_usual(self, component: int, name: str, tensor: Tensor, flags: int = 0) -> Entry:
        """As `take`, and quicker, for a contiguous tensor that is on the host."""
        words = array("q", (tensor.data_ptr(), tensor.nbytes, 0))
        digest = self.recorder.digest(words, self.threads())
        return Entry(component, flags, name, dtype_name(tensor.dtype), tensor.shape, digest)

    def take_scalar(self, component: int, flags: int, name: str, tensor: Tensor) -> list[Entry]:
        """The bits of a one-element tensor. A larger one is digested."""
        is_plain = self.device_of(tensor) is not None
        parts = [(name, tensor)] if is_plain else self._named_parts(name, tensor)
        if len(parts) != 1 or parts[0][1].numel() != 1:
            return self.take(Group(component, flags, [n for n, _ in parts], [t for _, t in parts]))
        plain = parts[0][1]
        value: bytes | Awaited
        if plain.is_cpu:
            value = private.host_bytes(plain)
        else:
            entry = array("q", (VERBATIM + self._head(plain), plain.data_ptr(), plain.nbytes, 0))
            value = Awaited(Reading(self.recorder, entry, 1, self.gpu_streams()), 0, plain.nbytes)
        return [Entry(component, flags | SCALAR, name, dtype_name(plain.dtype), (), value)]

    def take_generators(self) -> list[Entry]:
        states = [("torch", private.generator_state()), *generators.states()]
        # A GPU has no generator until the script has started CUDA.
        if torch.cuda.default_generators and torch.cuda.is_initialized():
            for index, generator in enumerate(torch.cuda.default_generators):
                states.append((f"torch.cuda:{index}", private.host_bytes(generator.get_state())))
        return [Entry(RNG, 0, name, "bytes", (), state, True) for name, state in states]

    def in_place(self, group: Group, slot_of: SlotOf) -> InPlaceGroup | None:
        if None in map(self.device_of, group.tensors):
            return None
        named = zip(group.names, group.tensors, strict=True)
        heads = [slot_of(name, dtype_name(t.dtype), t.shape) + self._head(t) for name, t in named]
        return InPlaceGroup(group, heads)

    def host_parts(self, name: str, tensor: Any) -> Iterator[HostPart]:
        for part_name, part in self._named_parts(name, tensor, on_host=True):
            whole = part.detach().contiguous()
            data = (ctypes.c_char * whole.nbytes).from_address(whole.data_ptr())
            yield HostPart(part_name, dtype_name(part.dtype), part.shape, data, whole)

    def has_nan(self, part: HostPart) -> bool:
        if part.tensor.dtype not in _CAN_HOLD_NAN or not part.tensor.numel():
            return False
        # The pieces are too small for torch to use its threads, which are gone in a forked child.
        return any(bool(piece.max().isnan()) for piece in part.tensor.view(-1).split(32_000))

    @private.hidden_from_compiler
    def as_number(self, tensor: Any) -> float | None:
        # A replay must not take this for the script's work. A subclass needs its own dispatch.
        hidden = private.without_dispatch_modes if type(tensor) is Tensor else nullcontext
        with private.without_torch_function(), hidden():
            return float(tensor.detach()) if tensor.numel() == 1 else None

    def members(self, model: Any, path: str, *, attributes: bool) -> Iterator[tuple[str, object]]:
        for holder in private.holders(model, path + "."):
            for name, tensor in (*holder.parameters.items(), *holder.buffers.items()):
                yield holder.prefix + name, tensor
        for prefix, part in model.named_modules() if attributes else ():
            for name, item in vars(part).items():
                if name not in private.MEMBER_TABLES:
                    yield ".".join(filter(None, (path, prefix, name))), item
