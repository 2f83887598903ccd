"""The models of one stream: which modules and bare tensors it records, and under what names."""

import collections
import os
import sys
import weakref
from collections.abc import Callable, Iterable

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
    """A root module that has taken part in a step."""

    def __init__(self, module: nn.Module, label: str, died: Callable[["Model"], object]) -> None:
        self.label = label
        self.tick = census.tick()
        self.module = weakref.ref(module, lambda _: died(self))
        # These outlive the module, so that the last state of a model local to main() can be read.
        self.holders: list[Holder] = []
        self.trained = False
        self.last_state: list[Entry] = []
        self.weights_sha256 = ""

    def look(self) -> list[Holder]:
        if (module := self.module()) is not None:
            self.holders = torch_private.holders(module, self.label + ".")
        return self.holders


class Models:
    """The caller holds the process's recording lock."""

    def __init__(self, *, pooled: bool, in_thread: bool) -> None:
        self._pooled = pooled
        self._in_thread = in_thread
        self._pid = os.getpid()
        self._live: dict[int, Model] = {}
        self._past: list[Model] = []
        self._labels: collections.Counter[str] = collections.Counter()
        self._first: census.Birth | None = None
        self._bare: dict[int, tuple[str, Tensor]] = {}
        self._bare_count = 0
        self._seen_bystanders: dict[str, weakref.ref[nn.Module]] = {}
        self.first_label = "tensors"

    def enrol(self, module: nn.Module) -> Model:
        model = self._live.get(id(module))
        if model is None or model.module() is not module:
            kind = type(module).__name__
            if not self._labels:
                self.first_label, self._first = kind, census.modules.get(id(module))
            self._labels[kind] += 1
            label = kind if self._labels[kind] == 1 else f"{kind}#{self._labels[kind]}"
            model = self._live[id(module)] = Model(module, label, self._bury)
        return model

    def claim_parts(self, model: Model) -> None:
        """Marks the model's modules as recorded, so that calls to them need no search."""
        if (module := model.module()) is not None:
            for key in census.parts_of(module):
                if (birth := census.modules.get(key)) is not None:
                    birth.root = weakref.ref(module)

    @guarded
    def _bury(self, model: Model) -> None:
        # Garbage collection calls this at any moment and in any thread, so it takes no lock.
        # Once the interpreter is shutting down, torch aborts on a view of a tensor.
        if os.getpid() != self._pid or sys.is_finalizing():
            return
        if model.trained:
            model.last_state = Survey(native.OPTIONAL).add(model.holders).take()
            model.weights_sha256 = final_weights.sha256(final_weights.saved_tensors(model.holders))
            newest = sorted([*self._past, model], key=lambda past: past.tick)
            self._past = newest[-_KEPT_PAST_MODELS:]
        model.holders = []
        self._live = {key: other for key, other in list(self._live.items()) if other is not model}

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

    def _bystander_label(self, module: nn.Module) -> str | None:
        birth = census.modules.get(id(module))
        if birth is None or birth.shared or birth.thread is not census.this_thread():
            return None
        if (model := self._live.get(id(module))) is not None:
            return model.label
        if not self._pooled:
            return f"{type(module).__name__}@{birth.ordinal}"
        # What a pool's worker made before this model depends on which tasks it happened to get.
        first = self._first
        if first is None or first.thread is not birth.thread or first.tick > birth.tick:
            return None
        is_copy = type(module).__name__ == self.first_label
        return f"{self.first_label}@+{birth.ordinal - first.ordinal}" if is_copy else None

    def bystanders(self, active: list[Model], known: dict[int, str], step: int) -> Survey:
        """Modules that took no part in the step. `known` are the tensors that did."""
        survey = Survey(native.OPTIONAL, dict(known))
        busy = {id(model.module()) for model in active}
        idle = [module for module in census.roots(afresh=False) if id(module) not in busy]
        labelled = [(label, m) for m in idle if (label := self._bystander_label(m)) is not None]
        if self._pooled:
            self._seen_bystanders = {label: weakref.ref(module) for label, module in labelled}
        if step % _STEPS_BETWEEN_ALL_BYSTANDERS != 1 and len(labelled) > _BYSTANDERS_EACH_STEP:
            half = _BYSTANDERS_EACH_STEP // 2
            labelled = labelled[:half] + labelled[-half:]
        for label, module in labelled:
            survey.add(torch_private.holders(module, label + "."))
        return survey

    def closing(self) -> tuple[list[Entry], dict[str, str]]:
        """The last state of everything, and the SHA-256 of each trained model's weights."""
        # Optional throughout, so that a model has the same slots whether or not it is still alive.
        survey = Survey(native.OPTIONAL)
        weights = {}
        for model in sorted(self._live.values(), key=lambda model: model.tick):
            survey.add(model.look())
            if model.trained:
                tensors = final_weights.saved_tensors(model.holders)
                weights[model.label] = final_weights.sha256(tensors)
        if bare := dict(self._bare.values()):
            survey.add([Holder("", bare, {}, set())])
            weights["tensors"] = final_weights.sha256(bare.items())
        if self._pooled:
            others = [(label, ref()) for label, ref in self._seen_bystanders.items()]
        else:
            others = [(self._bystander_label(m) or "", m) for m in census.roots(afresh=True)]
        for label, module in others:
            if label and module is not None:
                survey.add(torch_private.holders(module, label + "."))
        entries = survey.take()
        for model in self._past:
            entries += model.last_state
            weights[model.label] = model.weights_sha256
        return entries, weights


def _global_name(tensor: Tensor, taken: set[str]) -> str | None:
    """The first name that the script's own module has for the tensor."""
    variables = list(vars(sys.modules["__main__"]).items())
    return next((name for name, value in variables if value is tensor and name not in taken), None)
