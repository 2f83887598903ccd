"""Picks the results among the files that a run has left, and writes a twinrun.v1.Results."""

import collections
import functools
import glob
import json
import os
import re
import sys
import time
from collections.abc import Iterator
from typing import Any

from . import checkpoints, formats, timed_code
from .fields import SINGLE_FIELDS, Fields
from .times import Times

_VERSION = 1
# Once a run's files have had this many fields, each further file is one field.
_FIELDS_PER_RUN = 200_000

# These are the files that tools and libraries keep for their own use, in any folder.
_NO_RESULT = re.compile(
    r"/(?:__pycache__|\.git|\.ipynb_checkpoints|\.(?:mypy|pytest|ruff)_cache|site-packages"
    r"|\.triton|\.nv|torchinductor_[^/]*|torch_extensions|torchelastic_[^/]*|\.venv"
    r"|wandb/(?:offline-)?run-[^/]*|mlruns|\.cometml-runs|\.neptune|swanlog|\.locks)/"
    r"|/wandb/debug[^/]*\.log$|/mlflow\.db$|\.(?:pyc|lock|pid|nbi|nbc|incomplete)$"
    # The contents of SQLite's side files are read through their database.
    r"|\.(?:db|sqlite3?)-(?:wal|shm|journal)$"
)
# A cache or a scratch folder outside the job's holds results only if the user has put them there.
_SCRATCH = re.compile(r"^/(?:var/)?tmp/|^/(?:dev|run|proc|var/cache)/|/\.[^/]+/|/caches?/")
# These packages write files only when the script asks, and keep none of their own.
_WRITERS = frozenset(("PIL", "bz2", "codecs", "gzip", "imageio", "joblib", "lzma", "matplotlib"))
_WRITERS |= {"numpy", "pandas", "pathlib", "safetensors", "shutil", "torchvision", "zipfile"}


class _Notes:
    """The probe's notes about the run, read from the file "provenance"."""

    def __init__(self, folder: str) -> None:
        self.by_kind: dict[str, list[dict[str, Any]]] = {"process": [], "speeds": [], "metrics": []}
        # The note of each file's last opening for writing, keyed by its path after any renames.
        self.writes: dict[str, dict[str, Any]] = {}
        self.first_step_time = float("inf")
        self._since_step: dict[int, list[dict[str, Any]]] = {}
        # Each host of the run has a file of its own.
        for path in sorted(glob.glob(os.path.join(glob.escape(folder), "provenance*"))):
            with open(path, encoding="utf-8") as file:
                # A process that was killed may have left half a line.
                for line in (line for line in file if line.endswith("}\n")):
                    self._take(json.loads(line))

    def _take(self, note: dict[str, Any]) -> None:
        if note["kind"] == "write":
            self.writes[note["path"]] = note
            self._since_step.setdefault(note["pid"], []).append(note)
        elif note["kind"] == "step":
            self.first_step_time = min(self.first_step_time, note["time"])
            for write in self._since_step.pop(note["pid"], ()):
                write["next_step_time"] = note["time"]
        elif note["kind"] == "rename":
            source, target = note["source"], note["target"]
            below = (path for path in self.writes if path.startswith(source + "/"))
            for path in [source] if source in self.writes else list(below):
                self.writes[target + path[len(source) :]] = self.writes.pop(path)
        else:
            self.by_kind[note["kind"]].append(note)


