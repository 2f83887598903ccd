"""What the probe must know of CUDA in order to read tensors on a GPU without waiting for it."""

import functools
import itertools
import os
import sys
import traceback
from array import array
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.link import Link
from twinrun_probe.record.recorder import Recorder

_NO_STREAMS = array("Q")


def _only_builds_ddp() -> bool:
    """Lightning makes a stream just to construct DDP in, and runs no step on it."""
    frames = itertools.islice(traceback.walk_stack(sys._getframe()), 6)
    return any(
        frame.f_globals.get("__name__", "").endswith(".strategies.ddp") for frame, _ in frames
    )


class Gpus:
    """The GPUs on which tensors have been read, and the script's streams there."""

    def __init__(self, link: Link, recorder: Recorder) -> None:
        self._link, self._recorder = link, recorder
        # Whether the script has made a stream of its own, whose work may run beside a step's.
        self.has_side_streams = False
        self._start()

    def _start(self) -> None:
        """Forgets all GPUs, as a forked child must: it would fail if it asked for a stream."""
        self._in_use: list[int] = []
        self.device = functools.cache(self._device)

    def _device(self, index: int) -> int | None:
        """The recorder's number for that GPU, or None if its tensors must be copied to the host."""
        no_kernel = torch.version.hip and "twinrun has no kernel for ROCm"
        if problem := no_kernel or self._recorder.gpu_problem(index):
            self._link.observe("HOST_COPY", subject=f"cuda:{index}", detail=problem)
            return None
        self._in_use.append(index)
        return index + 1

    def streams(self) -> "array[int]":
        if not self._in_use:
            return _NO_STREAMS
        handles = array("Q", [0] * (max(self._in_use) + 1))
        for index in self._in_use:
            handles[index] = torch.cuda.current_stream(index).cuda_stream
        return handles

    @staticmethod
    def is_capturing() -> bool:
        """Whether operators are going into a CUDA graph now, instead of running."""
        # There are no generators until CUDA has started, which is the quickest thing to ask.
        return (
            bool(torch.cuda.default_generators)
            and torch.cuda.is_initialized()
            and torch.cuda.is_current_stream_capturing()
        )

    def keep_until_read(self, tensors: Iterable[Tensor]) -> None:
        """Keeps the allocator from reusing their memory. Only side streams make that possible."""
        for tensor in tensors if self.has_side_streams else ():
            if type(tensor) is Tensor and tensor.is_cuda and tensor.layout is torch.strided:
                tensor.record_stream(torch.cuda.current_stream(tensor.get_device()))

    def settle(self) -> None:
        """Waits for side streams, before a model's last state is read."""
        for index in self._in_use if self.has_side_streams else ():
            torch.cuda.synchronize(index)

    def _switching(self, original: Function) -> Function:
        def switch(stream: Any) -> Any:
            if not self.has_side_streams and getattr(stream, "stream_id", 0) != 0:
                self.has_side_streams = not _only_builds_ddp()
            return original(stream)

        return switch

    def install(self) -> list[Function]:
        """Notices the script's own streams from now on. Returns the functions that do."""
        os.register_at_fork(after_in_child=self._start)
        original: Function = torch.cuda.Stream.__new__

        def new_stream(cls: Any, *args: Any, **kwargs: Any) -> Any:
            # With an id, it is only a new object for a stream that exists.
            if not self.has_side_streams and "stream_id" not in kwargs:
                self.has_side_streams = not _only_builds_ddp()
            return original(cls, *args, **kwargs)

        torch.cuda.Stream.__new__ = staticmethod(new_stream)  # type: ignore[method-assign]
        # The making of a `torch.Stream` cannot be seen, but its use can.
        switch = patches.wrap(torch.cuda, "set_stream", self._switching)
        if hasattr(torch, "accelerator"):
            patches.wrap(torch.accelerator, "set_stream", self._switching)
        if hasattr(torch.Stream, "__enter__"):
            enter = self._switching(torch.Stream.__enter__)
            patches.set_on_builtin(torch.Stream, "__enter__", enter)
        return [new_stream, switch]
