"""Carries out a twinrun.v1.Measure: it starts the arithmetic, and measures each step and save."""

import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.boundary import unseen
from twinrun_probe.frameworks.torch.steps.loop import Loops
from twinrun_probe.record.contents import Contents
from twinrun_probe.record.entries import Entry, Group
from twinrun_probe.record.recorder import STEP
from twinrun_probe.record.values import Site, ValueFile, text
from twinrun_probe.steps.evaluation import EvaluationSteps
from twinrun_probe.steps.saves import Saves

from . import exits
from .arithmetic import Arithmetic
from .graphs import Graphs
from .operators import Operators
from .rows import Rows, projections
from .settings import Settings
from .shadows import Shadows, is_dense, is_float, own_work
from .state import State, Value, as_tensors, floats
from .weights import Weights

# The states of torch's and NumPy's generators count only by what is drawn from them.
_GENERATOR_SHAPES = ((5056,), (624,))


class Measuring:
    """Only the thread that imported torch is computed in float64."""

    def __init__(self, loops: Loops) -> None:
        self._loops, self._session, self.link = loops, loops.session, loops.session.link
        self._plan: dict[str, Any] = self._session.plan["measure"]
        self._traced_step = int(self._plan["traced_step"])
        self._traced_calls = range(int(self._plan["first_call"]), int(self._plan["last_call"]) + 1)
        self._shadows = shadows = Shadows(self.link)
        self._arithmetic = Arithmetic(self._session, shadows, self._is_off)
        self._graphs = Graphs(self._session, shadows, self._is_on)
        self._operators = Operators(self._session, loops.registry, shadows, self._graphs)
        self._settings = Settings(self._session, loops.registry)
        self._weights = Weights(self.link, shadows)
        self._rows = Rows(self._session, self._contents, shadows if self._plan["precise"] else None)
        self._file = ValueFile(self.link, ".trace-values")
        self._state = State(loops.recording, loops.reader, loops.registry, shadows, self._operators)
        # The steps that have ended and are not written yet: their values, and what they changed.
        self._ended: list[tuple[list[Value], list[Tensor]]] = []
        self._by_optimizer = True
        self._last_changed: list[int] = []
        self._unsupported = ""
        self._has_started = self._has_ended = False

    def install(self) -> None:
        session, loops = self._session, self._loops
        session.part(EvaluationSteps).observer = self._rows
        session.end_listeners.append(lambda _: self._end())
        session.stop_listeners.append(self._end)
        os.register_at_fork(after_in_child=self._after_fork)
        if not self._plan["precise"]:
            return
        if self._traced_step or self._traced_calls.start:
            self._arithmetic.observer = self._operators
            self._operators.is_open = 1 in (self._traced_step, self._traced_calls.start)
        self._rows.before_call, self._rows.on_output = self._before_call, self._mark_output
        loops.registry.listeners.append(self._note_made)
        loops.loss_listeners.append(self._note_loss)
        loops.model_listeners.append(lambda *_: self._note_start())
        loops.gradient_listeners.append(self._note_gradients)
        loops.recording.state_listeners.append(self._note_state)
        loops.recording.record_listeners.append(self._note_step)
        session.part(Saves).start_listeners.append(lambda _: self._settle())
        session.part(Saves).content_listeners.append(self._note_save)
        os.register_at_fork(before=self._settle)
        exits.settle_on_leaving(self._shadows)
        exits.prefer_float64_kernels()
        self._graphs.install()
        self._arithmetic.enter()

    def _after_fork(self) -> None:
        self._file = ValueFile(self.link, ".trace-values")
        self._rows.file = ValueFile(self.link, ".trace-rows")
        self._operators.file = ValueFile(self.link, ".trace-operators")
        self._arithmetic.observer, self._operators.is_open = None, False

    def _is_off(self) -> bool:
        """A loader's worker only prepares inputs, which then stand for themselves."""
        return self.link.failed or (self._session.forked and self._session.in_loader_worker())

    def _is_on(self) -> bool:
        return self._arithmetic in private.operator_modes()

    def _contents(self) -> Contents:
        return self._session.contents(self._loops.reader, thorough=True)

    def _check_thread(self) -> None:
        if not self._is_on():
            self._unsupported = "it runs a model in a thread other than the one that imported torch"

    @unseen
    def _settle(self) -> None:
        with own_work():
            self._shadows.settle()

    def _note_made(self, thing: object) -> None:
        if not isinstance(thing, nn.Module):
            self._settings.note_made(thing)
        elif self._arithmetic.observer is not None:
            self._operators.note_module(thing)

    def _write(self, values: Sequence[Value] = (), **line: object) -> None:
        line["values"] = [
            {"role": one.role, "site": self._file.site(Site(one.name)), "sketch": text(one.sketch)}
            for one in values
        ]
        known = {"epsilon": self._arithmetic.epsilon, "coarse_inputs": self._shadows.coarse_inputs}
        self._file.write(**{"step": self._session.steps_so_far()} | known | line)

    def _note_start(self) -> None:
        self._check_thread()
        with own_work():
            values = self._state.start()
        if not self._has_started:
            self._has_started, self._operators.is_aside = True, False
            self._write(values, step=0)

    def _before_call(self, number: int, token: int) -> None:
        self._check_thread()
        if not self._has_started:
            self._note_start()
        if self._traced_calls.start:
            self._operators.is_open = number in self._traced_calls
            self._operators.next_call(token)
        else:
            self._operators.is_aside = not torch.is_grad_enabled()

    def _mark_output(self, number: int, tensor: Tensor) -> None:
        if self._traced_calls.start:
            self._operators.mark("ROLE_OUTPUT", self._operators.find(tensor))
            # The next call's input is prepared from here on.
            self._operators.is_open |= number + 1 == self._traced_calls.start

    def _note_loss(self, loss: Tensor) -> None:
        self._operators.is_aside = False
        with own_work():
            self._state.note_loss(loss)

    def _note_gradients(self, tensors: list[Tensor], gradients: list[Tensor | None]) -> None:
        with own_work():
            self._state.note_gradients(tensors, gradients)

    def _note_state(self, groups: Sequence[Group], by_optimizer: bool) -> None:
        self._check_thread()
        self._operators.is_aside, self._by_optimizer = False, by_optimizer
        with own_work():
            values, changed = self._state.end_step(groups)
        if by_optimizer:
            # What changed the weights before it, as SAM does, was a part of this step.
            losses = [one for own, _ in self._ended for one in own if one.role == "ROLE_LOSS"]
            self._ended, values = [], losses + values
        self._ended.append((values, changed))

    def _hand_over(self, step: int, changed: list[Tensor]) -> bool:
        """Returns whether the next step starts from the other side's weights."""
        stream = self._loops.current().stream
        if self._plan["gives_weights"] and not (stream and stream.sharded):
            self._weights.give(step, changed)
        took = self._weights.take(step, changed)
        self._shadows.settle()
        # A loop that makes new tensors at each step has left these behind already.
        before, self._last_changed = self._last_changed, list(map(self._shadows.serial, changed))
        return took and (not before or not set(before).isdisjoint(self._last_changed))

    def _note_step(self, kind: int, step: int, _: list[Entry], _groups: Sequence[Group]) -> None:
        if kind != STEP or step == 0:
            return
        values, changed = self._ended.pop(0)
        for value in values if step == self._traced_step else ():
            self._operators.mark(value.role, value.traced)
        with own_work():
            took = self._hand_over(step, changed) and not self._ended
            self._write(values, step=step, settings=self._settings.changed(), took_weights=took)
        if self._traced_step:
            # The end of a hand-written step shows only once the next has begun.
            ahead = self._traced_step - step
            self._operators.is_open = ahead == 1 or (ahead == 2 and not self._by_optimizer)

    def _saved(self, name: str, tensor: Tensor) -> dict[str, object]:
        value: dict[str, object] = {"role": "ROLE_SAVED", "site": self._file.site(Site(name))}
        value["type"] = str(list(tensor.shape))
        value["projections"] = projections(self._shadows.pair(tensor)[0])
        if is_float(tensor.dtype):
            value["sketch"] = text(self._shadows.sketch(tensor))
        return value

    def _note_save(self, contents: Contents) -> None:
        if not contents.tensors:
            return
        with own_work():
            named = contents.tensors + as_tensors(contents.arrays)
            values = [
                self._saved(name, tensor)
                for name, held in named
                for tensor in ([held] if is_dense(held) else floats(held))
                if tensor.numel() and tuple(tensor.shape) not in _GENERATOR_SHAPES
            ]
        self._file.write(step=self._session.steps_so_far(), values=values)

    @unseen
    def _end(self) -> None:
        self._operators.is_open = False
        self._operators.flush()
        other_lines = self._rows.file.lines + self._operators.file.lines
        if self._has_ended or not (self._file.lines or other_lines):
            return
        self._has_ended = True
        end = {"other_lines": other_lines, "imprecise": sorted(self._arithmetic.imprecise)}
        end["unsupported"] = self._unsupported or self._graphs.unsupported
        if (draw := self._graphs.draw) is not None:
            end |= {"compiled_draw": draw[0].fields(), "compiled_draw_step": draw[1]}
        if (loss := self._arithmetic.loss) is not None:
            end |= {"loss": loss[0].fields(), "loss_step": loss[1], "loss_detail": loss[2]}
        self._write(end=end)
