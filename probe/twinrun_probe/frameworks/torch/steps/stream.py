"""Gathers the record of a step from what the thread has done and from the models' state."""

import dataclasses
import functools
import weakref
from collections.abc import Sequence

from torch import Tensor
from torch.optim import Optimizer

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.models import optimizers
from twinrun_probe.frameworks.torch.models.models import Models, StepTensors
from twinrun_probe.frameworks.torch.models.optimizers import Settings
from twinrun_probe.frameworks.torch.models.registry import Registry
from twinrun_probe.frameworks.torch.tensors.reader import TensorReader
from twinrun_probe.link import perf_counter_ns
from twinrun_probe.record.entries import CARRIED, CLUE, GRADIENT, OPTIONAL, PARAMETER, Entry, Group
from twinrun_probe.record.weights import Weights
from twinrun_probe.steps.recording import Recording, Step, Stream, is_round_step

from .activity import Activity

# State from before a model's first update. A pool's worker that trains one model twice has it
# only the first time, so it is optional.
_START = CARRIED | OPTIONAL


@dataclasses.dataclass(slots=True)
class Update:
    """What changed the weights in a step."""

    trained: list[Tensor]
    # The one that was stepped, then any that it stepped in turn. A hand-written loop has none.
    optimizers: Sequence[Optimizer] = ()
    settings: Sequence[Settings] = ()
    # By the tensor's id, where `.grad` does not last until the step. Names are suffixes.
    gradients: dict[int, list[Entry]] | None = None
    generators: Sequence[Entry] = ()


class TorchStream(Stream):
    """A stream with the modules and optimizers that it has recorded."""

    reader: TensorReader

    def __init__(self, recording: Recording, reader: TensorReader, registry: Registry) -> None:
        super().__init__(recording, reader)
        self.models = Models(reader, registry, pooled=self.pooled, in_thread=self.in_thread)
        self._registry = registry
        # The registry's tick when the last step was described.
        self.last_tick = -1
        self._last_optimizers: list[weakref.ref[Optimizer]] = []
        self._last_names: dict[int, str] = {}
        self._last_trained: dict[int, weakref.ref[Tensor]] = {}

    def first_model(self) -> str:
        return self.models.first_label

    def has_trained(self, tensors: list[Tensor]) -> bool:
        """Whether the last hand-written step of a pooled stream trained any of the tensors."""
        return any((ref := self._last_trained.get(id(t))) and ref() is t for t in tensors)

    def _start_state(self, activity: Activity, names: dict[int, str]) -> list[Entry]:
        found: dict[tuple[int, str], Entry] = {}

        def add(prefix: str, entries: list[Entry]) -> None:
            for entry in entries:
                name = prefix + entry.name
                found.setdefault((entry.component, name), entry.renamed(name, _START))

        for call in activity.calls:
            if call.start_state is not None and call.root and (root := call.root()) is not None:
                model = self.models.enrol(root)
                add(model.label + ".", call.start_state)
                self.models.claim_parts(model)
        for key, name in names.items() if activity.start_state else ():
            if key in activity.start_state:
                add(name, activity.start_state[key][1])
        return list(found.values())

    def _add_state(
        self, entries: list[Entry], activity: Activity, update: Update, tensors: StepTensors
    ) -> list[Group]:
        """Adds what has been read already, and returns what has not."""
        names, own = tensors.listed.names, tensors.trained
        for key, read in activity.local_gradients.items():
            if key in names:
                suffix = " before the ranks averaged it"
                entries += [e.renamed(names[key] + e.name + suffix, CLUE) for e in read]
        gradients = Group(GRADIENT, 0, [], [])
        for name, tensor in zip(own.names, own.tensors, strict=True):
            if update.gradients is not None:
                entries += [e.renamed(name + e.name) for e in update.gradients.get(id(tensor), ())]
            elif (gradient := tensor.grad) is not None:
                gradients.names.append(name)
                gradients.tensors.append(gradient)
        kept, read = optimizers.state(self.reader, update.optimizers, own.tensors, own.names, 0)
        entries += read
        entries += self.recording.take_watched(self.reader)
        idle = self.models.idle(tensors.models, names, all_of_them=is_round_step(self.steps + 1))
        return [gradients, kept, *tensors.listed.groups(), *idle]

    def _content_order(self, activity: Activity, tensor: Tensor) -> tuple[object, ...]:
        """Orders bare tensors by contents, since an optimizer's order can follow addresses."""
        before = activity.start_state.get(id(tensor), (tensor, []))[1]
        (after,) = self.reader.take_unnamed(PARAMETER, [tensor])
        return tuple(tensor.shape), [e.data for e in before], [e.data for e in after]

    def describe(self, activity: Activity, update: Update) -> Step:
        """The step's groups are live tensors, so it must be written before the script goes on."""
        since_ns = perf_counter_ns() - activity.spent_ns
        entries = activity.entries()
        called = [root for c in activity.calls if c.root and (root := c.root()) is not None]
        order = functools.partial(self._content_order, activity) if update.optimizers else None
        # A step with no optimizer may be written later than this, under another number.
        is_full = self.recording.is_full_step(self.steps + 1) or not update.optimizers
        tensors = self.models.step_tensors(called, update.trained, order, for_state=is_full)
        names = tensors.listed.names
        self.last_tick, self._last_names = self._registry.tick(), tensors.names
        self._last_optimizers = list(map(weakref.ref, update.optimizers))
        if self.pooled and not update.optimizers:
            self._last_trained = {id(tensor): weakref.ref(tensor) for tensor in update.trained}

        if self.steps == 0:
            self.sharded = any(map(private.is_shard, tensors.trained.tensors))
        for settings in update.settings:
            entries += settings.entries(names)
        entries += update.generators
        groups = self._add_state(entries, activity, update, tensors) if is_full else []
        for listener in self.recording.state_listeners:
            listener(groups, bool(update.optimizers))

        first = [call for call in activity.calls if call.start_state is not None]
        if not first and not activity.start_state:
            return Step(activity.generators, [], entries, groups, since_ns)
        generators = first[0].generators if first else activity.generators
        return Step(generators, self._start_state(activity, names), entries, groups, since_ns)

    def last_state(self, *, threads_are_done: bool) -> tuple[list[Entry], list[Weights]]:
        entries, weights = self.models.closing(threads_are_done=threads_are_done)
        alive = [found for ref in self._last_optimizers if (found := ref()) is not None]
        if alive and len(alive) == len(self._last_optimizers):
            tensors = [t for t in optimizers.parameters(alive[0]) if id(t) in self._last_names]
            names = [self._last_names[id(tensor)] for tensor in tensors]
            kept, read = optimizers.state(self.reader, alive, tensors, names, OPTIONAL)
            entries += self.reader.take(kept) + read
        return entries, weights
