"""Where each kind of step ends. The tests tell the loop what torch's wrappers would."""

import sys

import pytest
import torch
from torch import nn

from support.formats import read_trace
from twinrun_probe.frameworks.torch.framework import load
from twinrun_probe.frameworks.torch.snapshots.for_twin import least_useful
from twinrun_probe.frameworks.torch.steps.optimizer import OptimizerSteps
from twinrun_probe.steps.evaluation import EvaluationSteps


class Training:
    def __init__(self, worker):
        self.worker, self.torch = worker, load(worker.session)
        worker.session.frameworks.append(self.torch)
        self.loop, self.model = self.torch.loops.for_backward(), nn.Linear(2, 1)
        self.torch.registry.register(self.model, self.torch.registry.modules)

    def new_optimizer(self):
        optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1)
        self.torch.registry.register(optimizer, self.torch.registry.optimizers)
        return optimizer

    def backward(self):
        batch = torch.ones(2)
        call = self.loop.before_call(self.model, [batch], None)
        self.loop.after_call(call, output := self.model(batch))
        self.loop.before_backward([loss := output.sum()], None)
        loss.backward()
        self.loop.after_backward(None, None)

    def step(self, optimizer, inside=lambda: None):
        self.loop.kind(OptimizerSteps).before_step(optimizer, sys._getframe())
        inside()
        optimizer.step()
        self.loop.kind(OptimizerSteps).after_step(optimizer)

    def update_by_hand(self):
        self.model.bias.data += 1

    def records(self, suffix=".trace"):
        self.torch.loops.end(failed=False)
        (path,) = self.worker.folder.glob("*" + suffix)
        return read_trace(path)

    def counts(self, component):
        """How many entries of the component each step has."""
        steps = [record for record in self.records() if record.kind == "step" and record.step]
        return [sum(entry.component == component for entry in step.entries) for step in steps]


@pytest.fixture
def training(new_worker):
    return Training(new_worker())


def test_an_optimizers_step_holds_every_pass_since_the_last(training):
    optimizer = training.new_optimizer()
    for passes in (1, 3, 2):
        for _ in range(passes):
            training.backward()
        training.step(optimizer)
    assert training.counts("INPUT") == [1, 3, 2]


def test_a_change_between_the_passes_of_an_optimizers_step_is_no_step(training):
    optimizer = training.new_optimizer()
    training.backward()
    training.update_by_hand()
    training.backward()
    training.step(optimizer)
    assert training.counts("LOSS") == [2]


def test_a_step_that_raised_does_not_swallow_the_next(training):
    optimizer = training.new_optimizer()
    training.backward()
    with pytest.raises(ZeroDivisionError):
        training.step(optimizer, inside=lambda: 1 / 0)
    training.step(optimizer)
    assert training.counts("LOSS") == [1]


def test_a_hand_written_step_ends_when_the_weights_change(training):
    for passes in (2, 1):
        for _ in range(passes):
            training.backward()
        training.update_by_hand()
    assert training.torch.steps_so_far() == 2
    assert training.counts("LOSS") == [2, 1]


def test_a_mark_adds_a_step_only_where_no_other_kind_has(training):
    training.backward()
    training.update_by_hand()
    training.torch.mark_step(None)
    training.torch.mark_step(0.5)
    assert training.counts("INPUT") == [1, 0]


def test_the_light_level_records_state_only_at_round_steps(new_worker):
    training = Training(new_worker(level="LEVEL_LIGHT"))
    optimizer = training.new_optimizer()
    for _ in range(17):
        training.backward()
        training.step(optimizer)
    assert training.counts("PARAMETER") == [2, *[0] * 14, 2, 0]


def test_only_a_call_that_no_backward_pass_reaches_is_evaluation(training):
    evaluation, optimizer = training.worker.session.part(EvaluationSteps), training.new_optimizer()
    loop, model, batch = training.loop, training.model, torch.ones(2)
    for kind in ("trained", "previewed"):
        call = loop.before_call(model, [batch], None)
        begun = evaluation.begin(loop.reader, model, kind, ([batch], {}), call, sys._getframe())
        loop.after_call(call, output := model(batch))
        evaluation.finish(begun, output, in_training_mode=True)
        if kind == "trained":
            output.sum().backward()
    training.step(optimizer)
    (record,) = training.records(".trace-calls")
    assert record.label.startswith("previewed\ttest_steps.py:")
    assert [entry.component for entry in record.entries] == ["INPUT", "OUTPUT"]


def test_snapshots_are_thinned_so_that_the_newest_lie_closest():
    kept = []
    for step in range(32, 1_000_001, 32):
        if len(kept) == 64:
            kept.remove(least_useful(kept, step))
        kept.append(step)
    gaps = {after: after - before for before, after in zip([0, *kept], kept, strict=False)}
    assert all(gap <= max(64, (1_000_000 - step + gap) / 3) for step, gap in gaps.items())
