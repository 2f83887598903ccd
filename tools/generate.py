"""Writes what is derived from proto/: the Python stubs and classes, and the spec's JSON Schema.

The schema is committed, so that it has a URL. With --check, a stale one is an error.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.descriptor import FieldDescriptor as Field

ROOT = Path(__file__).resolve().parents[1]
CONDA = Path(sys.base_prefix)
PACKAGE = ROOT / "client/python/twinrun"
SCHEMA = ROOT / "proto/spec.schema.json"
HEADING = """\"\"\"The messages of twinrun.v1 as plain classes, from tools/generate.py.\"\"\"

from __future__ import annotations

import dataclasses
import datetime
import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict
"""
TEXT = {"type": ["string", "number", "boolean"]}
WORDS = {"type": ["string", "array"], "items": TEXT}


def comments_of(files: Any) -> dict[str, str]:
    """Returns the comments of top-level messages and of their fields, by full name."""
    comments = {}
    for file in files:
        for location in file.source_code_info.location:
            # A path of [4, m] means message m, and [4, m, 2, f] means its field f.
            path = location.path
            if location.leading_comments and path[:1] == [4] and path[2:3] in ([], [2]):
                message = file.message_type[path[1]]
                field = [message.field[path[3]].name] if path[2:] else []
                name = ".".join([file.package, message.name, *field])
                comments[name] = " ".join(location.leading_comments.split())
    return comments


def is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def is_own_message(field: Any) -> bool:
    return bool(field.message_type and field.message_type.file.package == "twinrun.v1")


def class_name(message: Any) -> str:
    return str(message.full_name.removeprefix("twinrun.v1.").replace(".", ""))


def one_value(field: Any) -> tuple[str, object]:
    """Returns the Python type and the default of one value of the field, as JSON gives it."""
    if field.enum_type:
        names = [value.name for value in field.enum_type.values]
        return f"Literal{names}", names[0]
    if is_own_message(field):
        return class_name(field.message_type), None
    if field.cpp_type in (Field.CPPTYPE_STRING, Field.CPPTYPE_MESSAGE):
        return "str", ""
    is_float = field.cpp_type in (Field.CPPTYPE_DOUBLE, Field.CPPTYPE_FLOAT)
    zero = False if field.cpp_type == Field.CPPTYPE_BOOL else 0.0 if is_float else 0
    return type(zero).__name__, zero


def declaration(field: Any) -> str:
    if is_map(field):
        key, value = (one_value(part)[0] for part in field.message_type.fields)
        return f"dict[{key}, {value}] = dataclasses.field(default_factory=dict)"
    kind, default = one_value(field)
    if field.is_repeated:
        return f"list[{kind}] = dataclasses.field(default_factory=list)"
    return f"{kind} | None = None" if field.has_presence else f"{kind} = {default!r}"


def classes(message: Any, comments: dict[str, str], done: set[str]) -> Iterator[str]:
    """Yields the source of the message's class, and of the classes of all messages in it."""
    if message.full_name in done:
        return
    done.add(message.full_name)
    if not message.GetOptions().map_entry:
        yield f"\n\n@dataclasses.dataclass\nclass {class_name(message)}:\n"
        yield f"    {comments.get(message.full_name, message.full_name)!r}\n"
        for field in message.fields:
            yield f"    {field.name}: {declaration(field)}\n"
            if field.full_name in comments:
                yield f"    {comments[field.full_name]!r}\n"
    for field in filter(is_own_message, message.fields):
        yield from classes(field.message_type, comments, done)


def typed_form(field: Any) -> tuple[str, dict[str, Any]]:
    """Returns the Python type and the JSON Schema of a key of the spec."""
    path = "str | os.PathLike[str]"
    if field.name == "env":
        return "Mapping[str, object]", {"type": "object", "additionalProperties": TEXT}
    if field.name == "variants":
        named = {"type": "object", "additionalProperties": {"anyOf": [WORDS, {"type": "null"}]}}
        return "Mapping[str, str | Sequence[str]]", {"anyOf": [named, {"type": "array"}]}
    if field.message_type:
        return "str | float | datetime.timedelta", {"type": ["string", "number"]}
    if field.enum_type:
        full = [value.name for value in field.enum_type.values[1:]]
        # A record is made by running its command in place, and has no spec file.
        full = [name for name in full if name != "AUDIT_KIND_RECORD"]
        short = [name.rpartition("_")[2].lower() for name in full]
        return f"Literal{short}", {"enum": short + full}
    kind = one_value(field)[0]
    if kind == "bool":
        return kind, {"type": "boolean"}
    if kind == "str":
        return (f"{path} | Sequence[{path}]", WORDS) if field.is_repeated else (path, TEXT)
    takes_zero = field.has_presence or field.type == Field.TYPE_UINT32
    count = {"type": "integer", "minimum": 0 if takes_zero else 1}
    if field.is_repeated:
        return "int | Sequence[int]", {"anyOf": [count, {"type": "array", "items": count}]}
    return kind, count


def options(spec: Any) -> Iterator[str]:
    yield '\n\nclass Options(TypedDict, total=False):\n    "The keys of a spec."\n'
    for field in spec.fields:
        if field.name not in ("version", "audit", "command"):
            yield f"    {field.name}: {typed_form(field)[0]}\n"


def schema(spec: Any, comments: dict[str, str]) -> str:
    keys = {f.name: {"description": comments[f.full_name], **typed_form(f)[1]} for f in spec.fields}
    whole = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A twinrun job spec, version 1",
        "type": "object",
        "properties": keys | {"$schema": {"type": "string"}},
        "patternProperties": {"^x-": {"description": "Not read. It is a place for anchors."}},
        "additionalProperties": False,
        "anyOf": [{"required": ["command"]}, {"required": ["reference"]}],
    }
    return json.dumps(whole, indent=2) + "\n"


def put(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)


def main() -> None:
    with tempfile.TemporaryDirectory() as out:
        subprocess.check_call(
            [
                *(CONDA / "bin/protoc", f"-I{CONDA}/include", f"-I{ROOT}/proto"),
                *(f"--{kind}_out={out}" for kind in ("python", "pyi", "grpc")),
                f"--plugin=protoc-gen-grpc={CONDA}/bin/grpc_python_plugin",
                *(f"--descriptor_set_out={out}/all", "--include_imports", "--include_source_info"),
                *sorted(ROOT.glob("proto/twinrun/v1/*.proto")),
            ]
        )
        put(PACKAGE / "v1/__init__.py", '"""The gRPC stubs of twinrun.v1."""\n')
        for file in Path(out, "twinrun/v1").iterdir():
            if file.name.endswith("service_pb2_grpc.py") or "_grpc" not in file.name:
                put(PACKAGE / "v1" / file.name, file.read_text())
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(out, "all").read_bytes()).file
    pool, comments = descriptor_pool.DescriptorPool(), comments_of(files)
    for file in files:
        pool.Add(file)
    spec, *tops = (
        pool.FindMessageTypeByName(f"twinrun.v1.{name}")
        for name in ("JobSpec", "Report", "Job", "WorkerStatus")
    )
    done: set[str] = set()
    lines = [line for top in tops for line in classes(top, comments, done)]
    put(PACKAGE / "messages.py", "".join([HEADING, *lines, *options(spec)]))
    if "--check" not in sys.argv:
        put(SCHEMA, schema(spec, comments))
    elif SCHEMA.read_text() != schema(spec, comments):
        sys.exit(f"{SCHEMA} is stale. Run ./dev lint --fix, and commit it.")


if __name__ == "__main__":
    main()
