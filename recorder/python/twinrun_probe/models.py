"""The models of one stream: which modules and bare tensors it records, and under what names."""

import collections
import sys
import weakref
from collections.abc import Iterable
from typing import NamedTuple

from torch import Tensor, nn

from . import census, final_weights, native, torch_private, values
from .guard import guarded
from .torch_private import Holder
from .values import Entry, Group

# Modules that take no part in a step are recorded all the same, since one may be a moving average.
# Up to this many are recorded at each step, and all of them at every so many steps.
_BYSTANDERS_EACH_STEP = 4
_STEPS_BETWEEN_ALL_BYSTANDERS = 16
# The closing record holds this many of the models, and of the bare tensors, that the script has
# finished with. A script may make new ones without end.
_KEPT_PAST_MODELS = 64
_KEPT_PAST_TENSORS = 16


class Survey:
    """The parameters and buffers of some models, each tensor once."""

    def __init__(self, flags: int = 0, known: dict[int, str] | None = None) -> None:
        self.parameters = Group(native.PARAMETER, flags, [], [])
        self.buffers = Group(native.BUFFER, flags, [], [])
        # By the tensor's id.
        self.names = {} if known is None else known

    def add(self, holders: Iterable[Holder]) -> "Survey":
        names = self.names
        for prefix, parameters, buffers, _ in holders:
            for group, tensors in ((self.parameters, parameters), (self.buffers, buffers)):
                for name, tensor in tensors.items():
                    if tensor is not None and id(tensor) not in names:
                        names[id(tensor)] = prefix + name
                        group.names.append(prefix + name)
                        group.tensors.append(tensor)
        return self

    def groups(self) -> list[Group]:
        return [self.parameters, self.buffers]

    def take(self) -> list[Entry]:
        return values.take(self.parameters) + values.take(self.buffers)


class Model:
    """A root module that the stream records."""

    def __init__(self, module: nn.Module, label: str) -> None:
        self.label = label
        self.tick = census.tick()
        self.module = weakref.ref(module)
        self.trained = False

    def look(self) -> list[Holder]:
        module = self.module()
        return [] if module is None else torch_private.holders(module, self.label + ".")


class LastState(NamedTuple):
    tick: int
    label: str
    entries: list[Entry]
    # Empty for a model that was not trained.
    weights_sha256: str


def _last_state(model: Model, holders: list[Holder], known: dict[int, str]) -> LastState:
    """`known` are tensors that are recorded with another model. This one's are added."""
    # Optional, since which of two models a shared tensor goes with depends on which died first.
    entries = Survey(native.OPTIONAL, known).add(holders).take()
    if not model.trained:
        return LastState(model.tick, model.label, entries, "")
    # So a tensor that only one run has, as after pruning, must show here.
    names = " ".join(h.prefix + name for h in holders for name in (*h.parameters, *h.buffers))
    label = f"{model.label} (which tensors it has)"
    entries.append(
        values.blob(native.PARAMETER, native.OPTIONAL, label, names.encode(errors="replace"))
    )
    sha256 = final_weights.sha256(final_weights.saved_tensors(holders))
    return LastState(model.tick, model.label, entries, sha256)


