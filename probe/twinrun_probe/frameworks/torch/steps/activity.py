"""What a thread has done since its last step: module calls, losses and backward passes."""

import weakref

from torch import Tensor, nn

from twinrun_probe.frameworks.torch.tensors.reader import TensorReader
from twinrun_probe.record.entries import AUXILIARY, INPUT, LOSS, Entry, blob

# A step names this many module calls and this many losses. The rest are folded into one digest of
# each, so that a loop which never steps uses no more memory.
_NAMED_PER_STEP = 1024


class Call:
    """An outermost module call. It counts as an input once a backward pass reaches it."""

    __slots__ = ("counted", "entries", "generators", "kind", "root", "start_state", "tick")

    def __init__(self, kind: str, tick: int, entries: list[Entry]) -> None:
        self.kind, self.tick, self.entries = kind, tick, entries
        self.counted = False
        # The model that the module is a part of. Weak, since the autograd graph holds this call.
        self.root: weakref.ref[nn.Module] | None = None
        # If no step has recorded that model yet: its state, and the generators', before the call.
        self.start_state: list[Entry] | None = None
        self.generators: list[Entry] = []


class Activity:
    """It grows until a step ends, and then gives that step its inputs and losses."""

    def __init__(self, reader: TensorReader) -> None:
        self._reader = reader
        self.backwards = 0
        self.spent_ns = 0
        self.calls: list[Call] = []
        self.scaler: list[Entry] = []
        # From before the first backward pass.
        self.generators: list[Entry] = []
        # Tensors that no step has recorded yet, by id, with their state before any update. The
        # entries' names are suffixes for the tensor's.
        self.start_state: dict[int, tuple[Tensor, list[Entry]]] = {}
        # This rank's own, by the tensor's id. The entries' names are suffixes for the tensor's.
        self.local_gradients: dict[int, list[Entry]] = {}
        self.metrics: dict[str, Entry] = {}
        self._losses: list[Entry] = []
        self._folded = {INPUT: b"", LOSS: b""}

    def add_call(self, call: Call) -> None:
        if len(self.calls) < _NAMED_PER_STEP:
            self.calls.append(call)
        else:
            self._fold(INPUT, call.entries)

    def add_loss(self, loss: Tensor, *, auxiliary: bool) -> None:
        entries = self._reader.take_scalar(LOSS, AUXILIARY if auxiliary else 0, "loss", loss)
        if len(self._losses) < _NAMED_PER_STEP:
            self._losses += entries
        else:
            self._fold(LOSS, entries)

    def has_loss(self) -> bool:
        return bool(self._losses)

    def _fold(self, component: int, entries: list[Entry]) -> None:
        data = b"".join(entry.data for entry in entries)
        self._folded[component] = self._reader.recorder.digest_bytes(self._folded[component] + data)

    def remember(self, tensor: Tensor, entries: list[Entry]) -> None:
        """Keeps part of a tensor's state from before the update, unless it has that part."""
        known = self.start_state.setdefault(id(tensor), (tensor, []))[1]
        have = {(entry.component, entry.name) for entry in known}
        known += [entry for entry in entries if (entry.component, entry.name) not in have]

    def absorb(self, later: "Activity") -> None:
        """Continues this with one that followed it."""
        self.backwards += later.backwards
        self.spent_ns += later.spent_ns
        self.calls += later.calls
        self.scaler = self.scaler or later.scaler
        self._losses += later._losses
        self.local_gradients |= later.local_gradients
        self.metrics |= later.metrics
        for tensor, entries in later.start_state.values():
            self.remember(tensor, entries)
        for component, digest in later._folded.items():
            self._folded[component] += digest

    def entries(self) -> list[Entry]:
        """The scaler, metrics, inputs and losses, named in the order that they came."""
        entries = [*self.scaler, *self.metrics.values()]
        if len(self.calls) == 1 and len(self._losses) == 1:
            return entries + self.calls[0].entries + self._losses
        self.calls.sort(key=lambda call: call.tick)
        for number, call in enumerate((call for call in self.calls if call.entries), 1):
            if number == 1:
                entries += call.entries
            else:
                suffix = f" of call {number} ({call.kind})"
                entries += [entry.renamed(entry.name + suffix) for entry in call.entries]
        for number, loss in enumerate(self._losses, 1):
            entries.append(loss if number == 1 else loss.renamed(f"loss#{number}"))
        for component, digest in self._folded.items():
            if digest:
                entries.append(blob(component, 0, f"those after {_NAMED_PER_STEP}", digest))
        return entries
