"""Records the inputs and outputs of the outermost model calls that feed no backward pass.

Whether a call with gradients on feeds one shows only later, so such calls wait in a queue until
their step ends. Each call is a record of its own in a file of the trace format.
"""

import dataclasses
import dis
import os
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, Protocol

from twinrun_probe.link import sleep
from twinrun_probe.record.contents import Contents, exact
from twinrun_probe.record.entries import AUXILIARY, INPUT, OPTIONAL, OUTPUT, Entry, Tensors, blob
from twinrun_probe.record.recorder import POOLED, SAVE, STOPPED
from twinrun_probe.record.trace import Trace
from twinrun_probe.session import Part, Session

from .recording import Recording

# Beyond this many, the older half of a thread's queue is taken to feed no backward pass.
_LONGEST_QUEUE = 256
_FRAMES_SEARCHED = 40
_POP_TOP = dis.opmap["POP_TOP"]


class TrainingCall(Protocol):
    """A call with gradients on, as training sees it."""

    entries: list[Entry]
    # A backward pass has reached it, so it is no evaluation.
    counted: bool


@dataclasses.dataclass(slots=True)
class ModelCall:
    """One call, from its start until it is recorded or a backward pass has reached it."""

    reader: Tensors
    label: str
    step: int
    entries: list[Entry]
    training: TrainingCall | None
    pooled: bool
    flags: int = 0
    # It is held until the next call, since digesting every output of training would cost too much.
    output: object = None
    # This is the observer's own.
    observed: Any = None


class CallObserver(Protocol):
    """Sees the live tensors of each call."""

    def before(self, call: ModelCall, arguments: tuple[Sequence[object], Any], token: int) -> None:
        """Inside `generate`, `token` counts from 1."""

    def read(self, call: ModelCall, output: object) -> None: ...

    def generated(self, call: ModelCall, output: object, tokens: int) -> None: ...

    def recorded(self, call: ModelCall) -> None:
        """The call has turned out to feed no backward pass."""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.queue: list[ModelCall] = []
        # The frame of the last `generate`, and how many tokens it has had each model work on.
        self.generate: FrameType | None = None
        self.tokens: dict[int, int] = {}


def _is_thrown_away(frame: FrameType) -> bool:
    """Whether the call is a statement of its own, or is assigned to `_`."""
    code = frame.f_code.co_code
    at = frame.f_lasti + 2
    while at < len(code) and dis.opname[code[at]] == "CACHE":
        at += 2
    if at >= len(code) or code[at] == _POP_TOP:
        return True
    names = {"STORE_FAST": frame.f_code.co_varnames, "STORE_NAME": frame.f_code.co_names}
    return names.get(dis.opname[code[at]], ())[code[at + 1] : code[at + 1] + 1] == ("_",)


