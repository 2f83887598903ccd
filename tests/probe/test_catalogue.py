"""How the probe's causes answer for a call, and what a replay records of it."""

import json
import os
import sys
import types

import pytest

from twinrun.v1.cause_pb2 import Cause, Pin
from twinrun_probe.causes.catalogue import CAUSES, FileOrder, ProcessId
from twinrun_probe.causes.clock import Clock
from twinrun_probe.causes.entropy import Entropy
from twinrun_probe.replay.journal import Journal
from twinrun_probe.replay.sources import Sources


@pytest.fixture
def worker(new_worker):
    """Its causes wrap nothing, so a test hands them its calls itself."""
    made = new_worker(replay={"first_step": 1})
    for cause in CAUSES:
        made.session.part(cause).watch = lambda: None
    return made


def ask(cause, name, real, *args):
    return cause.answer(name, sys._getframe(1), args, lambda: real)


def from_library(package, function):
    """Calls the function with the frame of a function of that package."""
    library = types.ModuleType(package)
    source = "import sys\ndef call(function): return function(sys._getframe())"
    exec(compile(source, f"/site-packages/{package}.py", "exec"), vars(library))
    return library.call(function)


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_has_its_kinds_in_the_api(cause):
    assert not cause.kind or Cause.Kind.Value(f"KIND_{cause.kind}")
    assert Pin.Kind.Value(f"KIND_{cause.pin_kind}")


def test_a_pin_with_a_line_answers_there_alone(worker):
    cause = worker.session.part(ProcessId)
    cause.pin({"file": "test_catalogue.py", "line": sys._getframe().f_lineno + 1})
    assert ask(cause, "os.getpid", 7) == 2**22 + 1
    assert ask(cause, "os.getpid", 7) == 7


def test_pinned_entropy_is_the_same_in_each_run_and_new_at_each_call(worker, new_worker):
    runs = []
    for session in (worker.session, new_worker().session):
        cause = session.part(Entropy)
        cause.watch = lambda: None
        cause.pin({"file": "", "line": 0})
        runs.append([ask(cause, "os.urandom", os.urandom(8), 8) for _ in range(2)])
    assert runs[0] == runs[1] and runs[0][0] != runs[0][1]


@pytest.mark.parametrize(
    ("kind", "package", "is_pinned"),
    [(FileOrder, "datasets", True), (FileOrder, "tempfile", False), (Clock, "datasets", False)],
)
def test_a_librarys_call_counts_unless_it_is_for_its_own_ends(worker, kind, package, is_pinned):
    cause = worker.session.part(kind)
    cause.pin({"file": "", "line": 0})
    result = from_library(package, lambda frame: cause.answer("call", frame, (), lambda: [2, 1]))
    assert result == ([1, 2] if is_pinned else [2, 1])


def test_a_replay_records_the_calls_of_each_cause_with_their_line(worker):
    session = worker.session
    session.part(Sources).install()
    for value in (1, 2, 1):
        ask(session.part(ProcessId), "os.getpid", value)
    line = sys._getframe().f_lineno - 1
    session.part(Journal).flush()
    (path,) = worker.folder.glob("*.journal")
    _, _, site, *events = map(json.loads, path.read_text().splitlines())
    assert [site["site"][key] for key in ("source", "name", "line")] == [
        "KIND_PROCESS_ID",
        "ask()",
        line,
    ]
    first, second, third = (event["event"]["outputs"][0]["digest"] for event in events)
    assert first == third != second
