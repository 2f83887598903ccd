"""Gives each thread its loop, and ends them all with the process."""

import os
import threading

from .loop import Loop
from .recording import recording


class _Thread(threading.local):
    loop: Loop | None = None
    # Inside a module's call, where further calls are not inputs.
    in_call = False


thread = _Thread()

# The loops that have run a backward pass, the latest last. A hand-written loop's last step shows
# only when the process ends, by which time its thread may be gone.
_trainers: dict[int, Loop] = {}


def current_loop() -> Loop:
    if thread.loop is None:
        thread.loop = Loop()
    return thread.loop


def loop_for_backward() -> Loop:
    loop = current_loop()
    _trainers[id(loop)] = _trainers.pop(id(loop), loop)
    return loop


def loop_in_backward() -> Loop:
    """The loop whose backward pass is running. On a GPU, autograd's own threads run its hooks."""
    loop = current_loop()
    others = (other for other in reversed(list(_trainers.values())) if other.in_backward)
    return loop if loop.in_backward else next(others, loop)


def is_training() -> bool:
    """Whether this thread has run a backward pass."""
    return id(thread.loop) in _trainers


def steps_so_far() -> int:
    return 0 if thread.loop is None else thread.loop.steps_so_far()


def end(failed: bool) -> None:
    if not failed:
        for loop in list(_trainers.values()):
            loop.look_for_update(last=True)
    loop = current_loop()
    recording().end(failed, loop.stream, loop.leftover())


def _start_afresh() -> None:
    thread.loop, thread.in_call = None, False
    _trainers.clear()


os.register_at_fork(after_in_child=_start_afresh)
