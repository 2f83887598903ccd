"""Follows one thread's training loop, and turns what it does into steps."""

import sys
import weakref
from collections.abc import Sequence
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from . import (
    census,
    generators,
    gpus,
    local_gradients,
    native,
    optimizers,
    run,
    torch_private,
    values,
    watched,
)
from .contents import Contents
from .hand_written import Leaves, leaves_of, read_each
from .recording import recording
from .stream import Step, Stream, Update, in_side_thread, rank
from .survey import Survey
from .values import Entry
from .window import Call, Window

# Weights also change between the backward passes of one optimizer step, as with SAM and
# adversarial training. While an optimizer exists, such changes count as steps only once this many
# have passed without it stepping.
_CHANGES_BEFORE_TRUSTING = 64
# A backward pass is taken to reach a call if it reaches one of the call's first outputs.
_WATCHED_OUTPUTS = 64


def _as_tensor(loss: Any) -> Tensor:
    return loss if isinstance(loss, Tensor) else torch.tensor(loss, dtype=torch.float64)


class _OptimizerStep:
    """A call of `step` that has not returned yet."""

    def __init__(self, optimizer: Optimizer, frame: FrameType) -> None:
        self.optimizers = [optimizer]
        self.settings = [optimizers.Settings(optimizer)]
        self.frame = frame
        self.depth = 1
        self.backwards = 0


