"""TensorFlow's `Framework`. That protocol describes the methods."""

import os
from typing import Any

from twinrun_probe.frameworks.arrays.framework import ArrayFramework
from twinrun_probe.session import Session

from . import graphs, saves, settings
from .hooks import Hooks
from .reader import TensorReader
from .settings import GlobalSeed
from .snapshots import Snapshots
from .steps import Steps


class TensorFlow(ArrayFramework):
    name = "tensorflow"

    def __init__(self, session: Session) -> None:
        reader = TensorReader(session.link, session.recorder)
        super().__init__(session, reader, settings.software(reader), settings.SETTINGS)
        self.steps = Steps(self.training, reader)

    def catch_up(self) -> None:
        self.steps.catch_up()

    def suspect(self) -> tuple[str, str, int] | None:
        if (graph := self.steps.thread.last_graph) is None:
            return None
        name, file, line = graphs.racing_operator(graph, self.session.user_code) or ("", "", 0)
        here = self.session.user_code.current_line()
        name = f"{name} in the graph {graph.name}" if name else f"the graph {graph.name}"
        return name, file or str(here.get("file", "")), line or int(here.get("line", 0))

    def help_measuring(self, measuring: Any) -> None:
        from . import experiments

        experiments.help_measuring(self.steps, measuring)

    def trace_operators(self) -> None:
        from twinrun_probe.replay.draws import Draws

        super().trace_operators()
        seed, unseeded = self.session.part(GlobalSeed), os.urandom(8)

        def read() -> tuple[bytes, int]:
            origin = unseeded if seed.seed is None else repr(seed.seed).encode()
            return b"%b %d" % (origin, seed.draws), hash(origin)

        seed.install()
        self.session.part(Draws).follow("tensorflow", read)

    def watch_seeding(self) -> None:
        import tensorflow as tf

        from twinrun_probe.settings.seeding import Seeding

        seeder = self.session.part(Seeding).seeder
        GlobalSeed.wrap_seeders(seeder("tf.random.set_seed", is_global=True))
        from_seed = seeder("tf.random.Generator.from_seed", at=1)
        tf.random.Generator.from_seed = classmethod(
            from_seed(tf.random.Generator.from_seed.__func__)
        )

    def enforce_profile(self) -> None:
        settings.enforce_profile(self.session)
        if self.session.plan["settings"]:
            self._watch_entropy()

    def _watch_entropy(self) -> None:
        from . import experiments

        experiments.watch_entropy(self.session)

    def run_experiment(self) -> None:
        from . import experiments

        self._watch_entropy()
        experiments.run(self.session)

    def record(self) -> None:
        super().record()
        Hooks(self.steps, Snapshots(self.steps).call).install()
        saves.watch(self.steps)


def load(session: Session) -> TensorFlow:
    return TensorFlow(session)
