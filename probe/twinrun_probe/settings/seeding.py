"""Notes a script's seeding calls for a seeds audit, and mixes the run's seed into them.

Global generators are mixed whoever seeds them, since helpers such as `seed_everything` are
libraries' code. A generator of its own is mixed only where the script makes it: one inside a
library, as for `train_test_split(random_state=0)`, usually picks the data.
"""

import operator
import os
import sys
import threading
from types import FrameType, ModuleType
from typing import Any

from twinrun_probe.framework import FRAMEWORKS
from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function, Wrapping
from twinrun_probe.interpreter.user_code import module_of, package_of, seeding_caller
from twinrun_probe.link import contained
from twinrun_probe.session import Part, Session

_VARIABLE = "TWINRUN_SEED"
# A prime far above any rank or epoch that scripts add to a seed, so that runs share no seed.
_STRIDE = 1_000_003
_MOST_REMEMBERED = 10_000
_KEYWORDS = ("seed", "a", "x", "entropy", "key")
_NUMPY_CLASSES = ("RandomState", "SeedSequence", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class _Thread(threading.local):
    # One seeding call may make others.
    seeding = False


class Seeding(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._seed: int = session.plan["seed"]
        self._mixing: bool = session.plan["seeding"]["mix"]
        self._kept = {line.removeprefix("./") for line in session.plan["seeding"]["keep"]}
        self._noted: set[tuple[object, ...]] = set()
        # A script may read these seeds back, as with `torch.initial_seed()`, and use them again.
        self._given: set[int] = set()
        self._thread = _Thread()

    def install(self) -> None:
        patches.wrap(type(os.environ), "__getitem__", self._noticing_variable)
        self.session.imports.when_imported("random", self._watch_python)
        self.session.imports.when_imported("numpy.random", self._watch_numpy)

    def mixed(self, value: Any) -> Any:
        """Returns None for what is no seed. The run with seed 0 keeps the script's own seeds."""
        seed = self._seed
        if isinstance(value, (str, float)):
            return f"{value!r} {seed}" if seed else value
        if isinstance(value, (bytes, bytearray)):
            return value + b" %d" % seed if seed else value
        try:
            if isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) == 1:
                first = self.mixed(operator.index(value[0]))
                return [first, *value[1:]] if seed else value
            number = operator.index(value)
        except (TypeError, IndexError):
            return None
        if not seed or number in self._given:
            return value
        # NumPy takes only 32 bits, and a seed that it would refuse is refused still.
        low = number % 2**32
        return number - low + (low + seed * _STRIDE) % 2**32

    @contained
    def _seed_for(self, name: str, value: object, caller: FrameType | None, is_global: bool) -> Any:
        session, caller = self.session, seeding_caller(caller)
        # A framework's own seeds come from its global generator, except DistributedSampler's.
        is_sampler = module_of(caller) == "torch.utils.data.distributed"
        if package_of(caller) in ("twinrun_probe", *FRAMEWORKS) and not is_sampler:
            return None
        mixed, line = self.mixed(value), session.user_code.current_line()
        in_import = session.imports.thread.in_library_import
        if mixed is None or not line or (in_import and not is_global):
            return None
        mixes = self._mixing and (is_global or is_sampler or session.user_code.runs_in(caller))
        mixes = mixes and f"{line['file']}:{line['line']}" not in self._kept
        if (site := (name, *line.values())) not in self._noted:
            self._noted.add(site)
            name = "DistributedSampler" if is_sampler else name
            kind = "SEED_MIXED" if mixes else "SEEDED"
            self.link.observe(kind, subject=name, detail=str(value), **line)
        if mixes and type(mixed) is int and len(self._given) < _MOST_REMEMBERED:
            self._given.add(mixed)
        return mixed if mixes else None

    def seeder(self, name: str, *, is_global: bool = False, at: int = 0) -> Wrapping:
        """Wraps a function whose seed is its argument number `at`, or a keyword."""

        def make(original: Function) -> Function:
            def pass_call_on(*args: Any, **kwargs: Any) -> Any:
                if self._thread.seeding:
                    return original(*args, **kwargs)
                key = next((key for key in _KEYWORDS if key in kwargs), "")
                given = args[at] if len(args) > at else kwargs.get(key)
                value = self._seed_for(name, given, sys._getframe().f_back, is_global)
                if value is None:
                    pass
                elif len(args) > at:
                    args = (*args[:at], value, *args[at + 1 :])
                else:
                    kwargs[key] = value
                self._thread.seeding = True
                try:
                    return original(*args, **kwargs)
                finally:
                    self._thread.seeding = False

            return pass_call_on

        return make

    def _watched_class(self, real: Any, name: str) -> type:
        """Stands in for a class that is written in C. It makes, and recognises, the real one's."""
        kind: Any = type(real)

        def make(cls: type, /, *args: Any, **kwargs: Any) -> Any:
            return kind.__call__(real if cls is stand_in else cls, *args, **kwargs)

        def checking(method: str) -> Function:
            return lambda cls, thing: getattr(kind, method)(real if cls is stand_in else cls, thing)

        checks = {method: checking(method) for method in ("__instancecheck__", "__subclasscheck__")}
        watching = type("Watching", (kind,), {"__call__": self.seeder(name, at=1)(make), **checks})
        stand_in: type = watching(real.__name__, (real,), {"__module__": "numpy.random"})
        return stand_in

    def _watch_python(self, random: ModuleType) -> None:
        patches.wrap(random, "seed", self.seeder("random.seed", is_global=True))
        patches.wrap(random.Random, "seed", self.seeder("random.Random", at=1))

    def _watch_numpy(self, random: ModuleType) -> None:
        patches.wrap(random, "seed", self.seeder("numpy.random.seed", is_global=True))
        patches.wrap(random, "default_rng", self.seeder("numpy.random.default_rng"))
        reseed = self.seeder("numpy.random.RandomState.seed", at=1)(random.RandomState.seed)
        patches.set_on_builtin(random.RandomState, "seed", reseed)
        for name in _NUMPY_CLASSES:
            if (real := getattr(random, name, None)) is not None:
                setattr(random, name, self._watched_class(real, f"numpy.random.{name}"))

    def _noticing_variable(self, original: Function) -> Function:
        def get_item(environ: object, key: object) -> Any:
            if key == _VARIABLE:
                frame = sys._getframe().f_back
                while package_of(frame) in ("os", "collections", "twinrun_probe") and frame:
                    frame = frame.f_back
                # A script that asks for it by name takes over. One that copies them all does not.
                if frame is not None and _VARIABLE in frame.f_code.co_consts:
                    self._mixing = False
            return original(environ, key)

        return get_item
