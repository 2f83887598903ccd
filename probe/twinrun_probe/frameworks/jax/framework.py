"""JAX's `Framework`. That protocol describes the methods."""

import sys
from typing import Any

import jax

from twinrun_probe.frameworks.arrays.framework import ArrayFramework
from twinrun_probe.frameworks.arrays.versions import required
from twinrun_probe.interpreter import patches
from twinrun_probe.session import Session
from twinrun_probe.steps.saves import Saves

from . import saves, settings
from .calls import Calls
from .loops import Loops
from .reader import JaxReader
from .snapshots import Snapshots
from .transforms import Transforms
from .watcher import Watcher


class Jax(ArrayFramework):
    name = "jax"

    def __init__(self, session: Session) -> None:
        required(jax, "jax.core:Tracer")
        reader = JaxReader(session.link, session.recorder)
        super().__init__(session, reader, settings.software(reader), settings.SETTINGS)
        self.calls = Calls(self.training, reader)
        self.watcher = Watcher(session, Snapshots(self.calls).call)

    def catch_up(self) -> None:
        self.calls.catch_up()

    def steps_so_far(self) -> int:
        return self.calls.steps()

    def mark_step(self, loss: object) -> None:
        self.calls.before_mark()
        super().mark_step(loss)

    def rank(self) -> int | None:
        joined = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
        return joined.process_id if joined is not None and joined.client is not None else None

    def suspect(self) -> tuple[str, str, int] | None:
        name, here = self.calls.thread.last_step, self.session.user_code.current_line()
        if not name or not here:
            return None
        return f"the compiled function {name}", str(here["file"]), int(here["line"])

    def help_measuring(self, measuring: Any) -> None:
        from . import experiments

        experiments.help_measuring(self.watcher, measuring)

    def watch_seeding(self) -> None:
        from twinrun_probe.settings.seeding import Seeding

        seeder = self.session.part(Seeding).seeder
        for name in ("key", "PRNGKey"):
            patches.wrap(jax.random, name, seeder(f"jax.random.{name}"))
        self.session.imports.wrap("flax.nnx", "Rngs.__init__", seeder("nnx.Rngs", at=1))

    def enforce_profile(self) -> None:
        settings.enforce_profile(self.session)

    def run_experiment(self) -> None:
        from . import experiments

        experiments.run(self.watcher)

    def record(self) -> None:
        super().record()
        Transforms(self.watcher).install()
        Loops(self.watcher, self.calls).install()
        saves.watch(self.session)
        self.session.part(Saves).start_listeners.append(lambda _: self.calls.read_queue())


def load(session: Session) -> Jax:
    return Jax(session)