class EvaluationSteps(Part):
    """A framework hands it each outermost model call, through `begin` and `finish`."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._recording, self._root = session.part(Recording), session.config["root"]
        self._stop_after = int(session.plan["stop_after_calls"])
        # A run with no step to stop at is known not to train, so none of its calls needs to wait.
        self._only_evaluates = self._stop_after > 0 and not int(session.plan["stop_after"])
        # Called with each call's step and entries as it is recorded.
        self.listeners: list[Callable[[int, list[Entry]], object]] = []
        # Called with the step before each call with gradients off, or of a model that cannot learn.
        self.start_listeners: list[Callable[[int], object]] = []
        self.observer: CallObserver | None = None
        self._recording.step_listeners.append(self._flush)
        self._recording.close_listeners.append(self._close)
        self._start()

    def install(self) -> None:
        os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        """A forked child starts again, and leaves its parent's calls alone."""
        self._lock, self._thread = threading.RLock(), _Thread()
        # There is one file for the main thread, and one for all that runs in a pool.
        self._traces: dict[bool, Trace | None] = {}
        self._queues: dict[threading.Thread, list[ModelCall]] = {}
        self._count = 0
        self._has_kept_a_result = False

    def _take(self, reader: Tensors, component: int, named: list[tuple[str, Any]]) -> list[Entry]:
        contents = Contents(reader, self.session.recorder, self._root, thorough=True)
        for name, value in named:
            contents.add(name, value)
        contents.tensors = [p for p in contents.tensors if not isinstance(p[1], reader.weight_type)]
        entries = contents.take(component, with_numbers=False)
        reader.keep_until_read(tensor for _, tensor in contents.tensors)
        return entries + [blob(component, AUXILIARY, n, exact(v)) for n, v in contents.numbers]

    def _read_output(self, call: ModelCall, output: object) -> None:
        call.entries = call.entries + self._take(call.reader, OUTPUT, [("output", output)])
        if self.observer is not None:
            self.observer.read(call, output)

    def _line_and_token(self, frame: FrameType | None, model: object) -> tuple[str, int]:
        """The user's line, and inside `generate` the token's number from 1."""
        thread, token = self._thread, 0
        for _ in range(_FRAMES_SEARCHED):
            if frame is None:
                break
            if frame.f_code.co_name == "generate" and not token:
                # The frame is held, since a later call's could get its address.
                if frame is not thread.generate:
                    thread.generate, thread.tokens = frame, {}
                token = thread.tokens[id(model)] = thread.tokens.get(id(model), 0) + 1
            if (file := self.session.user_code.file(frame.f_code.co_filename)) is not None:
                return f"{file}:{frame.f_lineno}", token
            frame = frame.f_back
        return "", token

    def begin(
        self,
        reader: Tensors,
        model: object,
        kind: str,
        arguments: tuple[Sequence[object], object],
        training: TrainingCall | None,
        caller: FrameType,
    ) -> ModelCall:
        """`kind` is the model's class, and `training` is set if a backward pass could follow."""
        session, queue = self.session, self._thread.queue
        if queue and queue[-1].output is not None:
            self._settle(queue[-1])
        step = session.steps_so_far()
        if training is None:
            for listener in self.start_listeners:
                listener(step)
            named = [(f"args[{index}]", value) for index, value in enumerate(arguments[0])]
            entries = self._take(reader, INPUT, [*named, ("kwargs", arguments[1])])
        else:
            entries = training.entries
        line, token = self._line_and_token(caller, model)
        if not token:
            self._thread.generate = None
        label = f"{kind}\t{line}\t{token or ''}"
        call = ModelCall(reader, label, step, entries, training, session.is_pooled())
        if (training is None or not step) and _is_thrown_away(caller):
            # A discarded result is compared only in the user's own code, and after any warm-up.
            counts = session.user_code.runs_in(caller) and (step > 0 or self._has_kept_a_result)
            call.flags = 0 if counts else OPTIONAL
        else:
            self._has_kept_a_result = True
        if self.observer is not None:
            self.observer.before(call, arguments, token)
        return call

    def finish(self, call: ModelCall, output: object, *, in_training_mode: bool) -> None:
        if call.training is not None and in_training_mode and call.step > 0:
            call.output = output
        else:
            self._read_output(call, output)
        queue = self._thread.queue
        if not queue:
            if call.training is None or self._only_evaluates:
                return self._write([call])
            with self._lock:
                self._queues[threading.current_thread()] = queue
        queue.append(call)
        if len(queue) > _LONGEST_QUEUE:
            self._write(queue[: _LONGEST_QUEUE // 2])
            del queue[: _LONGEST_QUEUE // 2]
        return None

    def record_generated(
        self, reader: Tensors, kind: str, output: object, caller: FrameType
    ) -> None:
        """Records the result of `generate`, since its last token is no call's input."""
        session, thread = self.session, self._thread
        tokens = max(thread.tokens.values(), default=0)
        label = f"{kind}.generate\t{self._line_and_token(caller, None)[0]}\t{tokens or ''}"
        thread.generate, thread.tokens = None, {}
        call = ModelCall(reader, label, session.steps_so_far(), [], None, session.is_pooled())
        if self.observer is not None:
            self.observer.generated(call, output, tokens)
        self.finish(call, output, in_training_mode=False)

    def before_backward(self) -> None:
        """Drops the output that is held, which is nearly always the one that this pass is for."""
        if queue := self._thread.queue:
            queue[-1].output = None

    def _settle(self, call: ModelCall) -> None:
        output, call.output = call.output, None
        if output is not None and not (call.training and call.training.counted):
            self._read_output(call, output)

    def _write(self, calls: Sequence[ModelCall]) -> None:
        for call in calls:
            if call.training is not None and call.training.counted:
                continue
            self._settle(call)
            entries = call.entries
            if call.flags:
                entries = [entry.renamed(entry.name, call.flags) for entry in entries]
            with self._lock:
                if (trace := self._trace(call)) is None:
                    return
                trace.write(SAVE, call.step, entries, label=call.label)
                self._count += 1
            for listener in self.listeners:
                listener(call.step, entries)
            if self.observer is not None:
                self.observer.recorded(call)
            if 0 < self._stop_after <= self._count and call.step == 0 and not self.session.ending:
                self.session.before_stopping()
                self._close(STOPPED)
                while True:  # The worker ends the process.
                    sleep(60)

    def _trace(self, call: ModelCall) -> Trace | None:
        """Returns None once the process has closed its files."""
        recording, pooled = self._recording, call.pooled
        if pooled not in self._traces:
            key, flags = recording.key() + " in a pool" * pooled, POOLED * pooled
            self._traces[pooled] = recording.open_trace(".trace-calls", key, flags, call.reader)
            recording.note_evaluation()
        return self._traces[pooled]

    def _flush(self, *, every_thread: bool = False) -> None:
        """Records the calls that no backward pass has reached by the end of their step."""
        for thread, queue in list(self._queues.items()):
            # DataParallel calls its replicas in threads that end before the step does.
            if every_thread or queue is self._thread.queue or not thread.is_alive():
                with self._lock:
                    waiting = queue[:]
                    queue.clear()
                    self._queues.pop(thread, None)
                self._write(waiting)

    def _close(self, reason: int) -> None:
        if reason != STOPPED:
            self._flush(every_thread=True)
        with self._lock:
            traces, self._traces = self._traces, dict.fromkeys((False, True))
            for trace in filter(None, traces.values()):
                trace.close(reason)
