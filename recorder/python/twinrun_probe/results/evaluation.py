"""Records the inputs and outputs of the outermost model calls that feed no backward pass.

Whether a call with gradients on feeds one shows only later, so such calls wait in a queue until
their step ends. Each call is a record of its own in a file of the trace format.
"""

import dis
import os
import threading
import time
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import torch
from torch import nn

from .. import census, gpus, lifetime, native, places, run, torch_private, values
from ..contents import Contents, exact
from ..stream import is_pooled, rank
from ..trace import Trace
from ..values import Entry
from ..window import Call
from . import provenance

# Beyond this many, the older half of a thread's queue is taken to feed no backward pass.
_LONGEST_QUEUE = 256
_FRAMES_SEARCHED = 40
_POP_TOP = dis.opmap["POP_TOP"]
_STOP_AFTER = int(run.CONFIG["plan"]["stop_after_calls"])

# Called with each call's step and entries as it is recorded.
listeners: list[Callable[[int, list[Entry]], object]] = []
# Called once the process has a call to record.
first_call_listeners: list[Callable[[], object]] = []
# Called with the step before each call with gradients off, or of a model that does not learn.
start_listeners: list[Callable[[int], object]] = []


class Evaluation:
    """One call, from its start until it is recorded or a backward pass has reached it."""

    __slots__ = ("call", "entries", "flags", "label", "output", "pooled", "step")

    def __init__(self, label: str, step: int, entries: list[Entry], call: Call | None) -> None:
        self.label = label
        self.step = step
        self.entries = entries
        self.call = call
        self.flags = 0
        self.pooled = is_pooled()
        # Held only until the next call, since digesting every output of training costs too much.
        self.output: object = None

    def read_output(self, output: object) -> None:
        self.entries = self.entries + _entries(native.OUTPUT, [("output", output)])


class _Thread(threading.local):
    def __init__(self) -> None:
        self.queue: list[Evaluation] = []
        # The frame of the last `generate`, and how many tokens it has had each module work on.
        self.generate: FrameType | None = None
        self.tokens: dict[int, int] = {}


class _Calls:
    """This process's files: one for its main thread, and one for all that runs in a pool."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.traces: dict[bool, Trace | None] = {}
        self.queues: dict[threading.Thread, list[Evaluation]] = {}
        self.count = 0
        self.has_kept_a_result = False


_thread = _Thread()
_calls = _Calls()


def _entries(component: int, named: Sequence[tuple[str, object]]) -> list[Entry]:
    contents = Contents(thorough=True)
    for name, value in named:
        contents.add(name, value)
    contents.tensors = [(n, t) for n, t in contents.tensors if not isinstance(t, nn.Parameter)]
    entries = contents.take(component, with_numbers=False)
    gpus.protect(tensor for _, tensor in contents.tensors)
    numbers = contents.numbers
    return entries + [values.blob(component, native.AUXILIARY, n, exact(v)) for n, v in numbers]


def _holds_weights(module: nn.Module) -> bool:
    """Losses, metrics and transforms are modules too, and their results show elsewhere."""
    birth = census.modules.get(id(module))
    if birth is not None and birth.holds_weights:
        return True
    # A quantised or frozen model keeps its weights in ways of its own.
    found = bool(torch_private.holders(module, "")) or any(
        isinstance(part, torch.jit.ScriptModule) or type(part).__module__.startswith("torch.ao.")
        for part in census.parts_of(module).values()
    )
    if birth is not None:
        birth.holds_weights = found
    return found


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


def _token(generate: FrameType, module: nn.Module) -> int:
    """Counts from 1. The frame is held, since a later call's could get its address."""
    if generate is not _thread.generate:
        _thread.generate, _thread.tokens = generate, {}
    count = _thread.tokens[id(module)] = _thread.tokens.get(id(module), 0) + 1
    return count


def begin(
    module: nn.Module, args: Sequence[object], kwargs: Any, call: Call | None, caller: FrameType
) -> Evaluation | None:
    """`call` is the same call as training sees it, if a backward pass could reach it."""
    if not _holds_weights(module):
        return None
    queue = _thread.queue
    if queue and queue[-1].output is not None:
        _settle(queue[-1])
    step = provenance.steps_so_far()
    if call is None:
        for listener in start_listeners:
            listener(step)
        named = [(f"args[{index}]", value) for index, value in enumerate(args)]
        entries = _entries(native.INPUT, [*named, ("kwargs", kwargs)])
    else:
        entries = call.entries
    place, token = _place_and_token(caller, module)
    if not token:
        _thread.generate = None
    kind = call.kind if call else torch_private.class_name(torch_private.unwrap(module))
    evaluation = Evaluation(f"{kind}\t{place}\t{token or ''}", step, entries, call)
    if (call is None or not step) and _is_thrown_away(caller):
        # Such a call counts in the user's own code, once there have been results to disturb.
        counts = places.is_users(caller) and (step > 0 or _calls.has_kept_a_result)
        evaluation.flags = 0 if counts else native.OPTIONAL
    else:
        _calls.has_kept_a_result = True
    return evaluation


