"""Seeds the global generators for the deterministic profile, and notes what the script lacked.

Each framework applies its own settings. The worker sets the variables, such as the hash seed.
"""

import os
import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from twinrun_probe.framework import FRAMEWORKS
from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function, Wrapping
from twinrun_probe.interpreter.user_code import package_of, seeding_caller
from twinrun_probe.link import contained
from twinrun_probe.session import Part, Session
from twinrun_probe.steps.recording import Recording


class SeededGenerator:
    """A global generator with the profile's seed, watched until the script seeds it itself."""

    def __init__(
        self, setting: str, read: Callable[[], object], *, inherited: bool = True, owner: str = ""
    ) -> None:
        """Unless it is `inherited`, a forked child does not go on from its state.

        `owner` is the framework, where the setting's name does not say it.
        """
        self.setting, self.inherited, self.owner = setting, inherited, owner
        self._read, self._state = read, read()
        self.drawn = False

    def look(self, *, count_draws: bool = True) -> None:
        state = self._read()
        self.drawn |= count_draws and state != self._state
        self._state = state


class Profile(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # Values of twinrun.v1.Setting, without their prefix.
        self.enforced = {name.removeprefix("SETTING_") for name in session.plan["settings"]}
        # The key is the setting. A generator that is seeded with another, as a GPU's is, has any.
        self.unseeded: dict[str, SeededGenerator] = {}

    def install(self) -> None:
        if "PYTHON_SEED" in self.enforced:
            self.session.imports.when_imported("random", self._seed_python)
        if "NUMPY_SEED" in self.enforced:
            self.session.imports.when_imported("numpy.random", self._seed_numpy)
        if self.enforced:
            self.session.imports.listeners.append(self._around_library_import)
            self.session.part(Recording).describe_listeners.append(self._report_draws)
            os.register_at_fork(after_in_child=self._after_fork)

    def observe(self, kind: str, setting: str, **fields: str | int) -> None:
        self.link.observe(kind, setting=f"SETTING_{setting}", **fields)

    def seed(self, setting: str, owner: Any, function: str, read: Callable[[], object]) -> None:
        """Seeds a generator with that function, and notices when the script calls it."""
        getattr(owner, function)(self.link.seed())
        self.unseeded[setting] = SeededGenerator(setting, read)
        patches.wrap(owner, function, self.noticing(setting))

    def noticing(self, name: str) -> Wrapping:
        """Wraps a function with which the script takes a setting or a generator over."""

        def make(original: Function) -> Function:
            def pass_call_on(*args: Any, **kwargs: Any) -> Any:
                self._script_sets(name, sys._getframe().f_back)
                return original(*args, **kwargs)

            return pass_call_on

        return make

    def _seed_python(self, random: ModuleType) -> None:
        self.seed("PYTHON_SEED", random, "seed", random.getstate)
        self.unseeded["PYTHON_SEED"].inherited = False

    def _seed_numpy(self, random: ModuleType) -> None:
        def state() -> object:
            parts = random.get_state(legacy=False)["state"].values()
            return [part.tobytes() if hasattr(part, "tobytes") else part for part in parts]

        self.seed("NUMPY_SEED", random, "seed", state)

    @contained
    def _script_sets(self, name: str, caller: FrameType | None) -> None:
        keys = [
            key
            for key, known in self.unseeded.items()
            if name == key or (name == known.setting and not known.owner)
        ]
        seeded = [self.unseeded.pop(key) for key in keys]
        is_news = seeded or name in self.enforced
        if not is_news or package_of(seeding_caller(caller)) in FRAMEWORKS:
            return
        for generator in seeded:
            generator.look()
        setting = seeded[0].setting if seeded else name
        if any(generator.drawn for generator in seeded):
            line = self.session.user_code.current_line()
            self.observe("UNSEEDED_DRAW", setting, subject=seeded[0].owner, **line)
        else:
            self.observe("SETTING_OWN", setting)

    @contained
    def _around_library_import(self, starting: bool) -> None:
        # What a library draws as it is imported says nothing about the script.
        for generator in list(self.unseeded.values()):
            generator.look(count_draws=starting)

    def _after_fork(self) -> None:
        self.unseeded = {name: known for name, known in self.unseeded.items() if known.inherited}

    def _report_draws(self, _has_model: bool) -> None:
        """Notes each generator that has been drawn from on the profile's seed alone."""
        for generator in list(self.unseeded.values()):
            generator.look()
            if generator.drawn:
                self.observe("UNSEEDED_DRAW", generator.setting, subject=generator.owner)
