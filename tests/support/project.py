"""A user's folder, with the real `twinrun` to run in it."""

import contextlib
import http.client
import itertools
import json
import mmap
import os
import shutil
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from support.marks import MarkListener

ROOT = Path(__file__).resolve().parents[2]
# .dev, or .dev/cuda for the CUDA build of torch.
PREFIX = Path(sys.prefix)
CONDA = Path(sys.base_prefix)
# The cache folder of `./dev`.
CACHE = CONDA.parents[1]
# What only tests need: stand-ins for NVIDIA's libraries, and its tools.
TESTONLY = PREFIX / "testonly"
TWINRUN = Path(os.environ.get("TESTED_TWINRUN", PREFIX / "bin/twinrun"))
# What `python` means in an audited command.
SCRIPTS_PYTHON = Path(os.environ.get("SCRIPTS_PYTHON", PREFIX), "bin/python")
EXIT_CODES = {"IDENTICAL": 0, "DIVERGED": 1, "INCONCLUSIVE": 2}
PATIENCE = 300
ON_LOOPBACK = ROOT / "tests/support/on_loopback.py"
# Each starts two ranks of the script that follows.
TORCHRUN = ("python", ON_LOOPBACK, "torch.distributed.run", "--nproc-per-node=2")
TORCHRUN += ("--master-addr=127.0.0.1", "--master-port={port}")
ACCELERATE = ("python", ON_LOOPBACK, "accelerate.commands.launch", "--multi_gpu")
ACCELERATE += ("--num_processes=2", "--main_process_ip=127.0.0.1", "--main_process_port={port}")

_PORTS = itertools.count(20000 + os.getpid() % 200 * 50)

# `first_run()` is true in exactly one run of the test. `mark(name)` tells the test that the script
# has got that far, and `wait_at(name)` also waits there for the test's `go_on()`.
MARKS = """
import os, signal, sys, time

def ask_the_test(*words):
    import _socket
    link = _socket.socket(_socket.AF_UNIX)
    link.connect(os.environ["MARKS"] + ".sock")
    link.send(" ".join(words).encode())
    answer = link.recv(1)
    link.close()
    return answer

def first_run():
    return ask_the_test("first", "first", "") == b"1"

def mark(name):
    ask_the_test("mark", name, str(os.getpid()))

def wait_at(name):
    ask_the_test("wait", name, str(os.getpid()))
"""

# The start of a script for a test in which torch plays no part.
TINY_PRELUDE = f"""{MARKS}
sys.path.append({str(ROOT / "tests/support")!r})
from tiny_trainer import Line, train
"""

# The start of a script that trains with torch.
PRELUDE = f"""{MARKS}
import torch
from torch import nn
torch.manual_seed(0)

def train(steps, model=None, each=lambda step: None, batch=lambda step: torch.full((2, 4), 0.1)):
    # By hand, since torch.optim takes as long to load as torch itself.
    model = nn.Linear(4, 1) if model is None else model
    for step in range(1, steps + 1):
        each(step)
        model(batch(step)).square().mean().backward()
        with torch.no_grad():
            for weight in model.parameters():
                weight -= 0.01 * weight.grad
                weight.grad = None
    return model
"""


