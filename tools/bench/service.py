"""A real `twinrun serve` under load, on loopback."""

import json
import os
import re
import shutil
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from program import Row, Twinrun


class Service:
    def __init__(self, twinrun: Twinrun, pid: int) -> None:
        self.pid = pid
        self.programs = twinrun.prefix / "testonly"
        self.address, self.http, self.token = (
            (twinrun.home / "service" / name).read_text().strip()
            for name in ("address", "http-address", "token")
        )

    def load(self, part: str, *arguments: object) -> Any:
        return self.run("load", part, self.address, *arguments)

    def run(self, program: str, *arguments: object) -> Any:
        command = [str(self.programs / program), *map(str, arguments)]
        printed = subprocess.check_output(command, env=os.environ | {"TWINRUN_TOKEN": self.token})
        return json.loads(printed or "null")

    def metric(self, name: str) -> float:
        request = urllib.request.Request(
            f"http://{self.http}/metrics", headers={"Authorization": f"Bearer {self.token}"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            lines = answer.read().decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if re.match(name, line))

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


@contextmanager
def serving(twinrun: Twinrun) -> Iterator[Service]:
    command = [str(twinrun.prefix / "bin/twinrun"), "serve", "--listen", "127.0.0.1:0"]
    environment = os.environ | {"TWINRUN_HOME": str(twinrun.home)}
    with (
        (twinrun.home.parent / f"{twinrun.home.name}.log").open("w") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=subprocess.PIPE) as server,
    ):
        try:
            assert server.stderr and b"serving" in server.stderr.readline()
            yield Service(twinrun, server.pid)
        finally:
            server.terminate()
            server.communicate()


def sync_milliseconds(folder: Path) -> float:
    times = []
    with (folder / "synced").open("wb", buffering=0) as file:
        for _ in range(200):
            start = time.perf_counter()
            file.write(bytes(4096))
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def load(twinrun: Twinrun) -> Iterator[Row]:
    print(f"a write with a sync takes {sync_milliseconds(twinrun.home):.2f} ms on the idle disk")
    with serving(Twinrun(twinrun.prefix, twinrun.home / "load")) as service:
        result = service.load("work")
        identical = service.metric('twinrun_jobs_ended_total.*"identical"')
        assert identical == service.metric("twinrun_jobs_ended_total") > 0, "a verdict is wrong"
        rate, submits = result["steps_per_second"], result["submits"]
        print(
            f"{result['workers']} workers sent {rate:.0f} steps a second. {identical:.0f} jobs"
            f" ended and {service.metric('twinrun_open_jobs'):.0f} are open."
            f" The median submit took {statistics.median(submits):.1f} ms"
        )
        yield Row("submitting under load, p99", statistics.quantiles(submits, n=100)[98], 50, " ms")
        yield Row("taking in 5,000 steps", 5000 / rate, 1, " s")
        yield Row("the server's peak memory", service.peak_megabytes(), 300, " MB")


def listing(twinrun: Twinrun) -> Iterator[Row]:
    few, many = (Twinrun(twinrun.prefix, twinrun.home / name) for name in ("few", "many"))
    with serving(few) as small:
        small.load("fill", 10_000)
        few.output("backup", str(many.home))
        # So that one token serves for both.
        (many.home / "service").mkdir()
        shutil.copy(few.home / "service/token", many.home / "service")
        with serving(many) as large:
            large.load("fill", 90_000)
            rounds = small.load("list", large.address)
            megabytes = large.peak_megabytes()
    at_few, at_many = map(statistics.median, zip(*rounds, strict=True))
    print(f"listing 100 jobs takes {at_few:.2f} ms of 10,000, and {at_many:.2f} ms of 100,000")
    yield Row("listing at 100,000 jobs, over 10,000", at_many / at_few, 1)
    yield Row("the server's memory, 100,000 queued", megabytes, 300, " MB")


def ranks(twinrun: Twinrun) -> Iterator[Row]:
    """Each size gets a new server, three times in turn, and the medians count."""
    figures: dict[int, list[tuple[float, float, float]]] = {128: [], 1024: []}
    for count in [*figures] * 3:
        home = twinrun.home / "ranks"
        with serving(Twinrun(twinrun.prefix, home)) as service:
            result = service.run("ranks", service.address, count)
            figures[count].append(
                (result["seconds"], service.cpu_seconds(), service.peak_megabytes())
            )
        shutil.rmtree(home)
        seconds, cpu, megabytes = figures[count][-1]
        print(
            f"{count} ranks: {result['steps']} steps and {result['bytes'] / 1e6:.0f} MB in"
            f" {seconds:.1f} s, with {cpu:.1f} s of the server's CPU and {megabytes:.0f} MB"
        )
    few, many = (map(statistics.median, zip(*runs, strict=True)) for runs in figures.values())
    for what, small, large in zip(("time", "CPU time", "memory"), few, many, strict=True):
        yield Row(f"1,024 ranks over 128, in {what}", large / small, 8)
