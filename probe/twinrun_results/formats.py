"""Reads a file of any format into fields. One that cannot be taken apart is a single field."""

import bz2
import codecs
import csv
import gzip
import hashlib
import io
import json
import lzma
import os
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

from . import checkpoints, pickles, tables
from .fields import NUMBER, SECRET_KEY, Blob, Fields, Written, digest, has_negative
from .messages import message_fields

# Beyond these sizes, a text is compared in groups of lines, and any other file as a whole. A
# checkpoint or a safetensors file is taken apart at any size.
_LARGEST_TEXT = 32 << 20
_LARGEST_IN_MEMORY = 1 << 30
# A progress bar's length depends on the speed printed beside it, so bars are removed.
_BAR = re.compile("[\u2500-\u259f]+")
_FLOAT_BYTES = {"F16": 2, "BF16": 2, "F32": 4, "F64": 8}
_LINES_PER_GROUP = 1000

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    # These are the headers of zlib, which is joblib's default compression.
    **{
        b"x" + bytes([level]): lambda f: io.BytesIO(zlib.decompress(f.read()))
        for level in b"\x01^\x9c\xda"
    },
}
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Matplotlib generates random ids like these for each drawing.
_SVG_ID = re.compile(r"\b(?:[mph]|image|C[0-9a-f]+_[0-9a-f]+_)[0-9a-f]{10}\b")
_PDF_DATE = re.compile(rb"/(?:Creation|Mod)Date ?\([^)]*\)")
_SETTING = re.compile(r"\s*([\w.-]+)\s*[:=]\s*\S+\s*$")
_LIST_ITEM = re.compile(r"\s*- (\S+)")


def sha256_of(file: IO[bytes]) -> str:
    found = hashlib.sha256()
    while piece := file.read(1 << 22):
        found.update(piece)
    return found.hexdigest()


def read_printed(file: IO[bytes], fields: Fields) -> None:
    for number, line in enumerate(file, 1):
        # A progress bar overwrites its own line, so only the line's final state is kept.
        shown = re.split("[\r\b]", line.decode(errors="replace").rstrip())[-1]
        if fields.is_full:
            return
        words = _BAR.sub(" ", _ESCAPE.sub("", shown)).split()
        fields.text("", " ".join(words), printed_line=number)


def _parse_json(text: str) -> Any:
    return json.loads(text, parse_float=Written.parse)


def _read_table(text: str, delimiter: str, name: str, fields: Fields) -> None:
    csv.field_size_limit(_LARGEST_TEXT)
    top = csv.reader(io.StringIO(text), delimiter=delimiter)
    first, second = next(top, []), next(top, [])
    # Without numbers below it, the first row may be data, which must not be stored.
    is_heading = any(map(NUMBER.fullmatch, second)) and not any(map(NUMBER.fullmatch, first))
    heading = [cell[:60] for cell in first] if is_heading else []
    for number, row in enumerate(csv.reader(io.StringIO(text), delimiter=delimiter), 1):
        if fields.is_full:
            fields.add(f"{name}, row {number}", repr(row))
            continue
        for index, cell in enumerate(row):
            column = heading[index] if number > 1 and index < len(heading) else ""
            label = f"{name}, row {number}, column {column or index + 1}"
            if NUMBER.fullmatch(cell) and len(cell) < 40:
                value = Written.parse(cell)
                fields.add(
                    label, cell, fields.times.of_number(value, value.error, label), is_state=True
                )
            else:
                fields.text(label, cell)


def _with_sets_sorted(lines: list[str], sets: list[set[str]]) -> list[str]:
    """Sorts each YAML list that a library has written from one of these sets."""
    start = 0
    for end, line in enumerate([*lines, ""] if sets else ()):
        if not _LIST_ITEM.fullmatch(line):
            items = {item.split()[1] for item in lines[start:end]}
            if any(len(items & known) > 1 for known in sets):
                lines[start:end] = sorted(lines[start:end])
            start = end + 1
    return lines


