"""Collects the fields of one file, as twinrun.v1.ResultField messages in JSON."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from . import generators, nearness
from .times import LIKELY, SURE, Times

# A file gets this many fields of one value each. Further values are folded together: 10 to a field
# for the next thousand fields, 100 for the thousand after those, and so on.
SINGLE_FIELDS = 20_000
_FIELDS_OF_ONE_SIZE = 1000
LARGEST_TIMED_ARRAY = 20_000
_LONGEST_KEY = 80
# The keys of a larger mapping are data, as in a vocabulary, and so are not stored.
_MOST_NAMED_KEYS = 2000

NUMBER = re.compile(r"(?<![\w.])[-+]?\d+(?:\.(\d+))?(?:[eE]([-+]?\d+))?(?![\d.]\d)")
# Values under these keys are left out, because a password could be guessed from its digest.
SECRET_KEY = re.compile(
    r"(?i)passw(?:or)?d|secret|api.?key|credential|\bpwd\b|(?:access|api|auth|hf|hub).?token\b"
)
# Frameworks keep a run's history and arguments under these keys, which a restart may change.
_BOOKKEEPING = frozenset(("loops", "log_history", "train_loss", "total_flos", "hyper_parameters"))


class Written(float):
    """A number parsed from text. `error` is how far its printed digits may have been rounded."""

    error = 0.0

    @classmethod
    def parse(cls, text: str) -> "Written":
        number = cls(text)
        if (parts := NUMBER.fullmatch(text)) and (parts[1] or parts[2]):
            digits = int(parts[2] or 0) - len(parts[1] or "")
            number.error = 0.5 * 10.0 ** max(min(digits, 300), -300)
        return number


class Blob:
    """A tensor, or other data that has been digested already."""

    def __init__(
        self, digest: str, values: Sequence[float] = (), bits: int = 53, *, negative: bool = False
    ) -> None:
        self.digest = digest
        self.negative = negative
        # The elements of a small array, which may be times, and their precision.
        self.values = values
        self.bits = bits
        # The NumPy array of floats that it stands for, if it is one.
        self.array: Any = None


class Instance:
    """An object of a class that is not loaded, with its attributes by name."""

    def __init__(self, kind: str, attributes: dict[str, object]) -> None:
        self.kind = kind
        self.attributes = attributes


def digest(data: Any) -> str:
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return hashlib.sha256(raw).hexdigest()[:16]


def has_negative(floats: Any, size: int) -> bool:
    """Looks for a negative among the first little-endian floats, which have `size` bytes each."""
    return not bytes(floats[: size * LARGEST_TIMED_ARRAY])[size - 1 :: size].isascii()


def _is_secret(key: object, value: object) -> bool:
    return isinstance(key, str) and type(value) in (str, int) and bool(SECRET_KEY.search(key))


def array_blob(array: Any) -> object:
    """Converts a NumPy array or scalar to a Blob, or to plain values."""
    if array.dtype.names:  # The padding between its fields is never written.
        return {name: array[name] for name in array.dtype.names}
    if array.dtype.kind in "OUS" or (not array.ndim and array.dtype.char not in "gG"):
        plain = array.tolist()
        return repr(plain) if array.dtype.kind in "mM" else plain
    flat = array.reshape(-1).copy()
    if array.dtype.kind == "M" and array.size <= LARGEST_TIMED_ARRAY:
        return flat.astype(str).tolist()
    if array.dtype.char in "gG":  # The last 6 bytes of a long double are not written either.
        flat = flat.view("uint8").reshape(-1, 16)[:, :10].copy()
    found = digest(f"{array.dtype}{array.shape}{digest(flat.view('uint8').data)}")
    negative = array.dtype.kind in "fi" and bool((flat[:LARGEST_TIMED_ARRAY] < 0).any())
    may_be_times = array.dtype.char in "fdl" and array.size <= LARGEST_TIMED_ARRAY
    values = flat.tolist() if may_be_times else ()
    blob = Blob(found, values, 24 if array.dtype.char == "f" else 53, negative=negative)
    blob.array = flat if array.dtype.char in "efd" else None
    return blob


class Fields:
    """The fields of one file, in the order added. Call `finish` once, after the last value."""

    def __init__(
        self,
        times: Times,
        room: int = SINGLE_FIELDS,
        sets: Iterable[list[str]] = (),
        *,
        for_diff: bool = False,
    ) -> None:
        """Up to `room` fields hold one value each. `sets` may have been written in any order."""
        self.times, self._for_diff = times, for_diff
        self.sets = [set(items) for items in sets]
        self._room = room
        self._fields: list[dict[str, object]] = []
        self._folded: Any = None
        self._folded_name = ""
        self._left_in_fold = 0
        # The containers visited so far, by id, each with the name under which it was first found.
        self._seen: dict[int, tuple[object, str]] = {}

    @property
    def is_full(self) -> bool:
        return len(self._fields) >= self._room

    def add(self, name: str, exact: str, origin: str | None = None, **more: object) -> None:
        if not self.is_full:
            field = {"name": name, "digest": digest(exact), **{k: v for k, v in more.items() if v}}
            self._fields.append(field if origin is None else field | {"origin": digest(origin)})
            return
        if self._folded is None:
            past = len(self._fields) - self._room
            self._left_in_fold = 10 ** (1 + past // _FIELDS_OF_ONE_SIZE) if self._room else -1
            self._folded, self._folded_name = hashlib.sha256(), name
        self._folded.update(f"{name}\0{exact}\0".encode(errors="surrogatepass"))
        self._left_in_fold -= 1
        if self._left_in_fold == 0:
            self._end_fold()

    def _end_fold(self) -> None:
        if self._folded is not None:
            name = f"{self._folded_name} or soon after" if self._room else ""
            self._fields.append(
                {"name": name, "digest": self._folded.hexdigest()[:16], "is_state": True}
            )
            self._folded = None

    def finish(self) -> list[dict[str, object]]:
        self._end_fold()
        return self._fields

    def number(
        self, name: str, value: float, *, is_state: bool = True, shown: bool = False
    ) -> None:
        exact = hex(value) if isinstance(value, int) else float.__repr__(value)
        origin = None
        if not self.is_full and abs(value) < 1e19:
            error = 0 if isinstance(value, int) else getattr(value, "error", None)
            if error is None:  # It may have been rounded before it was stored.
                error = Written.parse(exact).error if math.isfinite(value) else 0
            origin = self.times.of_number(float(value), error, name)
            text = shown and (repr(value) if isinstance(value, int) else exact)
            # A negative number outside a list may be a difference of times, so it is not flagged.
            negative = value < 0 and not shown
            return self.add(
                name,
                exact,
                origin,
                is_state=is_state,
                value=text,
                is_negative=negative,
                rounded=self._for_diff and nearness.rounded(value),
            )
        return self.add(name, exact, is_state=is_state)

    def text(self, name: str, text: str, *, printed_line: int = 0) -> None:
        """Adds one field for the text's words, and one for each number in it."""
        if self.is_full:
            return self.add(name, text)
        masked, own = self.times.of_text(text)
        numbers = list(NUMBER.finditer(masked))
        words = NUMBER.sub("#", masked)
        if printed_line:
            words = _AFTER_A_TIME.sub("#", words)
            name = f", line {digest(words)}"
        # Masked parts get no field of their own, so the digest must then cover the original text.
        exact = words if masked == text else text
        self.add(name, exact, words if masked != text else None, names=own, line=printed_line)
        for match in numbers:
            value = Written.parse(match[0])
            origin = self.times.of_number(
                value, value.error, masked, LIKELY if printed_line else SURE
            )
            if printed_line and _looks_like_a_time(masked, match):
                origin = "a time"
            is_state = not printed_line and name[:1] == ","
            self.add(
                name,
                match[0],
                origin,
                is_state=is_state,
                line=printed_line,
                rounded=self._for_diff and nearness.rounded(value),
            )
        return None

    def blob(self, name: str, blob: Blob, *, is_state: bool = True) -> None:
        values, origin = blob.values, None

        def label(value: float) -> str | None:
            return (
                self.times.of_number(value, abs(value) * 2.0 ** (1 - blob.bits)) if value else None
            )

        if (
            values
            and not self.is_full
            and sum(map(bool, map(label, values[:8]))) > (len(values) > 3)
        ):
            origin = " ".join(label(value) or repr(value) for value in values)
        sketch = self._for_diff and blob.array is not None and nearness.sketch(blob.array)
        self.add(
            name, blob.digest, origin, is_state=is_state, is_negative=blob.negative, sketch=sketch
        )

    def value(self, name: str, value: Any, *, is_state: bool = True, in_list: bool = False) -> None:
        """Adds any value that JSON or a pickle can hold, and all that is inside it."""
        if generators.is_state(value):
            return
        if value is None or isinstance(value, (bool, bytes, bytearray, complex)):
            is_bytes = isinstance(value, (bytes, bytearray))
            self.add(name, digest(value) if is_bytes else repr(value))
        elif isinstance(value, (int, float)):
            self.number(name, value, is_state=is_state, shown=not in_list)
        elif isinstance(value, str):
            self.text(name, value)
        elif isinstance(value, Blob):
            self.blob(name, value, is_state=is_state)
        elif hasattr(value, "dtype"):
            self.value(
                name, array_blob(value), is_state=is_state, in_list=in_list or value.ndim > 0
            )
        elif id(value) in self._seen:
            self.add(name, self._seen[id(value)][1])
        else:
            if value and not isinstance(value, (tuple, frozenset)):
                self._seen[id(value)] = (value, name)
            self._container(name, value, is_state, in_list)

    def _container(self, name: str, value: Any, is_state: bool, in_list: bool) -> None:
        if isinstance(value, Instance):
            self.add(name, value.kind)
            is_state = is_state and not value.kind.endswith(("Namespace", "Arguments", "Config"))
            for key, item in sorted(value.attributes.items(), key=lambda pair: pair[0]):
                if not _is_secret(key, item):
                    self.value(name + key, item, is_state=is_state, in_list=in_list)
        elif isinstance(value, dict):
            self._mapping(name, value, is_state, in_list)
        else:
            items = list(value)
            if self.sets and all(type(item) is str for item in items) and set(items) in self.sets:
                items.sort()
            for index, item in enumerate(items):
                self.value(f"{name}[{index}]", item, is_state=is_state, in_list=True)
            if not items:
                self.add(name, "[]")

    def _mapping(self, name: str, value: dict[Any, Any], is_state: bool, in_list: bool) -> None:
        """Adds the entries in sorted order, so that the order of the keys makes no difference."""
        is_data = len(value) > _MOST_NAMED_KEYS
        labelled = [(self._label(key, is_data), key, item) for key, item in value.items()]
        for label, key, item in sorted(labelled, key=lambda entry: entry[0]):
            if not is_data and _is_secret(key, item):
                continue
            keeps = is_state and not (isinstance(key, str) and key in _BOOKKEEPING)
            self.value(name + label, item, is_state=keeps, in_list=in_list or is_data)
        if not value:
            self.add(name, "{}")

    def _label(self, key: str | int, is_data: bool) -> str:
        if isinstance(key, str) and not is_data:
            # Lightning keeps scores by their files' paths.
            text = self.times.of_text(key)[0] if "/" in key or ":" in key else key
            cut = text if len(text) <= _LONGEST_KEY else text[:_LONGEST_KEY] + digest(text)
            return f"[{json.dumps(cut, ensure_ascii=False)}]"
        if isinstance(key, int) and abs(key) < 1e18 and not is_data:
            return f"[{key}]"
        return f"[#{digest(key if isinstance(key, str) else hex(key))[:12]}]"


# These guess times from nearby words, which is safe since printed lines never affect the verdict.
_UNIT = r" ?(?:[nuµm]?s|secs?|seconds?|mins?|minutes?|h|hours?|[KMG]i?B|\w*/s(?:ec)?)\b"
_AFTER_A_TIME = re.compile(f"#{_UNIT}")
_UNIT_FOLLOWS = re.compile(f"{_UNIT}|:\\d\\d")
_WORD_PRECEDES = re.compile(
    r"(?i)(?:time|elapsed|took|\beta\b|speed|throughput|duration|latency|second|mfu|mem|pid|/s\b|data:)"
    r"[^a-z]*(?:(?:[a-z]{1,2}|was|usage)[^a-z]+)?$|\d:$"
)


def _looks_like_a_time(line: str, number: re.Match[str]) -> bool:
    before = line[max(0, number.start() - 40) : number.start()]
    return bool(_UNIT_FOLLOWS.match(line, number.end()) or _WORD_PRECEDES.search(before))
