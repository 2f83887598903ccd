"""The models of one stream: which modules and bare tensors it records, and under what names."""

import collections
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch import Tensor, nn

from . import census, final_weights, gpus, native, run, torch_private, values
from .guard import guarded
from .survey import Structure, Survey
from .torch_private import Holder
from .values import Entry, Group

# Modules that take no part in a step are recorded all the same, since one may be a moving average.
# Up to this many are recorded at each step, and all of them at every round step.
_BYSTANDERS_EACH_STEP = 4
# The closing record holds this many of the models, and of the bare tensors, that the script has
# finished with. A script may make new ones without end.
_KEPT_PAST_MODELS = 64
_KEPT_PAST_TENSORS = 16
# One for each kind of step that a loop alternates between.
_KEPT_ROSTERS = 8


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


class Roster:
    """The models and tensors that take part in a step."""

    def __init__(self, models: list[Model], survey: Survey, trained: list[Tensor]) -> None:
        self.models = models
        self.survey = survey
        self.structure = Structure(m for model in models if (m := model.module()) is not None)
        # The trained tensors: their names by id, and a group of them in their models' order.
        self.names = {id(tensor): survey.names[id(tensor)] for tensor in trained}
        tensors = [tensor for tensor in survey.parameters.tensors if id(tensor) in self.names]
        self.trained = Group(native.PARAMETER, 0, [self.names[id(t)] for t in tensors], tensors)


class LastState(NamedTuple):
    tick: int
    entries: list[Entry]
    # None for a model that was not trained.
    weights: final_weights.Weights | None


def _last_state(model: Model, holders: list[Holder], known: dict[int, str]) -> LastState:
    """`known` are tensors that are recorded with another model. This one's are added."""
    gpus.settle()
    # Optional, since which of two models a shared tensor goes with depends on which died first.
    entries = Survey(native.OPTIONAL, known).add(holders).take()
    if not model.trained:
        return LastState(model.tick, entries, None)
    # So a tensor that only one run has, as after pruning, must show here.
    names = " ".join(h.prefix + name for h in holders for name in (*h.parameters, *h.buffers))
    label = f"{model.label} (which tensors it has)"
    flags = native.OPTIONAL | native.AUXILIARY
    entries.append(values.blob(native.PARAMETER, flags, label, names.encode(errors="replace")))
    weights = final_weights.read(model.label, final_weights.saved_tensors(holders))
    return LastState(model.tick, entries, weights)


