"""Makes the probe take an audited JAX script's arrays for a GPU's, with the stand-in driver."""

import atexit
import ctypes

from twinrun_probe.attach import current_session

_CUDA = 2
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
reader = current_session().frameworks[0].tensors
real_parts, real_capsule, made = reader.parts, reader.capsule, []


def capsule(part):
    made.append(part.shape)
    real = real_capsule(part)
    ctypes.c_int32.from_address(_pointer_of(real, b"dltensor") + 8).value = _CUDA
    return real


reader.parts = lambda tensor: [part._replace(device="cuda:0") for part in real_parts(tensor)]
reader.capsule = capsule
atexit.register(lambda: made and print("capsules:", len(made)))