def wait_for(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def program(name):
    """The path of one that tools/system_programs.sh installs."""
    found = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    if found is None:
        (pytest.fail if os.environ.get("TESTS_NEED_ALL_PROGRAMS") else pytest.skip)(f"no {name}")
    return found


def free_port():
    """For a program that cannot pick its own. Below those that the system hands out."""
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", next(_PORTS))) as s:
            return s.getsockname()[1]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def place(report):
    found = report["divergence"]
    return found["step"], found["component"], found["name"]


def lost(restart):
    """The kinds of state that a restart did not get back."""
    return {s["kind"].removeprefix("KIND_") for s in restart["states"] if not s["restored"]}


class Project:
    def __init__(self, base):
        self.base = base
        self.folder = base / "my project"
        self.home = base / "twinrun home"
        self.marks = base / "marks"
        self.folder.mkdir()
        self.marks.mkdir()
        self._listener = MarkListener(self.marks)
        # The words that go before twinrun's name.
        self.launcher = ()
        with (base / "clock").open("w+b", buffering=0) as clock:
            clock.write(bytes(8))
            self._clock = memoryview(mmap.mmap(clock.fileno(), 8)).cast("q")
        unwanted = ("PYTHONHASHSEED", "NO_COLOR")
        self.env = {
            name: value
            for name, value in os.environ.items()
            if name not in unwanted and not name.startswith("TWINRUN_")
        } | {
            "TWINRUN_HOME": str(self.home),
            "TWINRUN_TEST_CLOCK": str(base / "clock"),
            # It holds support/quick_imports.py.
            "PYTHONUSERBASE": str(TESTONLY / "user"),
            "MARKS": str(self.marks),
            "PATH": f"{SCRIPTS_PYTHON.parent}:{PREFIX / 'bin'}:{os.environ['PATH']}",
            # Tests run side by side, and threads that spin would starve each other.
            "OMP_WAIT_POLICY": "PASSIVE",
        }
        self._started = []

    def allow_compiling(self):
        """Gives torch.compile a compiler. Returns the flags for a cache that all tests share."""
        cache = CACHE / "compiled" / SCRIPTS_PYTHON.resolve().parts[-3]
        cache.mkdir(parents=True, exist_ok=True)
        self.env["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
        # Otherwise it compiles and loads a program for each of the CPU's instruction sets.
        self.env["TORCHINDUCTOR_VEC_ISA_OK"] = "1"
        self.env["CXX"] = f"{sys.base_prefix}/bin/x86_64-conda-linux-gnu-g++"
        return "--allow-write", cache

    def add_libraries(self):
        """Lets scripts import Jupyter's packages and polars."""
        self.env["PYTHONPATH"] = str(TESTONLY / "libraries")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def script(self, text, name="train.py"):
        return self.write(name, PRELUDE + textwrap.dedent(text))

    def tiny_script(self, text, name="train.py"):
        """One that trains with support/tiny_trainer.py. It finds the marks on any worker."""
        marks = f"os.environ['MARKS'] = {str(self.marks)!r}\n"
        return self.write(name, TINY_PRELUDE + marks + textwrap.dedent(text))

    def reached(self, name):
        """Waits for a script to make the mark, and returns its process id."""
        mark = self.marks / name
        return int(wait_for(lambda: mark.exists() and mark.read_text()))

    def go_on(self):
        """Lets the script out of `wait_at`."""
        wait_for(self._listener.release)

    def skip(self, seconds):
        """Moves the clock of every twinrun process of the test. See platform/clock.h."""
        self._clock[0] += int(seconds * 1e9)

    def hurry(self, condition):
        """As `wait_for`, while the clock races. A worker's lease may run out meanwhile."""
        # In larger strides, a server would think that it had been paused, and renew the leases.
        return wait_for(lambda: condition() or self.skip(1))

    def line_of(self, text, name="train.py"):
        lines = (self.folder / name).read_text().splitlines()
        return next(number for number, line in enumerate(lines, 1) if text in line)

    def start(self, *arguments, **options):
        options = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "cwd": self.folder,
        } | options
        process = subprocess.Popen(
            list(map(str, (*self.launcher, TWINRUN, *arguments))),
            env=self.env,
            text=True,
            **options,
        )
        self._started.append(process)
        return process

    def start_other(self, *command, **options):
        """Another program, for the length of the test. Its output goes to a file."""
        with (self.base / f"{Path(command[0]).name}.log").open("a") as log:
            process = subprocess.Popen(
                list(map(str, command)), env=self.env, stdout=log, stderr=log, **options
            )
        self._started.append(process)
        return process

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(timeout=PATIENCE)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def serve(self, *flags, listen="127.0.0.1:0"):
        """Starts the service, which later commands then use."""
        with (self.base / "events").open("a") as events:
            server = self.start("serve", "--listen", listen, *flags, stdout=events)
        assert "serving" in (line := server.stderr.readline()), line
        self.env["TWINRUN_SERVER"] = (self.home / "service/address").read_text().strip()
        return server

    def token(self, role):
        return self.run("token", "create", f"a-{role}", "--role", role).stdout.strip()

    def fetch(self, path, token="", method="GET", body=None, headers=None):
        """The service's HTTP answer, with its `text`. No redirect is followed."""
        address = (self.home / "service/http-address").read_text().strip()
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as link:
            link.request(method, path, body, headers)
            answer = link.getresponse()
            answer.text = answer.read().decode()
        return answer

    def events(self, name=None):
        """From the service's structured log."""
        lines = (self.base / "events").read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if name in (None, event["event"])]

    def samples(self, token):
        """The service's metrics, by name and labels."""
        lines = self.fetch("/metrics", token).text.splitlines()
        return {
            line.rpartition(" ")[0]: float(line.split()[-1]) for line in lines if line[0] != "#"
        }

    def calls(self, token, method):
        """How many calls of the RPC the service has answered."""
        return sum(
            count
            for name, count in self.samples(token).items()
            if name.startswith("twinrun_rpcs_total") and f'method="{method}"' in name
        )

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def timelines(self):
        return json.loads(self.run("show", "--format", "json").stdout)["timelines"]

    def check(self, verdict, *flags, command=("python", "train.py"), as_is=True, **options):
        """Runs twins that must give the verdict, and returns their report.

        With `as_is` it spares the runs under the profile, unless the flags ask for that.
        """
        if as_is and not {"--enforce", "--baseline", "--save-baseline", "--reference"} & set(flags):
            flags = ("--as-is", *(flag for flag in flags if flag != "--as-is"))
        process = self.start("check", "--json", "--no-explain", *flags, "--", *command, **options)
        return self.report(process, verdict)

    def explain(self, *flags, enforce=True):
        """Runs an audit that must diverge, and returns its report with the causes."""
        flags += ("--enforce",) if enforce and "--as-is" not in flags else ()
        process = self.start("check", "--json", *flags, "--", "python", "train.py")
        return self.report(process, "DIVERGED")

    def resume(self, verdict, *flags, command=("python", "train.py"), explain=False):
        flags += () if explain else ("--no-explain",)
        return self.report(self.start("resume", "--json", *flags, "--", *command), verdict)

    def diff(self, agreement, first, second, *flags):
        """Each side is the arguments of train.py, or a whole command."""
        sides = (s if "python" in s else f"python train.py {s}" for s in (first, second))
        verdict = {"BITWISE": "IDENTICAL", None: "INCONCLUSIVE"}.get(agreement, "DIVERGED")
        report = self.report(self.start("diff", "--json", *flags, *sides), verdict)
        assert report["agreement"] == (agreement or "AGREEMENT_UNSPECIFIED"), report["headline"]
        return report

    def recheck(self, verdict, *flags):
        return self.report(self.start("recheck", "--json", *flags), verdict)

    def seeds(self, *flags, command=("python", "train.py"), code=0):
        done = self.run("seeds", "--json", *flags, *(("--", *command) if command else ()))
        assert done.returncode == code, done.stderr + done.stdout[:1000]
        return json.loads(done.stdout)

    def causes(self, report):
        """Each one's kind, the text of its line, and whether it is confirmed."""
        return [
            (
                cause["kind"].removeprefix("KIND_"),
                (self.folder / cause["file"]).read_text().splitlines()[cause["line"] - 1].strip(),
                cause["confirmed"],
            )
            for cause in report["causes"]
        ]

    def report(self, process, verdict):
        stdout, stderr = process.communicate(timeout=PATIENCE)
        assert stdout, stderr
        report = json.loads(stdout)
        shown = {key: report.get(key) for key in ("headline", "divergence", "obstacle", "restarts")}
        assert report["verdict"] == verdict, json.dumps(shown, indent=1)
        assert process.returncode == EXIT_CODES[verdict]
        return report

    def bare_output(self):
        """What train.py prints without twinrun."""
        return subprocess.check_output(
            [SCRIPTS_PYTHON, "train.py"], cwd=self.folder, env=self.env, text=True
        )

    def traces(self, run="twin-1.1", job="1"):
        return sorted((self.home / "jobs" / job / run).glob("*.trace"))

    def end_processes(self):
        for process in self._started:
            process.kill()
            process.communicate()
        self._listener.close()
