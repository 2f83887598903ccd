"""Trains one workload while a replay and DebugMode take turns. Run it under `twinrun check`.

It prints each step's time as JSON. The replay follows this file's statements, as it would a user's.
"""

import contextlib
import json
import random
import sys
from collections.abc import Iterator
from time import perf_counter
from typing import Any

import torch
from torch import nn
from torch.utils._debug_mode import DebugMode
from workloads import WORKLOADS

from twinrun_probe import attach
from twinrun_probe.frameworks.torch.paused import without_probe
from twinrun_probe.replay.journal import Journal
from twinrun_probe.replay.tracer import Tracer
from twinrun_probe.steps.recording import Recording

session = attach.current_session()
framework: Any = session.frameworks[0]
journal, tracer = session.part(Journal), session.part(Tracer)
listeners = session.part(Recording).record_listeners

torch.manual_seed(0)
model, kind, options, batch = WORKLOADS[sys.argv[1]]()
optimizer = kind(model.parameters(), **options)


def step() -> None:
    inputs, targets = batch()
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(inputs), targets)
    loss.backward()
    optimizer.step()


def pause_replay() -> None:
    tracer.stop()
    framework.tracing.stop(journal.thread.lane)
    listeners.remove(framework.tracing.record)


@contextlib.contextmanager
def replaying() -> Iterator[None]:
    """All that a replay does in a traced step, the recorder's own work included."""
    listeners.append(framework.tracing.record)
    framework.tracing.start(journal.thread.lane)
    tracer.start()
    yield
    pause_replay()
    if journal.stopped:
        sys.exit("the journal has failed, so the replay would be timed without it")


@contextlib.contextmanager
def debugging() -> Iterator[None]:
    with without_probe(), DebugMode(), DebugMode.log_tensor_hashes():
        yield


CONTENDERS = {"bare": without_probe, "replay": replaying, "DebugMode": debugging}


def turn(contender: str, steps: int) -> list[float]:
    times = []
    with CONTENDERS[contender]():
        for _ in range(steps):
            start = perf_counter()
            step()
            times.append(perf_counter() - start)
    return times


def main() -> None:
    rounds, steps = int(sys.argv[2]), int(sys.argv[3])
    attach.install_replay(session)
    framework.follow_lines()
    framework.trace_operators()
    pause_replay()
    turn("replay", 2)
    times: dict[str, list[float]] = {contender: [] for contender in CONTENDERS}
    order = random.Random(0)
    for _ in range(rounds):
        for contender in order.sample(list(times), len(times)):
            times[contender] += turn(contender, steps)
    print(json.dumps(times))


if __name__ == "__main__":
    main()
