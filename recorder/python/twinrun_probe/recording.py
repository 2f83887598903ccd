"""The streams of this process, from the first step to the process's end."""

import os
import threading
import time
import weakref
from collections.abc import Callable

import torch
from torch.optim import Optimizer

from . import census, fingerprint, hyperparameters, native, profile, run
from .results import evaluation, writes
from .stream import Step, Stream, is_pooled
from .values import Entry

# Called whenever the process reads its settings back: at its first step, and at its last.
describe_listeners: list[Callable[[], object]] = []


class Recording:
    def __init__(self) -> None:
        # Held while a stream is read or written.
        self.lock = threading.RLock()
        self._streams: list[Stream] = []
        self._main: Stream | None = None
        self._for_saves: Stream | None = None
        self._by_optimizer: weakref.WeakKeyDictionary[Optimizer, Stream] = (
            weakref.WeakKeyDictionary()
        )
        self._described = False
        self._evaluates = False
        self._ended = False

    def new_stream(self) -> Stream:
        """The process's own stream, or in a pool a new one."""
        if self._main is not None and not is_pooled():
            return self._main
        stream = Stream()
        self._streams.append(stream)
        if not stream.pooled:
            self._main = stream
        return stream

    def stream_of(self, optimizer: Optimizer, current: Stream | None) -> Stream:
        """`current` is the stream of this thread's last step."""
        if current is not None and not current.pooled:
            return current
        if optimizer not in self._by_optimizer:
            # Optimizers that one task made before it trained, as for a GAN, share a stream.
            birth = census.optimizers.get(id(optimizer))
            own = birth is not None and birth.thread is census.this_thread()
            joins = (
                current is not None and birth is not None and own and birth.tick < current.last_tick
            )
            self._by_optimizer[optimizer] = current if current and joins else self.new_stream()
        return self._by_optimizer[optimizer]

    def write(self, stream: Stream, step: Step) -> None:
        """The caller holds the lock, and then calls `wait_if_stopped`."""
        if stream.closed or self._ended:
            return
        stream.write(step)
        if run.RECORDS_RESULTS:
            evaluation.flush()
            writes.note_step()
        if not self._described:
            self._described = True
            found = hyperparameters.read(census.roots(afresh=False))
            run.send(fingerprint={"hyperparameters": found})
            self._describe()
        if 0 < run.stop_after() <= stream.steps:
            self._describe()
            run.before_stopping()
            if not stream.pooled:
                evaluation.end(native.STOPPED)
            stream.close(native.STOPPED, [])

    def wait_if_stopped(self, stream: Stream) -> None:
        """Holds a thread at its last step. The worker ends the run once all have reached theirs."""
        while stream.closed and not self._ended:
            time.sleep(60)

    def write_save(self, current: Stream | None, file: str, entries: list[Entry]) -> None:
        with self.lock:
            if self._ended:
                return
            if current is None or current.steps == 0 or current.closed:
                if self._for_saves is None:
                    self._for_saves = Stream()
                    self._streams.append(self._for_saves)
                current = self._for_saves
            current.write_save(file, entries)

    def note_evaluation(self) -> None:
        """The process has called a model, so its settings count unless another one trains."""
        if not self._evaluates:
            self._evaluates = True
            if not self._described:
                run.send(fingerprint=fingerprint.read(), role="ROLE_EVALUATOR")

    def _describe(self) -> None:
        if self._described or self._evaluates:
            profile.report_changes(torch)
        role = "UNSPECIFIED" if self._described else "EVALUATOR" if self._evaluates else "HELPER"
        run.send(fingerprint=fingerprint.read(), role=f"ROLE_{role}")
        profile.report_draws()
        for listener in describe_listeners:
            listener()

    def end(self, failed: bool, current: Stream | None, leftover: list[Entry]) -> None:
        with self.lock:
            self._ended = True
            evaluation.flush(every_thread=True)
            evaluation.end(native.FAILED if failed else native.FINISHED)
            self._describe()
            for stream in self._streams:
                if not stream.closed:
                    # What follows a pooled stream's last step may belong to another task.
                    mine = leftover if stream is current and not stream.pooled else []
                    stream.close(native.FAILED if failed else native.FINISHED, mine)


_recording = Recording()


def recording() -> Recording:
    return _recording


def _start_afresh() -> None:
    """A forked child leaves its parent's streams alone."""
    global _recording
    _recording = Recording()


os.register_at_fork(after_in_child=_start_afresh)
evaluation.first_call_listeners.append(lambda: recording().note_evaluation())