class Models:
    """The caller holds the process's recording lock."""

    def __init__(self, *, pooled: bool, in_thread: bool) -> None:
        self._pooled = pooled
        self._in_thread = in_thread
        # By the module's id: those that have taken part in a step, and those that have not.
        self._live: dict[int, Model] = {}
        self._idle: dict[int, Model] = {}
        self._past: list[LastState] = []
        self._labels: collections.Counter[str] = collections.Counter()
        self._first: census.Birth | None = None
        self._bare: dict[int, tuple[str, Tensor]] = {}
        self._bare_count = 0
        self.first_label = "tensors"

    def enrol(self, module: nn.Module) -> Model:
        model = self._live.get(id(module))
        if model is None or model.module() is not module:
            kind = type(module).__name__
            if not self._labels:
                self.first_label, self._first = kind, census.modules.get(id(module))
            self._labels[kind] += 1
            label = kind if self._labels[kind] == 1 else f"{kind}#{self._labels[kind]}"
            model = self._live[id(module)] = Model(module, label)
            if self._idle.pop(id(module), None) is None:
                census.when_dying(module, self._bury)
        return model

    def claim_parts(self, model: Model) -> None:
        """Marks the model's modules as recorded, so that calls to them need no search."""
        if (module := model.module()) is not None:
            for key in census.parts_of(module):
                if (birth := census.modules.get(key)) is not None:
                    birth.root = weakref.ref(module)

    @guarded
    def _bury(self, module: nn.Module) -> None:
        """Keeps the last state of a model that goes before the process does, as one in main() does.

        Garbage collection calls this, so it takes no lock.
        """
        idle = self._idle.pop(id(module), None)
        model = idle or self._live.pop(id(module), None)
        if model is None or not (idle or model.trained):
            return
        # What another model goes on training would be caught at an accidental moment.
        others = Survey()
        for other in list(self._live.values()):
            others.add(other.look() if other.trained else ())
        holders = torch_private.holders(module, model.label + ".")
        with torch_private.without_dispatch_modes():
            last = _last_state(model, holders, others.names)
        self._past = sorted([*self._past, last], key=lambda past: past.tick)[-_KEPT_PAST_MODELS:]

    def owners(self, tensors: list[Tensor]) -> list[Model]:
        """The models that hold the tensors, which are enrolled if need be."""
        wanted = {id(tensor) for tensor in tensors}
        candidates = [m for model in list(self._live.values()) if (m := model.module()) is not None]
        # A thread's model may be one of a list whose other members other threads are training.
        if not self._in_thread:
            others = census.roots(afresh=True)
            candidates += sorted(others, key=lambda root: -len(census.parts_of(root)))
        found = []
        for module in candidates:
            held = wanted and wanted & Survey().add(torch_private.holders(module, "")).names.keys()
            if held:
                wanted -= held
                found.append(self.enrol(module))
                found[-1].trained = True
        return found

    def is_bare(self, tensor: Tensor) -> bool:
        return id(tensor) in self._bare

    def forget_bare(self) -> None:
        """For a loop that makes new tensors at each step, so that they get the same names."""
        self._bare, self._bare_count = {}, 0

    def add_bare(self, survey: Survey, tensors: list[Tensor]) -> None:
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
        survey.add([Holder("", dict(v for k, v in self._bare.items() if k in current), {}, set())])

    def _bystander_label(self, module: nn.Module, birth: census.Birth) -> str | None:
        if not self._pooled:
            return f"{type(module).__name__}@{birth.ordinal}"
        # What a pool's worker made before this model depends on which tasks it happened to get.
        first = self._first
        if first is None or first.thread is not birth.thread or first.tick > birth.tick:
            return None
        is_copy = type(module).__name__ == self.first_label
        return f"{self.first_label}@+{birth.ordinal - first.ordinal}" if is_copy else None

    def _own_roots(self, *, afresh: bool, shared_too: bool) -> list[Model]:
        """The models that this thread made, in order. Other threads may be changing the rest."""
        found = []
        for module in census.roots(afresh=afresh):
            birth = census.modules.get(id(module))
            if birth is None or birth.thread is not census.this_thread():
                continue
            model = self._live.get(id(module)) or self._idle.get(id(module))
            if model is None and (label := self._bystander_label(module, birth)) is not None:
                model = self._idle[id(module)] = Model(module, label)
                census.when_dying(module, self._bury)
            if model is not None and (shared_too or not birth.shared):
                found.append(model)
        return found

    def bystanders(self, active: list[Model], known: dict[int, str], step: int) -> Survey:
        """Modules that took no part in the step. `known` are the tensors that did."""
        idle = [m for m in self._own_roots(afresh=False, shared_too=False) if m not in active]
        if step % _STEPS_BETWEEN_ALL_BYSTANDERS != 1 and len(idle) > _BYSTANDERS_EACH_STEP:
            half = _BYSTANDERS_EACH_STEP // 2
            idle = idle[:half] + idle[-half:]
        survey = Survey(native.OPTIONAL, dict(known) if idle else None)
        for model in idle:
            survey.add(model.look())
        return survey

    def closing(self, *, threads_are_done: bool) -> tuple[list[Entry], dict[str, str]]:
        """The last state of everything, and the SHA-256 of each trained model's weights."""
        # A pool's worker has gone on to other tasks, whose modules are not this stream's.
        if not self._pooled:
            self._own_roots(afresh=True, shared_too=True)
        idle = [
            model
            for key, model in list(self._idle.items())
            if (birth := census.modules.get(key)) and (threads_are_done or not birth.shared)
        ]
        known: dict[int, str] = {}
        states = [_last_state(m, m.look(), known) for m in (*self._live.values(), *idle)]
        entries = [entry for state in (*states, *self._past) for entry in state.entries]
        weights = {s.label: s.weights_sha256 for s in (*states, *self._past) if s.weights_sha256}
        if bare := dict(self._bare.values()):
            entries += Survey(native.OPTIONAL, known).add([Holder("", bare, {}, set())]).take()
            weights["tensors"] = final_weights.sha256(bare.items())
        return entries, weights


def _global_name(tensor: Tensor, taken: set[str]) -> str | None:
    """The first name that the script's own module has for the tensor."""
    variables = list(vars(sys.modules["__main__"]).items())
    return next((name for name, value in variables if value is tensor and name not in taken), None)
