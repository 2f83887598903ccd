"""Traces numbers and pieces of text to the clock readings and made-up names of their run.

A number gets a label such as "the third time from line 12 to line 20". Two runs agree on a field if
both give it the same label. A label is only given where an unrelated number would almost never fit
it, so a time that was rounded too far gets none, and is left to an experiment.
"""

import bisect
import collections
import functools
import math
import re
import socket
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

# The highest accepted chance that an unrelated number fits the same label in both runs.
SURE = 1e-4
# The looser limit for printed lines, which are shown but do not affect the verdict.
LIKELY = 0.05

# The fraction by which the times of two equal runs are assumed to differ.
_SPREAD = 0.02
_UNITS = (1.0, 1e3, 1e6, 1e9, 1 / 60, 1 / 3600)
_MOST_INTERVALS = 200_000
_OUTER_INTERVALS = 48
# Below this, a count could equal a process id by chance.
_LEAST_PID = 300
_ADDRESSES = range(0x5500_0000_0000, 0x8000_0000_0000, 8)
_SLACK = 5.0

_DATED = r"\d{4}-\d\d-\d\d[T _]\d\d:\d\d:\d\d(?:[.,]\d+)?"
_TIME_OF_DAY = r"(?<![\d:])\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_MOMENT = re.compile(f"{_DATED}|{_TIME_OF_DAY}")
_MADE_UP = re.compile(r"(?<= at )0x[0-9a-f]{8,}|\btmp[a-z0-9_]{8}\b")
_HEX_NAME = re.compile(r"(?<![0-9a-f])[0-9a-f]{6,32}(?:-[0-9a-f]{4,12})*(?![0-9a-f])")
_WORD = re.compile(r"(?<![\w.=+@-])[\w.=+@-]*\w")
_DATE = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")


class Interval(NamedTuple):
    seconds: float
    label: str


def _intervals(readings: list[Any]) -> Iterator[tuple[bool, Interval]]:
    """Yields (is_rare, interval) for the times between a file's readings of the same clock."""
    sites: dict[tuple[str, str], list[tuple[int, int, float]]] = collections.defaultdict(list)
    for file, line, clock, kept in readings:
        name = f"{file.rpartition('/')[2]} {clock}"
        sites[file, name] += [(order, line, value) for order, value in kept]
    for (_, name), events in sites.items():
        first: dict[int, float] = {}
        last: dict[int, float] = {}
        seen: collections.Counter[int] = collections.Counter()
        counts = collections.Counter(line for _, line, _ in events)
        totals: dict[str, float] = collections.defaultdict(float)
        for _, line, value in sorted(events):
            seen[line] += 1
            is_final = seen[line] == counts[line]
            end = f"{name} {line} #{'last' if is_final else seen[line]}"
            yield False, Interval(value, end)
            for start, earlier in last.items():
                totals[f"{name} all from {start} to {line}"] += value - earlier
                yield (
                    is_final and counts[start] <= 2,
                    Interval(value - earlier, f"{end} from {start}"),
                )
                if first[start] != earlier:
                    yield is_final, Interval(value - first[start], f"{end} from first {start}")
            first.setdefault(line, value)
            last[line] = value
        yield from ((True, Interval(total, label)) for label, total in totals.items())


