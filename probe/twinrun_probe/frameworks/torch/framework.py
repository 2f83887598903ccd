"""torch's `Framework`. That protocol describes the methods."""

import functools
import os
from collections.abc import Callable
from typing import Any

import torch

from twinrun_probe.interpreter import patches
from twinrun_probe.record.entries import Entry
from twinrun_probe.record.generators import Access, GlobalGenerators
from twinrun_probe.session import Session
from twinrun_probe.steps.recording import Recording
from twinrun_probe.steps.saves import Saves

from . import private, settings
from .boundary import unseen
from .models.registry import Registry
from .steps.explicit import ExplicitSteps
from .steps.hand_written import HandWrittenSteps
from .steps.hooks import Hooks
from .steps.local_gradients import LocalGradients
from .steps.loop import Loops
from .steps.optimizer import OptimizerHooks, OptimizerSteps
from .tensors.reader import TensorReader

# A loop calls the kinds in this order. The first sets `in_update`, which the second reads.
_STEP_KINDS = (OptimizerSteps, HandWrittenSteps, ExplicitSteps)


def _as_state(data: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def _gpu_generators() -> bytes | None:
    """The states of all, end to end, since a model need not be on the current GPU."""
    if not torch.cuda.is_initialized():
        return None
    return b"".join(private.host_bytes(one.get_state()) for one in torch.cuda.default_generators)


def _set_gpu_generators(data: bytes) -> None:
    torch.cuda.init()
    generators = torch.cuda.default_generators
    size = generators[0].get_state().nbytes
    if len(data) == size:
        generators = (generators[torch.cuda.current_device()],)
    for generator, start in zip(generators, range(0, len(data), size), strict=False):
        generator.set_state(_as_state(data[start : start + size]))


_GENERATORS = {
    "torch": Access(private.generator_state, lambda data: torch.set_rng_state(_as_state(data))),
    "torch.cuda": Access(_gpu_generators, _set_gpu_generators),
}


class Torch:
    name = "torch"

    def __init__(self, session: Session) -> None:
        self._session, self.link = session, session.link
        self.tensors, self.registry = TensorReader(session.link, session.recorder), Registry()
        self.loops = Loops(session, self.tensors, self.registry, _STEP_KINDS)
        self.software = settings.software(session.recorder)

    @property
    def settings(self) -> dict[str, Callable[[], object]]:
        return settings.settings()

    def trace_operators(self) -> None:
        from .replay.tracing import Tracing

        self.tracing = Tracing(self._session, self.tensors, self.registry)
        self.tracing.install()

    def watch_seeding(self) -> None:
        from twinrun_probe.settings.seeding import Seeding

        seeder = self._session.part(Seeding).seeder
        seed = patches.wrap(torch, "manual_seed", seeder("torch.manual_seed", is_global=True))
        torch.random.manual_seed = seed
        for name in ("manual_seed", "manual_seed_all"):
            patches.wrap(torch.cuda, name, seeder(f"torch.cuda.{name}", is_global=True))
        own = seeder("torch.Generator.manual_seed", at=1)(torch.Generator.manual_seed)
        patches.set_on_builtin(torch.Generator, "manual_seed", own)

    def enforce_profile(self) -> None:
        settings.enforce_profile(self._session)

    def run_experiment(self) -> None:
        from . import experiments

        experiments.run(self._session, self.registry)

    def follow_lines(self) -> None:
        from twinrun_probe.replay.journal import Journal
        from twinrun_probe.replay.tracer import Tracer

        from .replay import launches
        from .replay.tensor_values import TensorValues

        describer = self._session.part(Journal).values
        describer.frameworks.append(TensorValues(self.tensors, describer).of_object)
        self._session.part(Tracer).wrap_callbacks(private.hidden_from_compiler)
        launches.watch(self._session)

    def record(self) -> None:
        for path, loss in private.MISSING.items():
            self.link.report_skipped(loss, f"torch {torch.__version__} has no {path}")
        # The compiler's wrapper would take the place of the caller, whose frame this hands on.
        private.hide_from_compiler(patches.StandIn.__call__, with_callees=True)
        self._session.recorder.share_threads("libtorch_cpu.so")
        for watcher in self.tensors.gpus.install():
            private.hide_from_compiler(watcher)
        self.registry.install()
        self.loops.install()
        self._session.part(GlobalGenerators).of_frameworks.update(_GENERATORS)
        hooks = Hooks(self.loops)
        hooks.install()
        OptimizerHooks(self.loops).install()
        LocalGradients(self.loops).install()
        self._watch_saves(self._session.part(Saves))
        self._session.end_listeners.append(self._end)
        self._take_shortcut(hooks)
        self.loops.model_listeners.append(self._note_device)
        if torch.version.cuda and not self._session.is_record:
            self._watch_for_no_gpu()
        if self._session.plan["record_starts"]:
            from . import restores

            restores.watch(self._session)

    def measure(self) -> None:
        from .precise.measuring import Measuring

        Measuring(self.loops).install()

    def _take_shortcut(self, hooks: Hooks) -> None:
        if self._session.plan["keep_snapshots"]:
            from .snapshots.for_twin import TwinKeeper

            hooks.shortcut = TwinKeeper(self.loops, hooks.is_model_call)
        elif self._session.is_record:
            from .snapshots.for_record import RecordKeeper

            hooks.shortcut = RecordKeeper(self.loops, hooks.is_model_call)
        elif int(self._session.plan["skip_to"]):
            from .snapshots.skipping import Skipper

            hooks.shortcut = Skipper(self.loops, hooks.is_model_call)

    def _note_device(self, _module: object, parameters: list[torch.Tensor]) -> None:
        rank = self._session.rank()
        for device in (tensor.device for tensor in parameters[:1]):
            name = str(device)
            if device.type == "cuda":
                about = torch.cuda.get_device_properties(device)
                name += f" ({about.name}, GPU-{getattr(about, 'uuid', '?')})"
            if device.type != "cpu" or rank is not None:
                self.link.observe("DEVICE", subject=str(rank or 0), detail=name)

    def _watch_for_no_gpu(self) -> None:
        """A script that finds no GPU often goes on with the CPU, and says nothing."""

        def note(has_model: bool) -> None:
            if has_model and not torch.cuda.is_initialized() and not torch.cuda.is_available():
                is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
                self.link.observe("NO_GPU", detail="hidden" * is_hidden)

        self._session.part(Recording).describe_listeners.append(note)

    def _watch_saves(self, saves: Saves) -> None:
        saves.record = functools.partial(self._run_unseen, saves.record)
        saves.before_saving = functools.partial(self._run_unseen, saves.before_saving)
        saving = saves.saving(lambda obj, f, *_, **__: (f, obj))
        torch.serialization.save = patches.wrap(torch, "save", saving)
        # TorchScript is on its way out of torch.
        jit = getattr(torch, "jit", None)
        if hasattr(jit, "save"):
            patches.wrap(jit, "save", saves.saving(lambda m, f, *_, **__: (f, m)))
        for name in ("ScriptModule", "RecursiveScriptModule"):
            if hasattr(owner := getattr(jit, name, None), "save"):
                patches.wrap(owner, "save", saves.saving(lambda self, f, **_: (f, self)))

    @unseen
    def _run_unseen(self, function: Callable[..., object], *args: object) -> None:
        function(*args)

    @unseen
    def _end(self, failed: bool) -> None:
        if not self.in_loader_worker():
            self.loops.end(failed)

    def rank(self) -> int | None:
        joined = torch.distributed.is_available() and torch.distributed.is_initialized()
        return torch.distributed.get_rank() if joined else None

    def in_loader_worker(self) -> bool:
        return torch.utils.data.get_worker_info() is not None

    def is_training(self) -> bool:
        return self.loops.is_training()

    def steps_so_far(self) -> int:
        return 0 if (loop := self.loops.thread.loop) is None else loop.steps_so_far()

    def current_stream(self, *, catch_up: bool) -> Any:
        if catch_up:
            self.loops.current().catch_up()
        return self.loops.current().stream

    def models(self) -> list[Any]:
        return self.registry.roots(afresh=False)

    @unseen
    def mark_step(self, loss: object) -> None:
        if not self.in_loader_worker():
            self.loops.for_backward().kind(ExplicitSteps).mark(loss)

    @unseen
    def add_metric(self, entry: Entry) -> None:
        self.loops.current().activity.metrics[entry.name] = entry


def load(session: Session) -> Torch:
    return Torch(session)