def _read_text(text: str, suffix: str, name: str, fields: Fields) -> None:
    if suffix in (".csv", ".tsv"):
        return _read_table(text, "," if suffix == ".csv" else "\t", name, fields)
    lines = (_SVG_ID.sub("id", text) if suffix == ".svg" else text).split("\n")
    if text.lstrip()[:1] in ("{", "["):
        try:
            whole = _parse_json(text)
        except ValueError:
            pass
        else:
            return fields.value(name, whole)
    for number, line in enumerate(_with_sets_sorted(lines, fields.sets), 1):
        label = f"{name}, line {number}"
        if (setting := _SETTING.match(line)) and SECRET_KEY.search(setting[1]):
            continue
        try:
            is_json = line[:1] in ("{", "[") and not fields.is_full
            value = _parse_json(line) if is_json else line
        except ValueError:
            value = line
        fields.text(label, line) if value is line else fields.value(label, value, in_list=True)
    return None


def _read_long_text(file: IO[bytes], name: str, fields: Fields) -> None:
    first = 1
    while lines := [line for _, line in zip(range(_LINES_PER_GROUP), file, strict=False)]:
        label = f"{name}, lines {first} to {first + _LINES_PER_GROUP - 1}"
        fields.blob(label, Blob(digest(b"".join(lines))))
        first += _LINES_PER_GROUP


def _read_array(file: IO[bytes], name: str, fields: Fields) -> None:
    from numpy.lib import format as npy

    data: Any = io.BytesIO(file.read())
    is_first_version = npy.read_magic(data) == (1, 0)
    header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    if header(data)[2].hasobject:
        return fields.value(name, pickles.read_pickles(io.BufferedReader(data)))
    data.seek(0)
    return fields.value(name, npy.read_array(data))


def _read_zip(file: IO[bytes], path: str | None, name: str, fields: Fields) -> None:
    """Reads a torch checkpoint, or else each member of the zip without its date."""
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        tops = [m.filename[:-9] for m in members if m.filename.endswith("/data.pkl")]
        is_script = any(member.filename.endswith("/constants.pkl") for member in members)
        if path is not None and len(tops) == 1 and not is_script:
            return fields.value(name, pickles.read_checkpoint(archive, tops[0], path))
        for member in sorted(members, key=lambda member: member.filename):
            inner = member.filename.removeprefix(f"{tops[0]}/" if tops else "")
            if not inner.endswith(("serialization_id", ".debug_pkl")):
                label = f'{name}["{inner.removesuffix(".npy")}"]'
                read(lambda m=member: archive.open(m), member.file_size, inner, label, fields)  # type: ignore[misc]
    return None


def _read_tar(file: IO[bytes], name: str, fields: Fields) -> None:
    with tarfile.open(fileobj=file) as archive:
        for member in sorted(filter(tarfile.TarInfo.isfile, archive), key=lambda m: m.name):
            label = f'{name}["{fields.times.of_text(member.name)[0]}"]'
            read(lambda m=member: archive.extractfile(m), member.size, member.name, label, fields)  # type: ignore[misc]


def _read_safetensors(file: IO[bytes], name: str, fields: Fields) -> None:
    (size,) = struct.unpack("<Q", file.read(8))
    header = _parse_json(file.read(size).decode())
    fields.value(f'{name}["__metadata__"]', header.pop("__metadata__", None), is_state=False)
    for key, tensor in sorted(header.items()):
        start, end = tensor["data_offsets"]
        file.seek(8 + size + start)
        data, width = file.read(end - start), _FLOAT_BYTES.get(tensor["dtype"])
        found = digest(f"{tensor['dtype']}{tensor['shape']}{digest(data)}")
        negative = width is not None and has_negative(data, width)
        fields.blob(f'{name}["{key}"]', Blob(found, negative=negative))


def _read_png(file: IO[bytes], name: str, fields: Fields) -> None:
    """Digests a PNG without its text and date chunks."""
    picture = hashlib.sha256(file.read(8))
    while head := file.read(8):
        data = file.read(int.from_bytes(head[:4], "big") + 4)
        if head[4:] not in (b"tIME", b"tEXt", b"iTXt", b"zTXt"):
            picture.update(head + data)
    fields.blob(name, Blob(picture.hexdigest()))


