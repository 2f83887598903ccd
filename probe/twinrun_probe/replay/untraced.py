"""Spares the probe's own code the line tracer, under which Python runs several times as slowly.

Calling `sys.settrace` each time would make Python 3.12 and later instrument all code again.
"""

import ctypes
from collections.abc import Callable
from typing import Any


def _function(name: str, *signature: Any) -> Callable[..., Any]:
    # Python 3.10 lacks some of them, and then only loses the speed.
    if not hasattr(ctypes.pythonapi, name):
        return lambda _state: None
    return ctypes.PYFUNCTYPE(*signature)((name, ctypes.pythonapi))


thread_state = _function("PyThreadState_Get", ctypes.c_void_p)
# Each takes the thread's state. The pairs nest.
enter = _function("PyThreadState_EnterTracing", None, ctypes.c_void_p)
leave = _function("PyThreadState_LeaveTracing", None, ctypes.c_void_p)
