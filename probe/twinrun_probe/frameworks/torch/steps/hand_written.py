"""The steps of a loop that updates its weights without an optimizer."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor

from twinrun_probe.frameworks.torch.tensors.reader import TensorReader
from twinrun_probe.record.entries import GRADIENT, PARAMETER, Entry
from twinrun_probe.steps.recording import Step

from .activity import Activity
from .loop import Loop, StepKind
from .stream import TorchStream, Update

# Weights also change between the backward passes of one optimizer step, as with SAM and
# adversarial training. While an optimizer exists, such changes count as steps only once this many
# have passed without it stepping.
_CHANGES_BEFORE_TRUSTING = 64


def leaves_of(roots: Iterable[Tensor]) -> list[Tensor]:
    """The tensors that a backward pass from the roots gives gradients to, in a repeatable order."""
    leaves = []
    seen = set()
    stack: list[Any] = [root.grad_fn for root in roots]
    while stack:
        node = stack.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        if isinstance(leaf := getattr(node, "variable", None), Tensor):
            leaves.append(leaf)
        stack += [following for following, _ in reversed(node.next_functions)]
    return leaves


class Leaves:
    """The tensors that the backward passes of a step have reached, as they were then."""

    def __init__(self, reader: TensorReader) -> None:
        self._reader = reader
        self.tensors: dict[int, Tensor] = {}
        self.before: dict[int, list[Entry]] = {}
        self.gradients: dict[int, list[Entry]] = {}
        self.generators: list[Entry] = []
        # Kept alive until the step is seen to end, which for the last is after main() has returned.
        self.models: list[object] = []

    def add(self, tensors: list[Tensor]) -> None:
        new = [tensor for tensor in tensors if id(tensor) not in self.tensors]
        for tensor, entries in zip(new, self._reader.take_unnamed(PARAMETER, new), strict=True):
            self.tensors[id(tensor)] = tensor
            self.before[id(tensor)] = entries

    def keep_only(self, tensors: list[Tensor]) -> None:
        """Drops unchanged leaves that this pass lacks, such as inputs, lest they pile up."""
        kept = {id(tensor) for tensor in tensors}
        for key, tensor in list(self.tensors.items()):
            if key not in kept and type(tensor) is Tensor:
                del self.tensors[key], self.before[key]
                self.gradients.pop(key, None)

    def read_gradients(self, tensors: list[Tensor], gradients: Sequence[Tensor | None]) -> None:
        read = self._reader.take_unnamed(GRADIENT, gradients)
        self.gradients.update(zip(map(id, tensors), read, strict=True))

    def have_changed(self) -> bool:
        smallest_first = sorted(self.tensors.values(), key=Tensor.numel)
        return any(
            self._reader.take_unnamed(PARAMETER, [t])[0] != self.before[id(t)]
            for t in smallest_first
        )

    def are_replaced_by(self, tensors: list[Tensor]) -> bool:
        """Whether the loop made new tensors instead of changing these: `w = w - rate * grad`."""
        return bool(tensors) and not any(id(tensor) in self.tensors for tensor in tensors)


class HandWrittenSteps(StepKind):
    """Such a step ends when the tensors that the last backward pass reached are seen to change."""

    def __init__(self, loop: Loop) -> None:
        super().__init__(loop)
        self._leaves: Leaves | None = None
        # The leaves of the backward pass under way.
        self._reached: list[Tensor] = []
        self._replaces_tensors = False
        # Changes that may yet turn out to be part of an optimizer's step.
        self._doubtful: list[tuple[Activity, TorchStream, Step]] = []

    def before_backward(self, roots: list[Tensor], inputs: list[Tensor] | None) -> bool:
        loop, most, self._reached = self.loop, self.loop.most_backwards, []
        # Walking the graph is costly, so it is skipped while an optimizer steps as often as usual.
        is_usual = most is not None and loop.activity.backwards <= 2 * most + 8
        if loop.in_update or (is_usual and self._leaves is None):
            return False
        reached = leaves_of(roots) if inputs is None else [t for t in inputs if t.is_leaf]
        self.catch_up(last=False, certain=False, next_leaves=reached)
        if reached:
            self._reached, loop.awaits_backward = reached, True
            self._leaves = self._leaves or Leaves(loop.reader)
            self._leaves.keep_only(reached)
            self._leaves.add(reached)
            for leaf in reached if loop.records_start() else ():
                loop.activity.remember(leaf, self._leaves.before[id(leaf)])
        return False

    def after_backward(self, inputs: list[Tensor] | None, result: object) -> None:
        loop, reached, self._reached = self.loop, self._reached, []
        if not reached or self._leaves is None:
            return
        gradients: list[Tensor | None] = [leaf.grad for leaf in reached]
        if isinstance(result, tuple):
            by_input = dict(zip(map(id, inputs or ()), result, strict=False))
            gradients = [by_input.get(id(leaf)) for leaf in reached]
        self._leaves.read_gradients(reached, gradients)
        for listener in loop.loops.gradient_listeners:
            listener(reached, gradients)
        self._leaves.generators = loop.generators()
        self._leaves.models = [call.root() for call in loop.activity.calls if call.root]
        loop.is_behind = True

    def steps_due(self) -> int:
        return self._leaves is not None and not self.loop.registry.optimizers

    def hand_back(self, activity: Activity) -> Activity:
        while self._doubtful:
            earlier = self._doubtful.pop()[0]
            earlier.absorb(activity)
            activity = earlier
        self._leaves, self.loop.is_behind = None, False
        return activity

    def catch_up(self, *, last: bool, certain: bool, next_leaves: Sequence[Tensor] = ()) -> None:
        loop, leaves = self.loop, self._leaves
        loop.is_behind = False
        if leaves is not None and not loop.in_backward:
            if leaves.have_changed():
                self._end_step(leaves, replaced=False)
            elif leaves.are_replaced_by(list(next_leaves)) or (last and self._replaces_tensors):
                self._end_step(leaves, replaced=True)
        in_charge = loop.most_backwards is None and bool(loop.stream and loop.stream.steps)
        certain = certain or in_charge or len(self._doubtful) > _CHANGES_BEFORE_TRUSTING
        if self._doubtful and (certain or not loop.registry.optimizers):
            doubtful, self._doubtful, loop.most_backwards = self._doubtful, [], None
            for _, stream, step in doubtful:
                with loop.recording.lock:
                    loop.recording.write(stream, step)
                if not last:
                    loop.recording.wait_if_stopped(stream)

    def _end_step(self, leaves: Leaves, *, replaced: bool) -> None:
        loop, trained = self.loop, list(leaves.tensors.values())
        activity, loop.activity, self._leaves = loop.activity, Activity(loop.reader), None
        update = Update(trained, gradients=leaves.gradients, generators=leaves.generators)
        with loop.recording.lock:
            stream = loop.stream
            if stream is None or (stream.pooled and not (replaced or stream.has_trained(trained))):
                stream = loop.stream = loop.loops.new_stream()
            if replaced:
                stream.models.forget_bare()
            step = stream.describe(activity, update)
            # The step may be written later, so its tensors are read now.
            read = [entry for group in step.groups for entry in loop.reader.take(group)]
            step = dataclasses.replace(step, entries=step.entries + read, groups=[])
            self._doubtful.append((activity, stream, step))
        self._replaces_tensors = replaced
