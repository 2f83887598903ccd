"""Runs the script's own loop up to a snapshot without its models' work, and then loads that.

From the second call after step 1, a model gives zeros, a backward pass gives gradients of zero, and
an optimizer changes nothing. The audit checks the steps that follow the snapshot against the twins.
"""

import os
import pickle
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.steps.loop import Loops
from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.link import describe_fault, perf_counter_ns
from twinrun_probe.record.generators import GlobalGenerators
from twinrun_probe.steps.recording import Step
from twinrun_probe.steps.saves import Saves

from . import checkpoints
from .shortcut import CALLS, Entry, Shortcut, Site, zeros_in_form
from .state import TrainingState


def _give_up(error: Exception) -> NoReturn:
    """The audit then makes the run again from its first step."""
    print(
        f"twinrun cannot skip to the snapshot: {describe_fault(error)}", file=sys.stderr, flush=True
    )
    os._exit(1)


class Skipper(Shortcut):
    def __init__(self, loops: Loops, is_model_call: Callable[[nn.Module], bool]) -> None:
        super().__init__(loops.session, loops.thread, is_model_call)
        self.loops = loops
        self._generators = loops.session.part(GlobalGenerators)
        self._state = TrainingState(loops.registry, loops.reader, loops.scalers)
        # The worker provides the calls and one step's snapshot with its checkpoints, or nothing.
        given = os.listdir(self.folder) if os.path.isdir(self.folder) else []
        names = [name for name in given if name.isdecimal()]
        self._checkpoints = [self.folder + "/" + n for n in given if n.startswith("checkpoint-")]
        self.is_over, self._step = not names, min(names, default="")
        self._entry = Entry(0, "", None, {}, {})
        self._calls = 0
        # The generators that have been seen in the twin's state. Any other differs from run to
        # run, and setting it would hide that.
        self._repeatable: set[str] = set()
        self._zeros: dict[int, Tensor] = {}
        # For each `step` under way, the groups that were emptied, with their parameters.
        self._emptied: list[list[tuple[dict[str, Any], list[Tensor]]]] = []
        if names:
            # Libraries take copies of these, so they are wrapped from the start.
            for name in ("backward", "grad"):
                private.hide_from_compiler(
                    patches.wrap(torch.autograd, name, self._differentiating)
                )

    def _is_skipping(self) -> bool:
        return self.loops.is_skipping and self.is_own_thread()

    def _differentiating(self, original: Function) -> Function:
        def backward(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_dynamo_compiling() or not self._is_skipping():
                return original(*args, **kwargs)
            if original.__name__ == "grad":
                inputs = args[1] if args[1:] else kwargs["inputs"]
                tensors = [inputs] if isinstance(inputs, Tensor) else inputs
                return tuple(tensor * 0 for tensor in tensors)
            for tensor in self._trained:
                if tensor.grad is None and tensor.requires_grad:
                    if id(tensor) not in self._zeros:
                        self._zeros[id(tensor)] = torch.zeros_like(tensor)
                    tensor.grad = self._zeros[id(tensor)]
            return None

        return backward

    @private.hidden_from_compiler
    def _empty(self, optimizer: Optimizer, _args: object, _kwargs: object) -> None:
        self._emptied.append([(group, group["params"]) for group in optimizer.param_groups])
        for group in optimizer.param_groups:
            group["params"] = []

    @private.hidden_from_compiler
    def _refill(self, *_: object) -> None:
        for group, tensors in self._emptied.pop() if self._emptied else ():
            group["params"] = tensors

    def _start(self) -> None:
        self._file = open(self.path_of(CALLS), "rb")  # noqa: SIM115
        path = self.path_of(self._step)
        self._snapshot = torch.load(path, map_location="cpu", weights_only=False, mmap=True)
        checkpoints.fill_in(self._snapshot, self._checkpoints, self.loops.reader)
        self._trained = [tensor for tensor in self._state.tensors().values() if tensor.is_leaf]
        self._hooks = (
            register_optimizer_step_pre_hook(self._empty),
            register_optimizer_step_post_hook(self._refill),
        )
        self.watch_numbers()
        if self._session.config["writable"]:
            sys.addaudithook(self._before_file_change)
            self._session.part(Saves).start_listeners.append(self._before_write)
        self.loops.is_skipping = True

    def _before_write(self, path: object) -> None:
        """The twin wrote no real file between its calls, so this run must not have followed it."""
        if isinstance(path, (str, bytes, os.PathLike)) and not self.loops.thread.in_call:
            real = Path(os.path.realpath(os.fsdecode(path)))
            is_own = real.is_relative_to(self.link.folder) or real.is_relative_to("/dev")
            if not is_own and any(map(real.is_relative_to, self._session.config["writable"])):
                _give_up(PermissionError(f"it would write {real}"))

    def _before_file_change(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR):
            self._before_write(args[0])
        elif event in ("os.remove", "os.rename"):
            self._before_write(args[event == "os.rename"])

    def _count_steps(self, steps: int) -> None:
        """A skipped step has a record with nothing in it."""
        stream, recording = self.loops.current().stream, self.loops.recording
        while stream is not None and stream.steps < steps:
            with recording.lock:
                recording.write(stream, Step([], [], [], [], perf_counter_ns()))
            recording.wait_if_stopped(stream)

    def _next(self, module: nn.Module) -> None:
        self._entry = entry = Entry(*pickle.load(self._file))
        if entry.kind != type(module).__name__:
            raise LookupError(f"it calls {type(module).__name__}, and the twin {entry.kind}")
        self._calls += 1
        self._count_steps(entry.steps)
        if entry.draws.keys() - self._repeatable:
            for name, state in self._generators.states().items():
                if name in entry.draws and entry.draws[name][0] == zlib.crc32(state):
                    self._repeatable.add(name)

    def _arrive(self) -> None:
        # Lightning calls its model inside the optimizer's `step`, which must then do its work.
        while self._emptied:
            self._refill()
        for hook in self._hooks:
            hook.remove()
        self.end()
        self._file.close()
        self._count_steps(int(self._step))
        self._state.load(self._snapshot)
        for name in self._repeatable:
            self._generators.set_state(name, self._snapshot["generators"][name])
        self._snapshot, self._zeros, self._trained = None, {}, []
        self.loops.is_skipping = False
        self.link.observe("SNAPSHOT_LOADED", subject=self._step)

    @private.hidden_from_compiler
    def before_call(self, module: nn.Module) -> bool:
        """Starts the skipping at the first call that counts, which is still made for real."""
        try:
            if self.counts(module):
                self._start()
                self._next(module)
        except Exception as error:
            _give_up(error)
        return False

    @private.hidden_from_compiler
    def skips(self, module: nn.Module) -> bool:
        """Whether `stand_in` must make the call. At the snapshot's call, it loads that instead."""
        if not self._is_skipping():
            return False
        try:
            self._has_entry = self.counts(module)
            if self._has_entry and self._calls == self._snapshot["calls"]:
                self._arrive()
            elif self._has_entry:
                self._next(module)
        except Exception as error:
            _give_up(error)
        return self.loops.is_skipping

    @private.hidden_from_compiler
    def _zeros_for_call(self) -> object:
        entry = self._entry
        for name in entry.draws.keys() & self._repeatable:
            self._generators.set_state(name, entry.draws[name][1])
        return zeros_in_form(entry.form or b"")

    def stand_in(self, call: Callable[[], object]) -> object:
        return self._zeros_for_call() if self._has_entry and self._entry.form else call()

    def on_number(self, site: Site, value: Any) -> Any:
        values = self._entry.numbers.get(site)
        return pickle.loads(values.pop(0)) if values else value
