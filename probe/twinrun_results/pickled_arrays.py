"""Builds the NumPy arrays of a pickle through NumPy's public functions.

NumPy's own unpickling trusts the file, and a damaged one can crash it. Here a dtype comes as the
object that stands for it in the pickle, which has the real one as `array`.
"""

from collections.abc import Callable
from typing import Any


def _dtype(made: Any, state: Any) -> Any:
    import numpy

    _, order, inner, names, fields, size, _, _, *metadata = state
    if names:
        formats, offsets = zip(*((fields[n][0].array, fields[n][1]) for n in names), strict=True)
        parts: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": size}
        return numpy.dtype(parts)
    if inner:
        return numpy.dtype((inner[0].array, inner[1]))
    code = made.arguments[0]
    if code in ("M8", "m8"):
        unit, count = metadata[0][1][:2]
        code += f"[{count}{unit.decode()}]"
    return numpy.dtype(code).newbyteorder(order)


def from_bytes(data: Any, dtype: Any, shape: Any, order: Any = "C", axes: Any = None) -> Any:
    import numpy

    if dtype.array.hasobject:
        raise ValueError("the bytes would be taken for addresses")
    if axes is not None:
        return numpy.ndarray(shape, dtype.array, data).transpose(axes)
    return numpy.ndarray(shape, dtype.array, data, order=order)


def _array(_made: object, state: Any) -> Any:
    import numpy

    shape, dtype, is_fortran, data = state[-4:]
    if not dtype.array.hasobject:
        return from_bytes(memoryview(data), dtype, shape, "F" if is_fortran else "C")
    array = numpy.empty(len(data), dtype.array)
    for index, item in enumerate(data):
        array[index] = item
    return array.reshape(shape)


# By the names that pickles call: those that give a value at once, and those that get a state later.
FUNCTIONS = {
    "_frombuffer": from_bytes,
    "scalar": lambda dtype, data: from_bytes(data, dtype, ())[()],
}
FROM_STATE: dict[str, Callable[[Any, Any], Any]] = {"dtype": _dtype, "_reconstruct": _array}