def _read_events(file: IO[bytes], name: str, fields: Fields) -> None:
    """Reads TensorBoard events. Field 1 of an event is its time, 2 its step and 5 its summary."""
    while len(head := file.read(12)) == 12:
        event = dict(message_fields(file.read(int.from_bytes(head[:8], "little") + 4)[:-4]))
        for _, saved in message_fields(event.get(5, b"")):
            summary = dict(message_fields(saved))
            tag = json.dumps(summary.pop(1, b"").decode(errors="replace"), ensure_ascii=False)
            label = f"{name}[{tag}] at step {event.get(2, 0)}"
            if 2 in summary:
                fields.blob(label, Blob(summary[2].hex(), struct.unpack("<f", summary[2]), 24))
            elif b"text" not in summary.get(9, b"") and b"hparams" not in summary.get(9, b""):
                fields.blob(label, Blob(digest(saved)))


def _is_text(start: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return False
    return b"\0" not in start


def _read_known(
    file: IO[bytes], size: int, file_name: str, name: str, fields: Fields, path: str | None
) -> bool:
    """Adds the file's fields, or returns False if its format cannot be taken apart."""
    start = file.read(512)
    file.seek(0)
    stem, suffix = os.path.splitext(file_name.lower())
    fits = size <= _LARGEST_IN_MEMORY
    decompress = next((d for magic, d in _DECOMPRESSORS.items() if start.startswith(magic)), None)
    if start.startswith(b"PK\x03\x04"):
        _read_zip(file, path, name, fields)
    elif suffix == ".safetensors":
        _read_safetensors(file, name, fields)
    elif file_name == "manifest.ocdbt" and path:
        checkpoints.read_orbax(path, name, fields)
    elif suffix == ".index" and path and fits and checkpoints.read_tensorflow(path, name, fields):
        pass
    elif file_name == "_CHECKPOINT_METADATA":
        checkpoints.read_orbax_metadata(file.read(), name, fields)
    elif file_name == "saved_model.pb" and fits:
        checkpoints.read_saved_model(file.read(), name, fields)
    elif start.startswith(b"\x89PNG"):
        _read_png(file, name, fields)
    elif ".tfevents." in file_name:
        _read_events(file, name, fields)
    elif start[257:262] == b"ustar":
        _read_tar(file, name, fields)
    elif start.startswith(b"\x93NUMPY") and fits:
        _read_array(file, name, fields)
    elif start.startswith(b"SQLite format 3\0") and path and size <= tables.LARGEST:
        tables.read_sqlite(path, name, fields)
    elif start.startswith((b"PAR1", b"ARROW1")) and size <= tables.LARGEST:
        return tables.read_arrow(file, "parquet" if start[:1] == b"P" else "feather", name, fields)
    elif start.startswith(b"%PDF") and fits:
        fields.blob(name, Blob(digest(_PDF_DATE.sub(b"", file.read()))))
    elif decompress is not None and not _is_text(start):
        data = decompress(file).read(_LARGEST_IN_MEMORY + 1) if fits else b""
        if not data or len(data) > _LARGEST_IN_MEMORY:
            return False
        inner = stem if suffix in (".gz", ".bz2", ".xz", ".z") else file_name
        read(lambda: io.BytesIO(data), len(data), inner, name, fields)
    elif (start[:1] == b"\x80" or suffix in _PICKLE_SUFFIXES) and fits:
        fields.value(name, pickles.read_pickles(io.BufferedReader(io.BytesIO(file.read()))))
    elif not _is_text(start):
        return False
    elif size > _LARGEST_TEXT:
        _read_long_text(file, name, fields)
    else:
        _read_text(file.read().decode(errors="surrogateescape"), suffix, name, fields)
    return True


def read(
    opener: Callable[[], Any],
    size: int,
    file_name: str,
    name: str,
    fields: Fields,
    path: str | None = None,
) -> None:
    """Adds the file's fields, prefixed with `name`. `path` is given only for a file on disk."""
    try:
        with opener() as file:
            if _read_known(file, size, file_name, name, fields, path):
                return
    except Exception:  # A file may only look like a format, or be cut short. Its bytes still count.
        pass
    with opener() as file:
        fields.blob(name, Blob(sha256_of(file)))
