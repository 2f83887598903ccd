"""The steps that the script marks itself, with `twinrun.step`."""

from typing import Any

import torch
from torch import Tensor

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.models.tensor_list import TensorList

from .loop import StepKind
from .stream import Update


class ExplicitSteps(StepKind):
    """A mark ends a step only if no other kind has ended one since the last mark."""

    _steps_at_mark = 0

    def mark(self, loss: Any) -> None:
        loop = self.loop
        loop.catch_up(certain=True)
        if (stream := loop.stream) is None or stream.steps == self._steps_at_mark:
            if loss is not None:
                if not isinstance(loss, Tensor):
                    loss = torch.tensor(loss, dtype=torch.float64)
                loop.activity.add_loss(loss, auxiliary=False)
                for listener in loop.loops.loss_listeners:
                    listener(loss)
            roots = loop.registry.roots(afresh=False)
            holders = [holder for root in roots for holder in private.holders(root, "")]
            trained = TensorList().add(holders).parameters.tensors
            has_training = trained or loop.activity.has_loss()
            if not has_training and not loop.recording.take_watched(loop.reader):
                reason = "it has no loss, module or watched value"
                loop.reader.link.report_skipped("twinrun.step()", reason)
                return
            stream = stream or loop.loops.new_stream()
            loop.write(stream, loop.end_activity(), Update(trained, generators=loop.generators()))
        self._steps_at_mark = stream.steps
