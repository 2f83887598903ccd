"""The models of one stream: which modules and bare tensors it records, and under what names."""

import collections
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch import Tensor, nn

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.boundary import unseen
from twinrun_probe.frameworks.torch.private import Holder
from twinrun_probe.frameworks.torch.tensors.reader import TensorReader
from twinrun_probe.record import weights
from twinrun_probe.record.entries import AUXILIARY, OPTIONAL, PARAMETER, Entry, Group, blob
from twinrun_probe.record.weights import Weights

from .registry import Registration, Registry
from .tensor_list import Structure, TensorList

# Modules that take no part in a step are recorded all the same, since one may be a moving average.
# Up to this many are recorded at each step, and all of them at every round step.
_IDLE_EACH_STEP = 4
# The closing record holds this many of the models, and of the bare tensors, that the script has
# finished with. A script may make new ones without end.
_KEPT_PAST_MODELS = 64
_KEPT_PAST_TENSORS = 16
# A loop may alternate between several sets of models, as a GAN's does.
_KEPT_LISTS = 8


class Model:
    """A root module that the stream records."""

    def __init__(self, module: nn.Module, label: str, tick: int) -> None:
        self.label, self.tick = label, tick
        self.module = weakref.ref(module)
        self.trained = False

    def look(self) -> list[Holder]:
        module = self.module()
        return [] if module is None else private.holders(module, self.label + ".")


class StepTensors:
    """The models and tensors that take part in a step."""

    def __init__(self, models: list[Model], listed: TensorList, trained: list[Tensor]) -> None:
        self.models = models
        self.listed = listed
        self.structure = Structure(m for model in models if (m := model.module()) is not None)
        # The trained tensors: their names by id, and a group of them in their models' order.
        self.names = {id(tensor): listed.names[id(tensor)] for tensor in trained}
        tensors = [tensor for tensor in listed.parameters.tensors if id(tensor) in self.names]
        self.trained = Group(PARAMETER, 0, [self.names[id(t)] for t in tensors], tensors)


class LastState(NamedTuple):
    """What the closing record holds of one model."""

    tick: int
    entries: list[Entry]
    # None for a model that was not trained.
    weights: Weights | None


