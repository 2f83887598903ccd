"""Starts the probe in a new interpreter. A later part's wrappers go round an earlier one's."""

import functools
import importlib
import os
import sys
from types import ModuleType

from .framework import FRAMEWORKS, Framework
from .link import FOR_SCRIPTS
from .process import load, own_copy, trackers
from .process.failures import Failures
from .process.lifetime import Lifetime
from .process.notebooks import Notebooks
from .process.shared_files import SharedFiles
from .process.variables import Variables
from .results.metrics import Metrics
from .results.times import Times
from .results.writes import Writes
from .session import Session
from .settings.hyperparameters import Hyperparameters
from .settings.profile import Profile
from .steps.recording import Recording
from .steps.restores import Restores
from .steps.saves import Saves


def current_session() -> Session:
    """For twinrun's own benchmarks and self-tests, which run as audited scripts."""
    return sys.modules[FOR_SCRIPTS].session  # type: ignore[no-any-return]


def _answer_scripts(session: Session) -> None:
    def step(loss: object) -> None:
        if (framework := session.leader(loss)) is not None:
            framework.mark_step(loss)

    watch, log = session.part(Recording).watched.__setitem__, session.part(Metrics).log
    module = sys.modules[FOR_SCRIPTS] = ModuleType(FOR_SCRIPTS)
    vars(module).update(step=step, watch=watch, log=log, session=session)


def _copies_values(session: Session) -> bool:
    return any(pin["kind"] == "KIND_SAME_VALUE" for pin in session.plan["pins"])


def _follows_lines(session: Session) -> bool:
    return "replay" in session.plan or "put_back" in session.plan or _copies_values(session)


def _load_framework(session: Session, name: str, _module: ModuleType) -> None:
    if session.link.failed:
        return
    module = importlib.import_module(f"{__package__}.frameworks.{name}.framework")
    framework: Framework = module.load(session)
    session.frameworks.append(framework)
    plan = session.plan
    if _follows_lines(session):
        framework.follow_lines()
    if "replay" in plan:
        framework.trace_operators()
    if "seeding" in plan:
        framework.watch_seeding()
    framework.enforce_profile()
    varies = plan["vary"] != "FACTOR_UNSPECIFIED"
    if "replay" in plan or plan["pins"] or plan["lenient"] or plan["list_refused"] or varies:
        framework.run_experiment()
    framework.record()
    if "measure" in plan:
        framework.measure()
    # These come last, since the worker takes them as word that the process is being recorded.
    session.part(Failures).note_framework()
    session.say_hello()


def install_replay(session: Session) -> None:
    from .replay.draws import Draws
    from .replay.journal import Journal
    from .replay.lines import Lines
    from .replay.sources import Sources

    session.part(Journal).install()
    session.part(Draws).install()
    session.part(Sources).install()
    session.part(Lines).install()


def _install_tracer(session: Session) -> None:
    from .replay.put_back import PutBack
    from .replay.same_values import SameValues
    from .replay.tracer import Tracer

    session.part(Tracer).install()
    if "replay" in session.plan:
        install_replay(session)
    if _copies_values(session):
        session.part(SameValues).install()
    if "put_back" in session.plan:
        session.part(PutBack).install()
    else:
        session.part(Tracer).start()


def _install(session: Session) -> None:
    session.say_hello()
    sys.meta_path.insert(0, session.imports)
    own_copy.install(session.config["origin"], session.config["root"])
    session.part(Lifetime).install()
    session.part(Failures).install()
    session.part(Writes).install()
    # This precedes all else that stands in for the clock, so that it sees the real readings.
    if session.plan["record_results"]:
        session.part(Times).install()
    # These precede the profile, so that they see it seed the generators.
    if _follows_lines(session):
        _install_tracer(session)
    if "seeding" in session.plan:
        from .settings.seeding import Seeding

        session.part(Seeding).install()
    session.part(Profile).install()
    if session.plan["pins"]:
        from .causes import catalogue

        catalogue.apply_pins(session)
    for part in (Recording, Saves, Hyperparameters, Metrics, Variables, Notebooks):
        session.part(part).install()
    if session.config.get("shares_files"):
        session.part(SharedFiles).install()
    if session.plan["record_starts"]:
        session.part(Restores).install()
    if session.plan["vary"] == "FACTOR_CPU_LOAD":
        session.part(Recording).describe_listeners.append(
            functools.partial(load.report, session.link)
        )
    if not session.is_record:
        trackers.install(session.imports, session.config["given_variables"], session.link.observe)
    _answer_scripts(session)
    for name in FRAMEWORKS:
        importlib.import_module(f"{__package__}.frameworks.{name}").prepare(session)
        session.imports.when_imported(name, functools.partial(_load_framework, session, name))


def attach() -> None:
    """Raises OSError if this Python cannot load the recorder."""
    session = Session(os.environ["TWINRUN_PROBE_FOLDER"])
    try:
        _install(session)
    except Exception as error:
        session.link.fail(error)
