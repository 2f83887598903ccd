"""Writes an operator and its inputs as a script that needs nothing but torch."""

import base64
import inspect
import io
import os
from typing import Any

import torch
from torch import Tensor

from twinrun_probe.frameworks.torch.operator_facts import Facts
from twinrun_probe.link import Link

_MAX_BYTES = 128 << 20

_SCRIPT = '''\
"""Runs one operator many times on the same inputs, and counts the different results.

The inputs are at the end of this file. They come from a training run, so they may hold its data.
"""

import base64
import ctypes
import io
import sys

import torch

OPERATOR = torch.ops.{operator}
PLACE = {place!r}
CALLS = 100


def result(data):
    tensors = torch.load(io.BytesIO(data), weights_only=True)
    returned = OPERATOR({arguments})
    found = list(returned)[:{results}] if isinstance(returned, (list, tuple)) else [returned]
    found = [t for t in found + tensors if isinstance(t, torch.Tensor)]
    dense = [t.to_dense().cpu().resolve_conj().contiguous().flatten() for t in found]
    return b"".join(ctypes.string_at(t.data_ptr(), t.nbytes) for t in dense)


def main():
    torch.set_num_threads({threads})
    torch.use_deterministic_algorithms({deterministic}, warn_only=True)
    data = base64.b64decode(INPUTS)
    distinct = len({{hash(result(data)) for _ in range(CALLS)}})
    print(f"{{OPERATOR}} of {{PLACE}}: {{distinct}} distinct results in {{CALLS}} calls")
    return 1 if distinct > 1 else 0


INPUTS = """
{inputs}"""

if __name__ == "__main__":
    sys.exit(main())
'''


def _source(value: Any, tensors: list[Tensor]) -> str:
    if isinstance(value, Tensor):
        # A view would bring the whole of its storage along.
        tensors.append(value.detach().clone())
        return f"tensors[{len(tensors) - 1}]"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(_source(item, tensors) for item in value)}]"
    if isinstance(value, torch.device):
        return f"torch.device({str(value)!r})"
    return f"float({repr(value)!r})" if isinstance(value, float) else repr(value)


def save(link: Link, line: str, known: Facts, args: Any, kwargs: dict[str, Any]) -> None:
    """Replaces the one saved before. The worker sends it once the run is over."""
    tensors: list[Tensor] = []
    arguments = [_source(value, tensors) for value in args]
    arguments += [f"{name}={_source(value, tensors)}" for name, value in kwargs.items()]
    data = io.BytesIO()
    inspect.unwrap(torch.save)(tensors, data)
    if data.tell() > _MAX_BYTES:
        limit = f"the operator's inputs are over the reproducer's limit of {_MAX_BYTES >> 20} MiB"
        link.observe("REPLAY_FAULT", detail=limit)
        return
    text = _SCRIPT.format(
        operator=known.name,
        place=line,
        arguments=", ".join(arguments),
        results=known.results or "",
        threads=torch.get_num_threads(),
        deterministic=torch.are_deterministic_algorithms_enabled(),
        inputs=base64.encodebytes(data.getvalue()).decode(),
    )
    path = os.path.join(link.folder, "reproducer")
    with open(f"{path}.{os.getpid()}", "w", encoding="utf-8", errors="replace") as file:
        file.write(text)
    os.replace(file.name, path)
