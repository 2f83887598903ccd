"""Digests an array on a GPU where it lies, from its DLPack capsule."""

import ctypes
import math
from array import array
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p

from twinrun_probe.record.recorder import DEVICE, Reading, Recorder, address


class _Tensor(ctypes.Structure):
    """A DLTensor, with which a DLManagedTensor starts."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_CUDA = 2
_pointer_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class NotReadableError(Exception):
    """The recorder cannot read the array on its device. The message says why."""


def digest(recorder: Recorder, capsule: object) -> bytes:
    """The array must have been computed. This waits, so the capsule can be dropped afterwards."""
    tensor = _Tensor.from_address(_pointer_of(capsule, b"dltensor"))
    if tensor.device_type != _CUDA or tensor.bits % 8:
        raise NotReadableError("twinrun has no kernel for it")
    if problem := recorder.gpu_problem(tensor.device_id):
        raise NotReadableError(problem)
    width, shape = tensor.bits // 8 * tensor.lanes, tensor.shape[: tensor.ndim]
    in_order = [math.prod(shape[axis + 1 :]) for axis in range(tensor.ndim)]
    strides = tensor.strides[: tensor.ndim] if tensor.strides else in_order
    layout = array("q", (width, tensor.ndim, *shape, *strides))
    start, size = (tensor.data or 0) + tensor.byte_offset, width * math.prod(shape)
    head = (tensor.device_id + 1) * DEVICE
    entry = array("q", (head, start, size, 0 if strides == in_order else address(layout)))
    return Reading(recorder, entry, 1, array("Q", [0] * (tensor.device_id + 1))).wait()
