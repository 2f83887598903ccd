"""Tests and times the recorder on each device, from inside an audit. It prints results as JSON."""

import contextlib
import json
import statistics
import time
from collections.abc import Callable, Iterator
from typing import cast

import torch
from torch import Tensor, nn

from twinrun_probe.attach import current_session
from twinrun_probe.frameworks.torch.paused import without_probe
from twinrun_probe.frameworks.torch.tensors.reader import TensorReader
from twinrun_probe.record.entries import BUFFER, Entry, Group

Result = dict[str, object]

# From the stock xxhash package, for the bytes 0 to 250 over and over, by their number.
KNOWN_DIGESTS = {
    7: "61ce291bc3a4357ddbb207821e6d5efe",
    200: "cb0395310643ba0edd97e9af3609d9f5",
    5000: "b92ec02c39d33ce7b418500fc42320ee",
    100000: "ab82e5e43ae022a359e6d94a1e5fbff6",
}
DTYPES = (torch.uint8, torch.bfloat16, torch.float32, torch.int64, torch.complex128)
ROUNDS = 15
READER = cast(TensorReader, current_session().frameworks[0].tensors)


def result(test: str, outcome: bool | str, detail: str, **figures: float) -> Result:
    word = outcome if isinstance(outcome, str) else "passed" if outcome else "failed"
    return {"test": test, "outcome": word, "detail": detail, "figures": figures}


def read(tensors: list[Tensor]) -> list[Entry]:
    return READER.take(Group(BUFFER, 0, [""] * len(tensors), tensors))


def views(data: Tensor) -> Iterator[Tensor]:
    yield from (data[size % 17 :][:size] for size in (*range(300), 1024, 32768, 32769, 1 << 20))
    # Large enough for a list of digests that is itself digested in chunks.
    yield data
    for dtype in DTYPES:
        block = data.view(dtype)[: 24 * 20 * 9 * 9].view(24, 20, 9, 9)
        yield from (block[1:], block.permute(0, 2, 3, 1), block[:, ::3], block[:1].expand_as(block))


def test_digests(device: torch.device) -> Result:
    data = torch.randint(256, (65 << 20,), dtype=torch.uint8)
    there = data.to(device)
    if READER.device_of(there) is None:
        problem = READER.recorder.gpu_problem(device.index) or "twinrun has no kernel for it"
        return result("digests", False, f"audits must copy its tensors to the host: {problem}")
    expected = [entry.data for entry in read([view.contiguous() for view in views(data)])]
    expected += map(bytes.fromhex, KNOWN_DIGESTS.values())
    known = [(torch.arange(size) % 251).to(device, torch.uint8) for size in KNOWN_DIGESTS]
    found = [entry.data for entry in read([*views(there), *known])]
    wrong = sum(a != b for a, b in zip(found, expected, strict=True))
    return result("digests", wrong == 0, f"{len(found) - wrong} of {len(found)} are right")


def seconds(device: torch.device, work: Callable[[], object]) -> float:
    synchronize = torch.cuda.synchronize if device.type == "cuda" else lambda _: None
    synchronize(device)
    start = time.perf_counter()
    work()
    synchronize(device)
    return time.perf_counter() - start


def measure_bandwidth(device: torch.device) -> Result:
    size = 256 << 20
    if device.type == "cuda":
        size = min(4 << 30, torch.cuda.mem_get_info(device)[0] // 4)
    data = torch.ones(size // 4, device=device)
    times = [
        (seconds(device, lambda: read([data])), seconds(device, data.sum)) for _ in range(ROUNDS)
    ]
    digest, plain = (size / statistics.median(column) / 1e9 for column in zip(*times, strict=True))
    detail = f"{digest:.0f} GB/s, and a plain sum {plain:.0f}"
    figures = {"digest_gb_per_s": digest, "sum_gb_per_s": plain}
    gpu = torch.cuda.get_device_properties(device) if device.type == "cuda" else None
    # In kHz and bits, with two transfers in each cycle. Older versions of torch lack them.
    if peak := getattr(gpu, "memory_clock_rate", 0) * getattr(gpu, "memory_bus_width", 0) / 4e6:
        detail += f"; {digest / peak:.0%} of the memory's {peak:.0f}"
        figures["peak_gb_per_s"] = peak
    return result("bandwidth", "measured", detail, **figures)


def make_step(device: torch.device) -> Callable[[], None]:
    width, rows = (2048, 4096) if device.type == "cuda" else (512, 512)
    layers = [layer for _ in range(6) for layer in (nn.Linear(width, width), nn.GELU())]
    model = nn.Sequential(*layers, nn.Dropout()).to(device)
    optimizer = torch.optim.AdamW(model.parameters())

    def step() -> None:
        optimizer.zero_grad()
        model(torch.randn(rows, width, device=device)).square().mean().backward()
        optimizer.step()

    for _ in range(3):
        step()
    return step


def measure_overhead(device: torch.device, step: Callable[[], object]) -> Result:
    def three_steps(probed: bool) -> float:
        with contextlib.nullcontext() if probed else without_probe():
            return seconds(device, lambda: (step(), step(), step())) / 3

    times = [(three_steps(False), three_steps(True)) for _ in range(ROUNDS)]
    bare = statistics.median(bare for bare, _ in times)
    added = statistics.median(probed - bare for bare, probed in times)
    detail = f"{added * 1e3:.2f} ms on a step of {bare * 1e3:.1f} ms, or {added / bare:.1%}"
    return result("overhead", "measured", detail, step_seconds=bare, added_seconds=added)


def test_no_waiting(device: torch.device, step: Callable[[], None]) -> Result:
    """A step that is queued behind other work must return while that work still runs."""
    block = torch.ones(4096, 4096, device=device, dtype=torch.float64)
    each = min(seconds(device, lambda: block @ block) for _ in range(2))
    # Few enough to leave room in CUDA's own queue.
    for _ in range(min(round(1 / each) + 1, 200)):
        block @ block
    done = torch.cuda.current_stream(device).record_event()
    step()
    waited = done.query()
    detail = "a recorded step waits" if waited else "a recorded step does not wait"
    return result("no waiting", not waited, detail + " for the GPU")


def test_device(device: torch.device) -> Iterator[Result]:
    yield test_digests(device)
    step = make_step(device)
    if device.type == "cuda":
        yield test_no_waiting(device, step)
    yield measure_bandwidth(device)
    yield measure_overhead(device, step)


def main() -> None:
    torch.manual_seed(0)
    names = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    results = [
        found | {"device": name} for name in names for found in test_device(torch.device(name))
    ]
    if len(names) == 1:
        why = "CUDA shows no device" if torch.version.cuda else "this torch was built without CUDA"
        results.append(result("GPUs", "skipped", why) | {"device": "cuda"})
    print(json.dumps(results))


main()