class Times:
    """Labels a run's times. `processes` and `speeds` are probe notes; `span` is (start, end)."""

    def __init__(
        self,
        processes: list[dict[str, Any]],
        speeds: list[dict[str, float]],
        span: tuple[float, float],
        folders: Iterable[str],
        names: set[str],
    ) -> None:
        self._processes = processes
        self._pids = {pid for process in processes for pid in process["pids"] if pid >= _LEAST_PID}
        self._speeds = {value for some in speeds for value in some.values()}
        self._speed_names = {name for some in speeds for name in some}
        self._folders = list(folders)
        self._own_names = names
        # A pinned clock gives dates outside the run's real span, so they get a span of their own.
        dates = [
            value
            for process in processes
            for _, _, clock, kept in process["readings"]
            for _, value in (kept[0], kept[-1])
            if clock == "time" and not span[0] <= value <= span[1]
        ]
        self._spans = [(span[0] - _SLACK, span[1] + _SLACK)]
        self._spans += [(min(dates) - _SLACK, max(dates) + _SLACK)] if dates else []
        # The durations matched most recently. A speed next to one was probably computed from it.
        self._recent: collections.deque[Interval] = collections.deque(maxlen=4)

    @functools.cached_property
    def _measured(self) -> tuple[list[float], list[str], list[Interval]]:
        """All intervals by their length, their labels, and the few that span much of the run."""
        found: dict[float, tuple[bool, Interval]] = {}
        for process in self._processes:
            for is_rare, interval in _intervals(process["readings"]):
                if interval.seconds > 0 and (is_rare or len(found) < _MOST_INTERVALS):
                    was_rare, known = found.get(interval.seconds, (False, interval))
                    found[interval.seconds] = (is_rare or was_rare, known)
        ordered = [found[seconds] for seconds in sorted(found)]
        rare = [interval for is_rare, interval in ordered if is_rare]
        return sorted(found), [one.label for _, one in ordered], rare[-_OUTER_INTERVALS:]

    def _duration(self, value: float, error: float, limit: float) -> str | None:
        lengths, labels, _ = self._measured
        for unit in _UNITS:
            seconds, slack = value / unit, error / unit
            at = bisect.bisect_left(lengths, seconds - slack)
            if at == len(lengths) or lengths[at] > seconds + slack:
                continue
            near = bisect.bisect(lengths, seconds * 1.1) - bisect.bisect(lengths, seconds * 0.9)
            width = 2 * error / value
            if max(near, 1) * min(width / 0.2, 1) * min(width / _SPREAD, 1) <= limit:
                self._recent.append(Interval(lengths[at], labels[at]))
                return f"{labels[at]} in {unit}"
        return None

    def _speed(self, value: float, error: float, limit: float) -> str | None:
        """Labels a value that is a whole count per second, or a mean time over a whole count."""
        intervals = [*reversed(self._recent), *self._measured[2]]
        width = 2 * error / value
        for seconds, label in intervals:
            for kind, count in (
                ("per", value * seconds),
                ("mean", seconds / value),
                ("ms", 1e3 * seconds / value),
            ):
                fits = len(intervals) * count * width
                chance = fits * min(width / _SPREAD, 1) if fits < 1 else 1
                if (
                    chance <= limit
                    and 0.5 < count < 1e15
                    and abs(count - round(count)) <= count * width
                ):
                    return f"{round(count)} {kind} {label}"
        return None

    def of_number(
        self, value: float, error: float, name: str = "", limit: float = SURE
    ) -> str | None:
        """Returns a label or None. `error` is how far it may be rounded, and 0 for an integer."""
        if value in self._speeds and any(speed in name for speed in self._speed_names):
            return "a speed"
        if not 0 < value < 1e19:
            return None
        if value > 1e9 and any(
            start <= value / unit <= end for start, end in self._spans for unit in _UNITS[:4]
        ):
            return "a moment"
        if error == 0 and int(value) in self._pids:
            return "a process id"
        if error == 0 and int(value) in _ADDRESSES:
            return "an address"
        # Arithmetic on the readings loses a few bits more.
        error = (error or 1.0) + 8 * math.ulp(value)
        if min(2 * error / value / 0.2, 1) * min(2 * error / value / _SPREAD, 1) > limit:
            return None
        return self._duration(value, error, limit) or self._speed(value, error, limit)

    def _is_during_run(self, text: str) -> bool:
        numbers = [int(part) for part in re.findall(r"\d+", re.split("[.,]", text)[0])]
        clock = numbers[-3] * 3600 + numbers[-2] * 60 + numbers[-1]
        for start, end in self._spans:
            for calendar in (time.localtime, time.gmtime):
                begun, ended = calendar(start), calendar(end)
                since = (clock - (begun[3] * 3600 + begun[4] * 60 + begun[5])) % 86_400
                on_the_day = len(numbers) == 3 or begun[:3] <= tuple(numbers[:3]) <= ended[:3]
                if on_the_day and since <= end - start:
                    return True
        return False

    @functools.cached_property
    def _made_up(self) -> tuple[re.Pattern[str] | None, set[str]]:
        """A pattern for the made-up names, and the prefixes and suffixes of those in hex."""
        names = {name for process in self._processes for name in process["names"]}
        names.add(socket.gethostname())
        digits = [name.replace("-", "") for name in names if _HEX_NAME.fullmatch(name)]
        ends = {
            end for one in digits for n in range(6, len(one) + 1) for end in (one[:n], one[-n:])
        }
        rest = sorted((n for n in names if len(n) >= 6 and not _HEX_NAME.fullmatch(n)), key=len)
        return re.compile("|".join(map(re.escape, reversed(rest)))) if rest else None, ends

    def of_path(self, path: str) -> str:
        """Replaces dates and made-up names with "*", so that the path is the same in every run."""
        days = {
            time.strftime("%Y-%m-%d", time.localtime(at)) for span in self._spans for at in span
        }
        masked, _ = self.of_text(path, own_too=False)
        return re.sub(
            "<time>|<name>", "*", _DATE.sub(lambda m: "*" if m[0] in days else m[0], masked)
        )

    def of_text(self, text: str, *, own_too: bool = True) -> tuple[str, list[str]]:
        """Returns the text with times and names masked, and the run's file names that it held."""
        for folder in self._folders:
            text = text.replace(folder, "<folder>")
        own: list[str] = []

        def hide_own(word: re.Match[str]) -> str:
            if word[0] not in self._own_names:
                return word[0]
            own.append(word[0])
            return "<file>"

        text = _MOMENT.sub(lambda m: "<time>" if self._is_during_run(m[0]) else m[0], text)
        text = _WORD.sub(hide_own, text) if own_too and self._own_names else text
        pattern, ends = self._made_up
        text = pattern.sub("<name>", text) if pattern else text
        if ends:
            text = _HEX_NAME.sub(
                lambda m: "<name>" if m[0].replace("-", "") in ends else m[0], text
            )
        return _MADE_UP.sub("<name>", text), own
