"""Sums up each step's tensors for a diff, and nudges weights by one rounding for its band."""

import os
from typing import Any

import numpy as np

from twinrun_probe.record import entries, values
from twinrun_probe.record.entries import AUXILIARY, CARRIED, OPTIONAL
from twinrun_probe.record.values import Site, ValueFile

from .reader import Item
from .training import Training

_ROLES = {
    entries.LOSS: "ROLE_LOSS",
    entries.GRADIENT: "ROLE_GRADIENT",
    entries.PARAMETER: "ROLE_PARAMETER",
    entries.BUFFER: "ROLE_BUFFER",
    entries.OPTIMIZER: "ROLE_OPTIMIZER",
}
# audit/kinds/diff/nudged.cc knows such a value by the end of its name.
_WHOLE = " (whole numbers)"
_FLOAT32_EPSILON, _COARSE_EPSILON = 2.0**-24, 2.0**-11


class Measuring:
    def __init__(self, training: Training) -> None:
        self._training, self._session = training, training.session
        self.nudges: bool = self._session.plan["measure"]["nudged"]
        # Whether anything is computed in a type that is coarser than float32.
        self.is_coarse = False
        self._signs = np.random.default_rng(0)
        self._of_step: list[dict[str, object]] = []
        self._start()

    def _start(self) -> None:
        self._file, self._has_ended = ValueFile(self._session.link, ".trace-values"), False

    def install(self) -> None:
        self._training.reader.observer = self._note
        self._training.listeners.append(lambda *_: self._write(self._training.steps() + 1))
        self._session.last_listeners.append(lambda _: self._end())
        self._session.stop_listeners.append(self._end)
        os.register_at_fork(after_in_child=self._start)

    def nudged(self, array: Any) -> Any:
        """Whole numbers stay as they are, since they may be labels or indices."""
        if array.dtype.kind != "f":
            return array
        toward = np.where(self._signs.random(array.shape) < 0.5, -np.inf, np.inf).astype(
            array.dtype
        )
        return np.where(array == np.round(array), array, np.nextafter(array, toward))

    def _note(self, item: Item, view: Any) -> None:
        is_output = item.component == entries.OUTPUT
        is_wanted = is_output or (
            item.component in _ROLES and not item.flags & (CARRIED | OPTIONAL)
        )
        is_float = "float" in view.dtype.name
        is_whole = is_output and view.dtype.kind in "biu"
        if not is_wanted or item.flags & AUXILIARY or not (is_float or is_whole) or self._has_ended:
            return
        self.is_coarse |= is_float and view.itemsize < 4
        name = item.name + _WHOLE * is_whole
        doubles = np.ascontiguousarray(view, np.float64)
        address = doubles.__array_interface__["data"][0]
        sketch = values.sketch(self._session.link, address, address, doubles.size)
        is_saved = is_output and not item.name.startswith("output")
        role = "ROLE_SAVED" if is_saved else _ROLES.get(item.component, "ROLE_OUTPUT")
        value = {
            "role": role,
            "site": self._file.site(Site(name)),
            "sketch": values.text(sketch),
        }
        if is_output:
            self._file.write(step=self._training.steps(), values=[value])
        else:
            self._of_step.append(value)

    def _write(self, step: int, **line: object) -> None:
        taken, self._of_step = self._of_step, []
        # A GPU may compute in TF32.
        is_coarse = self.is_coarse or self._training.reader.devices
        epsilon = _COARSE_EPSILON if is_coarse else _FLOAT32_EPSILON
        self._file.write(step=step, values=taken, epsilon=epsilon, **line)

    def _end(self) -> None:
        if self._file.lines and not self._has_ended:
            self._has_ended, self._of_step = True, []
            self._write(self._training.steps(), end={"other_lines": 0})