class Models:
    """Names each model at its first step. The caller holds the recording's lock."""

    def __init__(
        self, reader: TensorReader, registry: Registry, *, pooled: bool, in_thread: bool
    ) -> None:
        self.link, self._reader, self._registry = reader.link, reader, registry
        self._pooled = pooled
        self._in_thread = in_thread
        # By the module's id: those that have taken part in a step, and those that have not.
        self._live: dict[int, Model] = {}
        self._idle: dict[int, Model] = {}
        self._past: list[LastState] = []
        self._lists: dict[tuple[int, ...], StepTensors] = {}
        self._labels: collections.Counter[str] = collections.Counter()
        self._first: Registration | None = None
        self._bare: dict[int, tuple[str, Tensor]] = {}
        self._bare_count = 0
        self.first_label = "tensors"

    def enrol(self, module: nn.Module) -> Model:
        model = self._live.get(id(module))
        if model is None or model.module() is not module:
            kind = private.class_name(module)
            if not self._labels:
                self.first_label, self._first = kind, self._registry.modules.get(id(module))
            self._labels[kind] += 1
            label = kind if self._labels[kind] == 1 else f"{kind}#{self._labels[kind]}"
            model = self._live[id(module)] = Model(module, label, self._registry.tick())
            if self._idle.pop(id(module), None) is None:
                self._registry.when_dying(module, self._keep_last_state)
        return model

    def claim_parts(self, model: Model) -> None:
        """Marks the model's modules as recorded, so that calls to them need no search."""
        if (module := model.module()) is not None:
            for key in private.parts_of(module):
                if (known := self._registry.modules.get(key)) is not None:
                    known.root = weakref.ref(module)

    def _last_state(self, model: Model, holders: list[Holder], known: dict[int, str]) -> LastState:
        """`known` are tensors that are recorded with another model. This one's are added."""
        self._reader.gpus.settle()
        # They are optional, since a shared tensor goes with whichever of two models died first.
        entries = TensorList(OPTIONAL, known).add(holders).take(self._reader)
        if not model.trained:
            return LastState(model.tick, entries, None)
        # An optional entry may be missing, so this list shows a tensor that only one run has.
        held = [
            (h, name, t) for h in holders for name, t in (*h.parameters.items(), *h.buffers.items())
        ]
        names = " ".join(h.prefix + name for h, name, _ in held).encode(errors="replace")
        label = f"{model.label} (which tensors it has)"
        entries.append(blob(PARAMETER, OPTIONAL | AUXILIARY, label, names))
        saved = [
            (h.prefix + n, t) for h, n, t in held if t is not None and n not in h.unsaved_buffers
        ]
        final = weights.read(self.link, self._reader, model.label, saved)
        return LastState(model.tick, entries, final)

    @unseen
    def _keep_last_state(self, module: nn.Module) -> None:
        """Keeps the last state of a model that goes before the process does, as one in main() does.

        Garbage collection calls this, so it takes no lock.
        """
        idle = self._idle.pop(id(module), None)
        model = idle or self._live.pop(id(module), None)
        if idle is None:
            self._lists = {}  # They would keep its tensors alive.
        if model is None or not (idle or model.trained):
            return
        if self._reader.gpus.is_capturing():
            self.link.report_skipped(
                f"the last state of {model.label}", "a CUDA graph was being captured"
            )
            return
        # What another model goes on training would be caught at an accidental moment.
        others = TensorList()
        for other in list(self._live.values()):
            others.add(other.look() if other.trained else ())
        holders = private.holders(module, model.label + ".")
        with private.without_dispatch_modes():
            last = self._last_state(model, holders, others.names)
        self._past = sorted([*self._past, last], key=lambda past: past.tick)[-_KEPT_PAST_MODELS:]

    def _owners(self, tensors: list[Tensor]) -> list[Model]:
        """The models that hold the tensors, which are enrolled if need be."""
        wanted = {id(tensor) for tensor in tensors} - self._bare.keys()

        def candidates() -> Iterator[nn.Module | None]:
            yield from [model.module() for model in list(self._live.values())]
            # A thread's model may be one of a list whose other members other threads are training.
            if wanted and not self._in_thread:
                roots = self._registry.roots(afresh=True)
                yield from sorted(roots, key=lambda root: -len(private.parts_of(root)))

        found = []
        for module in candidates():
            if module is None or not wanted:
                continue
            if held := wanted & TensorList().add(private.holders(module, "")).names.keys():
                wanted.difference_update(held)
                found.append(self.enrol(module))
                found[-1].trained = True
        return found

    def step_tensors(
        self,
        called: list[nn.Module],
        trained: list[Tensor],
        order: Callable[[Tensor], Any] | None,
        *,
        for_state: bool,
    ) -> StepTensors:
        """`order` is for naming new bare tensors. Without it they are named in the order given.

        Unless it is `for_state`, only the trained tensors' names are sure to be up to date.
        """
        key = (*map(id, called), *map(id, trained))
        found = self._lists.get(key)
        if found is not None and (not for_state or found.structure.is_unchanged()):
            return found
        models = {*map(self.enrol, called), *self._owners(trained)}
        ordered = sorted(models, key=lambda model: model.tick)
        listed = TensorList().add(holder for model in ordered for holder in model.look())
        if bare := [tensor for tensor in trained if id(tensor) not in listed.names]:
            if order is not None and any(id(tensor) not in self._bare for tensor in bare):
                bare.sort(key=order)
            self._add_bare(listed, bare)
        if len(self._lists) >= _KEPT_LISTS:
            self._lists = {}
        found = self._lists[key] = StepTensors(ordered, listed, trained)
        return found

    def forget_bare(self) -> None:
        """For a loop that makes new tensors at each step, so that they get the same names."""
        self._bare, self._bare_count, self._lists = {}, 0, {}

    def _add_bare(self, listed: TensorList, tensors: list[Tensor]) -> None:
        """Adds tensors that no module holds, naming new ones in the order given."""
        for tensor in tensors:
            if id(tensor) not in self._bare:
                self._bare_count += 1
                taken = {name for name, _ in self._bare.values()}
                name = _global_name(tensor, taken) or f"tensor#{self._bare_count}"
                self._bare[id(tensor)] = (name, tensor)
        current = {id(tensor) for tensor in tensors}
        for key in [key for key in self._bare if key not in current][:-_KEPT_PAST_TENSORS]:
            del self._bare[key]
        listed.add([Holder("", dict(v for k, v in self._bare.items() if k in current), {}, set())])

    def _idle_label(self, module: nn.Module, known: Registration) -> str | None:
        if not self._pooled:
            return f"{type(module).__name__}@{known.ordinal}"
        # What a pool's worker made before this model depends on which tasks it happened to get.
        first = self._first
        if first is None or first.thread is not known.thread or first.tick > known.tick:
            return None
        is_copy = type(module).__name__ == self.first_label
        return f"{self.first_label}@+{known.ordinal - first.ordinal}" if is_copy else None

    def _own_roots(self, *, afresh: bool, shared_too: bool) -> list[Model]:
        """The models that this thread made, in order. Other threads may be changing the rest."""
        found = []
        for module in self._registry.roots(afresh=afresh):
            known = self._registry.modules.get(id(module))
            if known is None or known.thread is not self._registry.this_thread():
                continue
            model = self._live.get(id(module)) or self._idle.get(id(module))
            if model is None and (label := self._idle_label(module, known)) is not None:
                model = self._idle[id(module)] = Model(module, label, self._registry.tick())
                self._registry.when_dying(module, self._keep_last_state)
            if model is not None and (shared_too or not known.shared):
                found.append(model)
        return found

    def idle(self, active: list[Model], known: dict[int, str], *, all_of_them: bool) -> list[Group]:
        """Modules that took no part in the step. `known` are the tensors that did."""
        roots = self._registry.roots(afresh=False)
        if len(roots) == 1 and len(active) == 1 and roots[0] is active[0].module():
            return []
        idle = [m for m in self._own_roots(afresh=False, shared_too=False) if m not in active]
        if not all_of_them and len(idle) > _IDLE_EACH_STEP:
            half = _IDLE_EACH_STEP // 2
            idle = idle[:half] + idle[-half:]
        if not idle:
            return []
        holders = (holder for model in idle for holder in model.look())
        listed = TensorList(OPTIONAL, dict(known)).add(holders)
        # Waiting for that stream could hide a race of the script's own.
        on_gpus = (tensor.is_cuda for group in listed.groups() for tensor in group.tensors)
        if self._reader.gpus.has_side_streams and any(on_gpus):
            self.link.report_skipped(
                "modules outside training, until the end", "a side stream may be writing to them"
            )
            return []
        return listed.groups()

    def closing(self, *, threads_are_done: bool) -> tuple[list[Entry], list[Weights]]:
        """The last state of everything, and the SHA-256 of each trained model's weights."""
        # A pool's worker has gone on to other tasks, whose modules are not this stream's.
        if not self._pooled:
            self._own_roots(afresh=True, shared_too=True)
        idle = [
            model
            for key, model in list(self._idle.items())
            if (known := self._registry.modules.get(key)) and (threads_are_done or not known.shared)
        ]
        named: dict[int, str] = {}
        states = [self._last_state(m, m.look(), named) for m in (*self._live.values(), *idle)]
        entries = [entry for state in (*states, *self._past) for entry in state.entries]
        trained = {s.weights.label: s.weights for s in (*states, *self._past) if s.weights}
        if bare := dict(self._bare.values()):
            listed = TensorList(OPTIONAL, named).add([Holder("", bare, {}, set())])
            entries += listed.take(self._reader)
            trained["tensors"] = weights.read(self.link, self._reader, "tensors", bare.items())
        return entries, list(trained.values())


def _global_name(tensor: Tensor, taken: set[str]) -> str | None:
    """The first name that the script's own module has for the tensor."""
    variables = list(vars(sys.modules["__main__"]).items())
    return next((name for name, value in variables if value is tensor and name not in taken), None)