class Models:
    """The caller holds the process's recording lock."""

    def __init__(self, *, pooled: bool, in_thread: bool) -> None:
        self._pooled = pooled
        self._in_thread = in_thread
        # By the module's id: those that have taken part in a step, and those that have not.
        self._live: dict[int, Model] = {}
        self._idle: dict[int, Model] = {}
        self._past: list[LastState] = []
        self._rosters: dict[tuple[int, ...], Roster] = {}
        self._labels: collections.Counter[str] = collections.Counter()
        self._first: census.Birth | None = None
        self._bare: dict[int, tuple[str, Tensor]] = {}
        self._bare_count = 0
        self.first_label = "tensors"

    def enrol(self, module: nn.Module) -> Model:
        model = self._live.get(id(module))
        if model is None or model.module() is not module:
            kind = torch_private.class_name(module)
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
        if idle is None:
            self._rosters = {}  # They would keep its tensors alive.
        if model is None or not (idle or model.trained):
            return
        if gpus.is_capturing():
            values.report_skipped(
                f"the last state of {model.label}", "a CUDA graph was being captured"
            )
            return
        # What another model goes on training would be caught at an accidental moment.
        others = Survey()
        for other in list(self._live.values()):
            others.add(other.look() if other.trained else ())
        holders = torch_private.holders(module, model.label + ".")
        with torch_private.without_dispatch_modes():
            last = _last_state(model, holders, others.names)
        self._past = sorted([*self._past, last], key=lambda past: past.tick)[-_KEPT_PAST_MODELS:]

    def _owners(self, tensors: list[Tensor]) -> list[Model]:
        """The models that hold the tensors, which are enrolled if need be."""
        wanted = {id(tensor) for tensor in tensors} - self._bare.keys()

        def candidates() -> Iterator[nn.Module | None]:
            yield from [model.module() for model in list(self._live.values())]
            # A thread's model may be one of a list whose other members other threads are training.
            if wanted and not self._in_thread:
                roots = census.roots(afresh=True)
                yield from sorted(roots, key=lambda root: -len(census.parts_of(root)))

        found = []
        for module in candidates():
            if module is None or not wanted:
                continue
            if held := wanted & Survey().add(torch_private.holders(module, "")).names.keys():
                wanted.difference_update(held)
                found.append(self.enrol(module))
                found[-1].trained = True
        return found

    def roster(
        self,
        called: list[nn.Module],
        trained: list[Tensor],
        order: Callable[[Tensor], Any] | None,
        *,
        for_state: bool,
    ) -> Roster:
        """`order` is for naming new bare tensors. Without it they are named in the order given.

        Unless it is `for_state`, only the trained tensors' names are sure to be up to date.
        """
        key = (*map(id, called), *map(id, trained))
        roster = self._rosters.get(key)
        if roster is not None and (not for_state or roster.structure.is_unchanged()):
            return roster
        models = {*map(self.enrol, called), *self._owners(trained)}
        ordered = sorted(models, key=lambda model: model.tick)
        survey = Survey().add(holder for model in ordered for holder in model.look())
        if bare := [tensor for tensor in trained if id(tensor) not in survey.names]:
            if order is not None and any(id(tensor) not in self._bare for tensor in bare):
                bare.sort(key=order)
            self._add_bare(survey, bare)
        if len(self._rosters) >= _KEPT_ROSTERS:
            self._rosters = {}
        roster = self._rosters[key] = Roster(ordered, survey, trained)
        return roster

    def forget_bare(self) -> None:
        """For a loop that makes new tensors at each step, so that they get the same names."""
        self._bare, self._bare_count, self._rosters = {}, 0, {}

    def _add_bare(self, survey: Survey, tensors: list[Tensor]) -> None:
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

    def bystanders(self, active: list[Model], known: dict[int, str], step: int) -> list[Group]:
        """Modules that took no part in the step. `known` are the tensors that did."""
        roots = census.roots(afresh=False)
        if len(roots) == 1 and len(active) == 1 and roots[0] is active[0].module():
            return []
        idle = [m for m in self._own_roots(afresh=False, shared_too=False) if m not in active]
        if not run.is_round_step(step) and len(idle) > _BYSTANDERS_EACH_STEP:
            half = _BYSTANDERS_EACH_STEP // 2
            idle = idle[:half] + idle[-half:]
        if not idle:
            return []
        holders = (holder for model in idle for holder in model.look())
        survey = Survey(native.OPTIONAL, dict(known)).add(holders)
        # Waiting for that stream could hide a race of the script's own.
        if gpus.has_side_streams and any(t.is_cuda for g in survey.groups() for t in g.tensors):
            values.report_skipped(
                "modules outside training, until the end", "a side stream may be writing to them"
            )
            return []
        return survey.groups()

    def closing(self, *, threads_are_done: bool) -> tuple[list[Entry], list[final_weights.Weights]]:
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
        weights = {s.weights.label: s.weights for s in (*states, *self._past) if s.weights}
        if bare := dict(self._bare.values()):
            entries += Survey(native.OPTIONAL, known).add([Holder("", bare, {}, set())]).take()
            weights["tensors"] = final_weights.read("tensors", bare.items())
        return entries, list(weights.values())


def _global_name(tensor: Tensor, taken: set[str]) -> str | None:
    """The first name that the script's own module has for the tensor."""
    variables = list(vars(sys.modules["__main__"]).items())
    return next((name for name, value in variables if value is tensor and name not in taken), None)