class Loop:
    def __init__(self) -> None:
        self.stream: Stream | None = None
        self.in_backward = False
        self._window = Window()
        self._in_thread = in_side_thread()
        self._step: _OptimizerStep | None = None
        self._stepped: dict[int, weakref.ref[Optimizer]] = {}
        # The most backward passes that an optimizer step has had, or None before the first.
        self._longest: int | None = None
        # The loss that a GradScaler last scaled, and the result.
        self._scaled: tuple[Tensor, weakref.ref[Tensor]] | None = None
        # Optimizers that stepped inside the backward pass under way.
        self.stepped_in_backward: list[tuple[_OptimizerStep, dict[int, list[Entry]]]] = []
        self._leaves: Leaves | None = None
        self._looked_since_backward = True
        self._replaces_tensors = False
        self._doubtful: list[tuple[Window, Stream, Step]] = []
        # The stream's steps when the script last marked one.
        self._marked = 0

    def _records_start(self) -> bool:
        return run.RECORDS_STARTS or self.stream is None or self.stream.steps == 0

    def steps_so_far(self) -> int:
        """A hand-written step is seen only later, so its backward pass stands for it until then."""
        steps = 0 if self.stream is None else self.stream.steps
        unseen = self._leaves is not None and not census.optimizers
        return steps + int(unseen)

    def _generators(self) -> list[Entry]:
        """Threads share the global generators, so a side thread's view of them is a race."""
        return [] if self._in_thread else generators.take()

    # Module calls.

    def before_call(self, module: nn.Module, args: Sequence[object], kwargs: object) -> Call | None:
        started = run.now_ns()
        if not self._looked_since_backward:
            self.look_for_update()
        contents = Contents()
        for index, value in enumerate(args):
            contents.add(f"args[{index}]", value)
        if kwargs:
            contents.add("kwargs", kwargs)
        given = contents.tensors
        # What the model computed, or holds, is not an input.
        contents.tensors = [
            (name, tensor)
            for name, tensor in given
            if tensor.grad_fn is None and not issubclass(type(tensor), nn.Parameter)
        ]
        birth = census.modules.get(id(torch_private.unwrap(module)))
        root = birth.root if birth is not None and birth.root and birth.root() is not None else None
        learns = False
        if root is None:
            own = Survey().add(torch_private.holders(module, "")).parameters.tensors
            learns = any(tensor.requires_grad for tensor in own)
            if not learns and not any(tensor.requires_grad for _, tensor in given):
                return None
        call = Call(module, contents.take(native.INPUT, with_numbers=True))
        gpus.protect(tensor for _, tensor in contents.tensors)
        call.root = root
        model: nn.Module | None
        if learns:
            model = torch_private.unwrap(module) if self._in_thread else census.root_of(module)
            call.root = weakref.ref(model)
        elif run.RECORDS_STARTS and root and all(root != seen.root for seen in self._window.calls):
            model = root()
        else:
            model = None
        if model is not None:
            survey = Survey().add(torch_private.holders(model, ""))
            call.start_state = values.take(survey.parameters)
            # DDP is about to overwrite these with those of rank 0.
            if not (getattr(module, "broadcast_buffers", False) is True and rank()):
                call.start_state += values.take(survey.buffers)
            call.generators = self._generators()
            local_gradients.follow(module, survey.parameters.tensors)
        self._window.spent_ns += run.now_ns() - started
        return call

    def before_usual_call(
        self, module: nn.Module, root: "weakref.ref[nn.Module]", args: Sequence[Tensor]
    ) -> Call | None:
        """As `before_call`, and quicker, for a recorded model and tensors on the host."""
        started = run.now_ns()
        entries: list[Entry] = []
        for tensor in args:
            if tensor.requires_grad or not tensor.is_contiguous() or type(tensor) is not Tensor:
                break
            entries.append(values.take_usual(native.INPUT, f"args[{len(entries)}]", tensor))
        if len(entries) < len(args) or run.RECORDS_STARTS or not self._looked_since_backward:
            return self.before_call(module, args, None)
        call = Call(module, entries)
        call.root = root
        self._window.spent_ns += run.now_ns() - started
        return call

    def after_call(self, call: Call, output: object) -> None:
        if isinstance(output, Tensor):
            outputs = [output]
        else:
            contents = Contents()
            contents.add("", output)
            outputs = [tensor for _, tensor in contents.tensors]

        def reached(_gradients: object) -> None:
            if not call.counted:
                call.counted = True
                self._window.add_call(call)

        nodes = [node for tensor in outputs if (node := tensor.grad_fn) is not None]
        for node in nodes[:_WATCHED_OUTPUTS]:
            node.register_prehook(reached)

    # Backward passes.

    def after_scaling(self, scaler: Any, loss: object, scaled: object) -> None:
        if isinstance(loss, Tensor) and isinstance(scaled, Tensor) and loss is not scaled:
            self._scaled = (loss.detach(), weakref.ref(scaled))
        if not self._window.scaler:
            for name, tensor in torch_private.scaler_state(scaler).items():
                label = f"{type(scaler).__name__}.{name}"
                self._window.scaler += values.take_scalar(
                    native.SCALER, native.CARRIED, label, tensor
                )

    def before_backward(self, roots: list[Tensor], inputs: list[Tensor] | None) -> list[Tensor]:
        """`inputs` are those of `autograd.grad`. Returns the leaves to read gradients of."""
        started = run.now_ns()
        leaves: list[Tensor] = []
        usual = self._longest is not None and self._window.backwards <= 2 * self._longest + 8
        if self._running_step() is None and not (usual and self._leaves is None):
            leaves = leaves_of(roots) if inputs is None else [t for t in inputs if t.is_leaf]
            self.look_for_update(leaves)
        window = self._window
        if leaves:
            self._leaves = self._leaves or Leaves()
            self._leaves.keep_only(leaves)
            self._leaves.add(leaves)
            if self._records_start():
                for leaf in leaves:
                    window.remember(leaf, self._leaves.before[id(leaf)])
        if window.backwards == 0 and self._records_start():
            window.generators = self._generators()
        window.backwards += 1

        # A line search evaluates the loss again, and a gradient penalty is part of another loss.
        auxiliary = inputs is not None and bool(census.optimizers)
        if self._step is not None:
            self._step.backwards += 1
            auxiliary = auxiliary or self._step.backwards > 1
        for root in roots:
            was_scaled = self._scaled is not None and self._scaled[1]() is root
            window.add_loss(
                self._scaled[0] if self._scaled and was_scaled else root, auxiliary=auxiliary
            )
        self._scaled = None
        window.spent_ns += run.now_ns() - started
        return leaves

    def after_backward(self, leaves: list[Tensor], gradients: Sequence[Tensor | None]) -> None:
        if self.stepped_in_backward:
            inside, self.stepped_in_backward = self.stepped_in_backward, []
            stepped = [optimizer for step, _ in inside for optimizer in step.optimizers]
            self._commit(
                stepped[0],
                Update(
                    trained=[t for optimizer in stepped for t in optimizers.parameters(optimizer)],
                    optimizers=stepped,
                    settings=inside[0][0].settings,
                    gradients={key: read for _, some in inside for key, read in some.items()},
                    generators=self._generators(),
                ),
            )
        elif leaves and self._leaves is not None:
            self._leaves.read_gradients(leaves, gradients)
            self._leaves.generators = self._generators()
            self._leaves.models = [call.root() for call in self._window.calls if call.root]
            self._looked_since_backward = False

    def add_local_gradients(self, tensors: list[Tensor], gradients: list[Tensor]) -> None:
        if self.stream is None or run.is_full_step(self.stream.steps + 1):
            read = read_each(native.GRADIENT, gradients)
            self._window.local_gradients.update(zip(map(id, tensors), read, strict=True))

    # Steps of an optimizer.

    def _running_step(self) -> _OptimizerStep | None:
        """The step under way. One that an exception ended is no longer on the stack."""
        if self._step is not None:
            frame: FrameType | None = sys._getframe()
            while frame is not None and frame is not self._step.frame:
                frame = frame.f_back
            if frame is None:
                self._step = None
        return self._step

    def has_stepped(self, optimizer: Optimizer) -> bool:
        known = self._stepped.get(id(optimizer))
        return known is not None and known() is optimizer

    def before_step(self, optimizer: Optimizer, frame: FrameType) -> None:
        started = run.now_ns()
        step = self._running_step()
        if step is None:
            self._step = _OptimizerStep(optimizer, frame)
        else:
            # A subclass that calls its parent's step, or a wrapper that steps an inner optimizer.
            step.depth += 1
            if optimizer not in step.optimizers:
                step.optimizers.append(optimizer)
                step.settings.append(optimizers.Settings(optimizer))
        if step is None and (run.RECORDS_STARTS or not self.has_stepped(optimizer)):
            self._stepped = {key: ref for key, ref in self._stepped.items() if ref() is not None}
            self._stepped[id(optimizer)] = weakref.ref(optimizer)
            for tensor in optimizers.parameters(optimizer):
                kept, read = optimizers.state([optimizer], [tensor], [""], 0)
                (own,) = read_each(native.PARAMETER, [tensor])
                self._window.remember(tensor, own + values.take(kept) + read)
            if not self._window.generators:
                self._window.generators = self._generators()
        self._window.spent_ns += run.now_ns() - started

    def after_step(self, optimizer: Optimizer) -> None:
        step = self._step
        if step is None:
            return
        step.depth -= 1
        if step.depth > 0:
            return
        self._step = None
        trained = optimizers.parameters(optimizer)
        if self.in_backward:
            # One optimizer for each parameter: together they make one step.
            gradients = read_each(native.GRADIENT, [tensor.grad for tensor in trained])
            self.stepped_in_backward.append(
                (step, dict(zip(map(id, trained), gradients, strict=True)))
            )
        else:
            update = Update(trained, step.optimizers, step.settings, None, self._generators())
            self._commit(optimizer, update)

    def _commit(self, optimizer: Optimizer, update: Update) -> None:
        window, self._window = self._window, Window()
        while self._doubtful:
            earlier = self._doubtful.pop()[0]
            earlier.absorb(window)
            window = earlier
        self._leaves, self._looked_since_backward = None, True
        self._longest = max(self._longest or 0, window.backwards)
        process = recording()
        with process.lock:
            stream = self.stream = process.stream_of(optimizer, self.stream)
            process.write(stream, stream.describe(window, update))
        process.wait_if_stopped(stream)

    # Steps with no optimizer.

    def look_for_update(
        self, next_leaves: Sequence[Tensor] = (), *, last: bool = False, trust: bool = False
    ) -> None:
        """Ends the step if the script has updated the weights by hand since the last backward."""
        self._looked_since_backward = True
        leaves = self._leaves
        if leaves is not None and not self.in_backward:
            if leaves.have_changed():
                self._end_hand_written_step(leaves, replaced=False)
            elif leaves.are_replaced_by(list(next_leaves)) or (last and self._replaces_tensors):
                self._end_hand_written_step(leaves, replaced=True)
        trusted = trust or (
            self._longest is None and self.stream is not None and self.stream.steps > 0
        )
        trusted = trusted or last or len(self._doubtful) > _CHANGES_BEFORE_TRUSTING
        if self._doubtful and (trusted or not census.optimizers):
            doubtful, self._doubtful, self._longest = self._doubtful, [], None
            for _, stream, step in doubtful:
                with recording().lock:
                    recording().write(stream, step)
                if not last:
                    recording().wait_if_stopped(stream)

    def _end_hand_written_step(self, leaves: Leaves, *, replaced: bool) -> None:
        window, self._window, self._leaves = self._window, Window(), None
        update = Update(
            list(leaves.tensors.values()), gradients=leaves.gradients, generators=leaves.generators
        )
        with recording().lock:
            stream = self.stream
            same_task = stream is not None and (replaced or stream.has_trained(update.trained))
            if stream is None or (stream.pooled and not same_task):
                stream = self.stream = recording().new_stream()
            if replaced:
                stream.models.forget_bare()
            self._doubtful.append((window, stream, stream.describe(window, update).taken()))
        self._replaces_tensors = replaced

    # What the script says itself.

    def add_metric(self, entry: Entry) -> None:
        self._window.metrics[entry.name] = entry

    def mark_step(self, loss: object) -> None:
        self.look_for_update(trust=True)
        if self.stream is None or self.stream.steps == self._marked:
            if loss is not None:
                self._window.add_loss(_as_tensor(loss), auxiliary=False)
            roots = census.roots(afresh=False)
            holders = [holder for root in roots for holder in torch_private.holders(root, "")]
            trained = Survey().add(holders).parameters.tensors
            if not (trained or self._window.has_loss() or watched.take()):
                values.report_skipped("twinrun.step()", "it has no loss, module or watched value")
                return
            window, self._window, self._leaves = self._window, Window(), None
            with recording().lock:
                stream = self.stream = self.stream or recording().new_stream()
                update = Update(trained, generators=self._generators())
                recording().write(stream, stream.describe(window, update))
            recording().wait_if_stopped(stream)
        self._marked = self.stream.steps

    def leftover(self) -> list[Entry]:
        """The inputs and losses since the last step."""
        return self._window.entries()
