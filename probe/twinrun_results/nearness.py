"""Describes numbers so that a diff can tell near ones from others. See twinrun.v1.ResultField."""

import hashlib
import math
import sys
from typing import Any

_GRID_BITS = 17
_PROJECTIONS = 4
_NOISE = 2.0**-40


def rounded(number: float) -> list[str]:
    """Two numbers that are less than half a cell apart share a cell in one of the two grids."""
    # Nothing can be said of a number that may be zero but for rounding.
    if 0 < abs(number) < _NOISE:
        return []
    if not (number and math.isfinite(number)):
        return [repr(float(number) + 0.0)] * 2
    place = math.log2(abs(number)) * 2**_GRID_BITS
    cells = (f"{number < 0} {math.floor(place + shift)}" for shift in (0, 0.5))
    return [hashlib.sha256(cell.encode()).hexdigest()[:12] for cell in cells]


def sketch(flat: Any) -> list[float]:
    """The norm and the projections of a flat NumPy array, or nothing if those are not finite."""
    numpy = sys.modules["numpy"]
    values = flat.astype("float64")
    # NumPy keeps the stream of this generator the same in all versions.
    draws = numpy.random.RandomState(0)
    numbers = [numpy.linalg.norm(values)]
    numbers += [values @ draws.uniform(-1, 1, values.size) * 3**0.5 for _ in range(_PROJECTIONS)]
    return list(map(float, numbers)) if numpy.isfinite(numbers).all() else []