def _place_and_token(frame: FrameType | None, module: nn.Module) -> tuple[str, int]:
    token = 0
    for _ in range(_FRAMES_SEARCHED):
        if frame is None:
            break
        if frame.f_code.co_name == "generate" and not token:
            token = _token(frame, module)
        if (file := places.user_file(frame.f_code.co_filename)) is not None:
            return f"{file}:{frame.f_lineno}", token
        frame = frame.f_back
    return "", token


def finish(evaluation: Evaluation, module: nn.Module, output: object) -> None:
    if evaluation.call is not None and module.training and evaluation.step > 0:
        evaluation.output = output
    else:
        evaluation.read_output(output)
    queue = _thread.queue
    if not queue:
        if evaluation.call is None or _STOP_AFTER:
            return _write([evaluation])
        with _calls.lock:
            _calls.queues[threading.current_thread()] = queue
    queue.append(evaluation)
    if len(queue) > _LONGEST_QUEUE:
        _write(queue[: _LONGEST_QUEUE // 2])
        del queue[: _LONGEST_QUEUE // 2]
    return None


def record_generated(model: nn.Module, output: object, caller: FrameType) -> None:
    """The last token that `generate` gives is no call's input."""
    tokens = max(_thread.tokens.values(), default=0)
    place, _ = _place_and_token(caller, model)
    label = f"{torch_private.class_name(model)}.generate\t{place}\t{tokens or ''}"
    _thread.generate, _thread.tokens = None, {}
    finish(Evaluation(label, provenance.steps_so_far(), [], None), model, output)


def _settle(evaluation: Evaluation) -> None:
    output, evaluation.output = evaluation.output, None
    if output is not None and not (evaluation.call and evaluation.call.counted):
        evaluation.read_output(output)


def before_backward() -> None:
    """The output that is held is nearly always the one that this pass starts from."""
    if queue := _thread.queue:
        queue[-1].output = None


def _write(evaluations: Sequence[Evaluation]) -> None:
    for evaluation in evaluations:
        if evaluation.call is not None and evaluation.call.counted:
            continue
        _settle(evaluation)
        entries = evaluation.entries
        if evaluation.flags:
            entries = [entry.renamed(entry.name, evaluation.flags) for entry in entries]
        with _calls.lock:
            if (trace := _trace(evaluation.pooled)) is None:
                return
            trace.write(native.SAVE, evaluation.step, entries, label=evaluation.label)
            _calls.count += 1
        for listener in listeners:
            listener(evaluation.step, entries)
        if 0 < _STOP_AFTER <= _calls.count:
            run.before_stopping()
            end(native.STOPPED)
            while True:  # The worker ends the process.
                time.sleep(60)


def _trace(pooled: bool) -> Trace | None:
    """None once the process has ended its files."""
    if pooled not in _calls.traces:
        number = rank()
        key = run.script_name() + ("" if number is None else f", rank {number}")
        key += " in a pool" if pooled else ""
        _calls.traces[pooled] = Trace(key, number or 0, native.POOLED * pooled, is_calls=True)
        if lifetime.is_child():
            lifetime.close_on_sigterm()
        for listener in first_call_listeners:
            listener()
    return _calls.traces[pooled]


def flush(*, every_thread: bool = False) -> None:
    """At the end of a step: records the calls that no backward pass has reached."""
    for thread, queue in list(_calls.queues.items()):
        # DataParallel calls its replicas in threads that end before the step does.
        if every_thread or queue is _thread.queue or not thread.is_alive():
            with _calls.lock:
                waiting = queue[:]
                queue.clear()
                _calls.queues.pop(thread, None)
            _write(waiting)


def end(reason: int) -> None:
    with _calls.lock:
        traces, _calls.traces = _calls.traces, dict.fromkeys((False, True))
        for trace in filter(None, traces.values()):
            trace.close(reason)


def _start_afresh() -> None:
    """A forked child leaves its parent's calls alone."""
    global _calls
    _calls = _Calls()
    _thread.__init__()  # type: ignore[misc]


os.register_at_fork(after_in_child=_start_afresh)
