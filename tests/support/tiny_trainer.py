"""A trainer for tests of the service, which drives the real recorder and loads no framework.

It fits a line, and speaks to the worker through the plan and the C ABI of probe.proto, as a
LibTorch program does. A run takes a twentieth of the time that importing torch takes.
"""

import atexit
import ctypes
import hashlib
import json
import os
import struct
import sys
import time

INPUT, LOSS, GRADIENT, PARAMETER, OUTPUT = 1, 3, 4, 5, 11
CARRIED, SCALAR, OPTIONAL, CLUE = 1, 2, 4, 16
STEP, SAVE, CLOSING = 1, 2, 3
FINISHED, STOPPED, FAILED = 1, 2, 3

FOLDER = os.environ["TWINRUN_PROBE_FOLDER"]
with open(FOLDER + "/plan") as _file:
    PLAN = dict(line.rstrip("\n").partition(" ")[::2] for line in _file)


def note(**fields):
    with open(FOLDER + "/notes", "a") as notes:
        notes.write(json.dumps({"pid": os.getpid(), **fields}) + "\n")


def announce():
    """Tells the worker that this process is being recorded."""
    note(observation={"kind": "KIND_TORCH_IMPORTED"})
    note(fingerprint={"software": {"python": sys.version.split()[0]}})


class Trace:
    """A value is given as its component, its flags, its name and a number."""

    def __init__(self):
        self.recorder, self.stream = ctypes.CDLL(PLAN["recorder"]), ctypes.c_void_p()
        self.slots, self.steps = {}, 0
        path = f"{FOLDER}/{time.monotonic_ns():020}-{os.getpid()}-1.trace"
        self.call("open", path.encode(), b"train.py", 0, 0, ctypes.byref(self.stream))

    def call(self, function, *arguments):
        error = getattr(self.recorder, "twinrun_stream_" + function)(*arguments)
        assert error == 0, os.strerror(error)

    def slot(self, component, flags, name):
        if (key := (component, flags, name)) not in self.slots:
            slot = self.slots[key] = ctypes.c_int32()
            described = (name.encode(), b"float64", None, ctypes.c_size_t(0))
            self.call("define", self.stream, component, flags, *described, ctypes.byref(slot))
        return self.slots[key].value

    def record(self, kind, values, label=""):
        numbers = (ctypes.c_double * len(values))(*(value[3] for value in values))
        entries = b""
        for place, (component, flags, name, _) in enumerate(values):
            head = self.slot(component, flags, name), bool(flags & SCALAR), 0
            entries += struct.pack("ihhPqP", *head, ctypes.addressof(numbers) + 8 * place, 8, 0)
        when = ctypes.c_int64(self.steps), label.encode(), ctypes.c_int64(0)
        self.call(
            "record", self.stream, kind, *when, entries, ctypes.c_size_t(len(values)), 1, None
        )

    def close(self, reason):
        self.call("close", self.stream, reason)


class Line:
    """The model. Its first weights follow from the run's seed. A process trains only one."""

    def __init__(self):
        self.weights = {"weight": 1 / (2 + int(PLAN["seed"])), "bias": 0.25}
        self.trace = Trace()
        announce()
        atexit.register(lambda: self.end(FAILED if hasattr(sys, "last_value") else FINISHED))

    def state(self, flags=0):
        return [(PARAMETER, flags, f"Line.{name}", value) for name, value in self.weights.items()]

    def step(self, x):
        if self.trace.steps == 0:
            self.trace.record(STEP, self.state(CARRIED | OPTIONAL))
        values = self.state(CARRIED | CLUE) if "record_starts" in PLAN else []
        y = self.weights["weight"] * x + self.weights["bias"]
        values += [(INPUT, 0, "args[0]", x), (LOSS, SCALAR, "loss", y * y)]
        for name, gradient in ("weight", 2 * y * x), ("bias", 2 * y):
            self.weights[name] -= 0.01 * gradient
            values.append((GRADIENT, 0, f"Line.{name}", gradient))
        self.trace.steps += 1
        self.trace.record(STEP, values + self.state())
        with open(FOLDER + "/stop", "rb") as stop:
            if 0 < int.from_bytes(stop.read(), "little") <= self.trace.steps:
                self.end(STOPPED)
                os.read(os.pipe()[0], 1)  # The worker ends the process.

    def save(self, path, **more):
        with open(path, "w") as file:
            json.dump([self.weights, more], file)
        self.trace.record(SAVE, [(OUTPUT, 0, *pair) for pair in self.weights.items()], path)

    def load(self, path):
        """Returns what else was saved."""
        with open(path) as file:
            self.weights, more = json.load(file)
        return more

    def end(self, reason):
        if self.trace.steps and reason != FAILED:
            sha256 = hashlib.sha256(struct.pack("dd", *self.weights.values())).hexdigest()
            tensors = [{"name": name, "dtype": "float64", "shape": []} for name in self.weights]
            index = {"models": [{"label": "Line", "sha256": sha256, "tensors": tensors}]}
            self.trace.record(CLOSING, self.state(), json.dumps(index))
            seen = {"kind": "KIND_FINAL_WEIGHTS", "subject": "train.py: Line", "detail": sha256}
            note(observation=seen)
        self.trace.close(reason)


def train(steps, model=None, each=lambda step: None, batch=lambda step: 0.1):
    model = model or Line()
    for step in range(1, steps + 1):
        each(step)
        model.step(batch(step))
    return model
