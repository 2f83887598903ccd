"""The contract between the worker and the probe, with the real session of the recorder."""

import errno
import os

import pytest

from twinrun_probe.link import contained
from twinrun_probe.session import Part
from twinrun_probe.settings.seeding import Seeding


def test_a_contract_of_another_version_is_refused(new_worker):
    with pytest.raises(OSError) as refusal:
        new_worker(version=3)
    assert refusal.value.errno == errno.EPROTO


def test_a_hello_gives_the_version_the_language_and_the_rank(new_worker):
    worker = new_worker()
    worker.session.say_hello(rank=1, world_size=4)
    (note,) = worker.notes()
    hello = note["hello"]
    assert (note["pid"], hello["version"], hello["rank"], hello["world_size"]) == (
        os.getpid(),
        2,
        1,
        4,
    )
    assert hello["probe"]["language"] == "LANGUAGE_PYTHON"


def test_an_observation_is_sent_once_and_its_text_is_cut_between_characters(new_worker):
    worker = new_worker()
    for _ in range(3):
        worker.session.link.report_skipped('a "file"\n\udcff', "x" + "é" * 5000)
    (seen,) = worker.observed("SKIPPED")
    assert seen["subject"] == 'a "file"\n?'
    assert seen["detail"] == "x" + "é" * 999 + "\ufffd"


def test_a_stream_stops_at_the_step_that_the_worker_sets_later(new_worker):
    worker = new_worker()
    must_stop = worker.session.link.must_stop
    assert not must_stop(10**12)
    worker.stop_at(2**40)
    assert not must_stop(2**40 - 1) and must_stop(2**40)


def test_ranks_get_different_seeds(new_worker, monkeypatch):
    link = new_worker(seed=2**32 - 1).session.link
    monkeypatch.delenv("RANK", raising=False)
    assert link.seed() == 2**32 - 1
    monkeypatch.setenv("RANK", "3")
    assert link.seed() == 2


@pytest.mark.parametrize(
    ("settings", "plan", "role", "undone"),
    [
        ({"cudnn.benchmark": "True"}, {}, "UNSPECIFIED", ["SETTING_CUDNN"]),
        ({"cudnn.benchmark": "True"}, {}, "HELPER", []),
        ({"cudnn.benchmark": "True"}, {"settings": []}, "UNSPECIFIED", []),
        ({"deterministic_algorithms.warn_only": "True"}, {"lenient": True}, "EVALUATOR", []),
        (
            {"deterministic_algorithms.warn_only": "True"},
            {},
            "EVALUATOR",
            ["SETTING_DETERMINISTIC_ALGORITHMS"],
        ),
    ],
)
def test_the_session_notices_a_setting_that_was_undone(new_worker, settings, plan, role, undone):
    worker = new_worker(
        **{"settings": ["SETTING_CUDNN", "SETTING_DETERMINISTIC_ALGORITHMS"]} | plan
    )
    worker.session.link.send(fingerprint={"settings": settings}, role=f"ROLE_{role}")
    assert [seen["setting"] for seen in worker.observed("SETTING_UNDONE")] == undone
    libraries = worker.notes()[0]["fingerprint"]["software"]["libraries"]
    assert any(name.startswith(("libm.", "libm-")) for name in libraries)
    assert not any(name.startswith("libc.") for name in libraries)


def test_a_fault_ends_the_recording_of_its_own_session_alone(new_worker):
    class Divider(Part):
        @contained
        def divide(self, number):
            return 6 // number

    faulty, sound = new_worker(), new_worker()
    assert [faulty.session.part(Divider).divide(number) for number in (2, 0, 2)] == [3, None, None]
    assert "ZeroDivisionError" in faulty.observed("RECORDER_FAULT")[0]["detail"]
    assert sound.session.part(Divider).divide(2) == 3 and not sound.notes()


def test_a_run_mixes_its_seed_in_unless_it_is_the_first(new_worker):
    first, second = (
        new_worker(seed=n, seeding={"mix": True}).session.part(Seeding) for n in (0, 1)
    )
    given = [7, 2**40 + 7, "seven", [7, 8]]
    assert list(map(first.mixed, given)) == given
    assert list(map(second.mixed, given)) == [
        1_000_010,
        2**40 + 1_000_010,
        "'seven' 1",
        [1_000_010, 8],
    ]
    assert second.mixed(object()) is None