class _Run:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        config_path = os.path.join(folder, "config.json")
        with open(config_path, encoding="utf-8") as file:
            self.config = json.load(file)
        self._for_diff = "measure" in self.config["plan"]
        self.notes = _Notes(folder)
        with open(os.path.join(folder, "left"), "rb") as left:
            self.left = set(map(os.fsdecode, left.read().split(b"\0")[:-1]))
        # Files written for real, as under --allow-write, appear only in the notes.
        written = self.left | self.notes.writes.keys()
        self.paths = sorted(
            filter(self._is_result, written), key=lambda path: (os.stat(path).st_mtime_ns, path)
        )
        processes = self.notes.by_kind["process"]
        sys.path += {process["numpy"] for process in processes if process["numpy"]}
        names = {part for path in self.paths for part in self._name(path).split("/")}
        self.times = Times(
            processes,
            [note["values"] for note in self.notes.by_kind["speeds"]],
            (os.stat(config_path).st_mtime, time.time()),
            (self.config["scratch"], self.config["root"]),
            # Short or numeric names are not masked, because they could also be results.
            {name for name in names if len(name) >= 6 and not re.fullmatch(r"[\d.]+", name)},
        )
        self.room = _FIELDS_PER_RUN

    def _is_inside(self, path: str) -> bool:
        return path.startswith(self.config["root"] + "/")

    def _name(self, path: str) -> str:
        return os.path.relpath(path, self.config["folder"]) if self._is_inside(path) else path

    def _belongs_to_a_tool(self, path: str) -> bool:
        return bool(_NO_RESULT.search("/" + self._name(path)))

    def _is_result(self, path: str) -> bool:
        if self._belongs_to_a_tool(path) or os.path.islink(path) or not os.path.isfile(path):
            return False
        if checkpoints.is_part(path):
            return False
        if self._is_inside(path):
            return "/.cache/" not in "/" + self._name(path)
        write = self.notes.writes.get(path)
        if write is not None and (
            self._is_inside(write["given"])
            or (write["callers"] and _WRITERS.issuperset(write["packages"]))
        ):
            return True
        named = (word.rstrip("/") for word in self.config["named_paths"])
        if any(word.count("/") > 1 and f"{path}/".startswith(f"{word}/") for word in named):
            return True
        caches = (
            value for name, value in os.environ.items() if re.search("CACHE|_HOME$|^TMPDIR$", name)
        )
        return not _SCRATCH.search(path) and not any(
            len(cache) > 1 and path.startswith(cache.rstrip("/") + "/") for cache in caches
        )

    def _finish(self, fields: Fields, **described: object) -> dict[str, object]:
        found = fields.finish()
        self.room -= len(found)
        return {**described, "fields": found}

    def read_file(self, path: str) -> dict[str, object]:
        write, status = self.notes.writes.get(path, {}), os.stat(path)
        name = self._name(path)
        fields = Fields(
            self.times,
            SINGLE_FIELDS if self.room > 0 else 0,
            write.get("sets", ()),
            for_diff=self._for_diff,
        )
        is_shared = path not in self.left
        # A file that all runs append to is never the same twice, so it counts as printed lines.
        is_shared_log = is_shared and write["appends"]
        if is_shared_log or not {"logging", "loguru"}.isdisjoint(write.get("packages", ())):
            with open(path, "rb") as file:
                formats.read_printed(file, fields)
            return self._finish(fields, kind="KIND_PRINTED", path=name)
        opener = functools.partial(open, path, "rb")
        formats.read(opener, status.st_size, os.path.basename(path), "", fields, path)
        with open(path, "rb") as file:
            sha256 = formats.sha256_of(file)
        grew = status.st_mtime > write.get("next_step_time", status.st_mtime)
        # A process that takes no steps, such as a later scoring script, always notes step 0.
        is_late = status.st_mtime > self.notes.first_step_time and not grew
        return self._finish(
            fields,
            path=name,
            pattern=self.times.of_path(name),
            step=None if write.get("step") == 0 and is_late else write.get("step"),
            is_log=grew or write.get("appends", False) or ".tfevents." in name,
            by_clock=timed_code.is_by_clock(write.get("callers", [])),
            sha256=sha256,
            is_shared=is_shared,
        )

    def read_stdout(self) -> dict[str, object]:
        fields = Fields(self.times)
        with open(os.path.join(self.folder, "stdout"), "rb") as file:
            formats.read_printed(file, fields)
        return self._finish(fields, kind="KIND_PRINTED", path="stdout")

    def count_time_limits(self) -> dict[str, int]:
        counts: collections.Counter[str] = collections.Counter()
        for process in self.notes.by_kind["process"]:
            for file, line, _, kept in process["readings"]:
                path = os.path.join(self.config["folder"], file)
                is_users = self._is_inside(path) and not self._belongs_to_a_tool(path)
                if is_users and line in timed_code.lines_of_time_limits(path):
                    counts[f"{self._name(path)}:{line}"] += len(kept)
        return counts

    def read_metrics(self) -> Iterator[dict[str, object]]:
        """Yields one result for each step, so that a difference can be tied to its step."""
        by_step: dict[int, Fields] = {}
        for note in self.notes.by_kind["metrics"]:
            fields = by_step.setdefault(note["step"], Fields(self.times, for_diff=self._for_diff))
            for name, value in note["values"].items():
                fields.number(f"logged metric {name}", value, shown=True)
        for step, fields in by_step.items():
            yield self._finish(
                fields, kind="KIND_METRICS", path=f"(metrics of step {step})", step=step
            )


def write_results(folder: str) -> None:
    run = _Run(folder)
    files = [run.read_stdout(), *run.read_metrics(), *map(run.read_file, run.paths)]
    results = {"version": _VERSION, "files": files, "time_limits": run.count_time_limits()}
    text = json.dumps(results, ensure_ascii=False)
    with open(
        os.path.join(folder, "read-results"), "w", encoding="utf-8", errors="replace"
    ) as file:
        file.write(text)
