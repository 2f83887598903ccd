"""Decides what the calls that only return gradients are: parts of a step, or evaluation.

Those that come last before an update, from one line, are its. Scripts often validate with the same
function from another line. Where the weights change with no update seen, the script has made one by
hand, outside any transformed function.
"""

import dataclasses
import traceback
from collections.abc import Callable
from itertools import islice
from types import FrameType
from typing import Any

_FRAMES_OF_A_SITE = 4


@dataclasses.dataclass(slots=True)
class Gradient:
    site: object
    # The arguments whose gradient it has taken.
    weights: list[Any]
    # Each writes the call in one of its possible roles. The last follows `as_part`.
    as_part: Callable[[], object]
    as_evaluation: Callable[[], object]
    end_step: Callable[[], object]


def site_of(caller: FrameType) -> object:
    return list(islice(((f.f_code, n) for f, n in traceback.walk_stack(caller)), _FRAMES_OF_A_SITE))


def _has_changed(before: list[Any], now: list[Any]) -> bool:
    shapes = [[getattr(leaf, "shape", ()) for leaf in leaves] for leaves in (before, now)]
    return shapes[0] == shapes[1] and list(map(id, before)) != list(map(id, now))


class Gradients:
    """Those of one thread. Each method returns what is then to be written, in order."""

    def __init__(self) -> None:
        self._open: list[Gradient] = []
        # The site whose gradients the script is known to apply by hand.
        self._by_hand: object = None

    def _take(self) -> list[Gradient]:
        taken, self._open = self._open, []
        return taken

    def before_update(self) -> list[Callable[[], object]]:
        return [gradient.as_part for gradient in self._take()]

    def step_by_hand(self) -> list[Callable[[], object]]:
        """Nothing unless the open calls are those of a loop that updates by hand."""
        if not self._open or self._open[-1].site != self._by_hand:
            return []
        end_step = self._open[-1].end_step
        return [*self.before_update(), end_step]

    def without_update(self) -> list[Callable[[], object]]:
        return self.step_by_hand() or [gradient.as_evaluation for gradient in self._take()]

    def add(self, gradient: Gradient) -> list[Callable[[], object]]:
        due: list[Callable[[], object]] = []
        if self._open:
            last = self._open[-1]
            has_changed = _has_changed(last.weights, gradient.weights)
            if has_changed and last.site == gradient.site:
                self._by_hand = last.site
            if has_changed or last.site != gradient.site:
                due = self.without_update()
            last.weights = []
        self._open.append(gradient)
        return due
