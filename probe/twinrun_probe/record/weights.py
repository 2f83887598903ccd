"""The SHA-256 of a model's weights: of the row-major bytes of its saved tensors, end to end."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from twinrun_probe.link import Link

from .entries import Tensors


class Weights(NamedTuple):
    """An `IndexedModel` of evidence.proto, with which a weights file can be checked later."""

    label: str
    sha256: str
    tensors: list[dict[str, object]]


def index(models: Iterable[Weights]) -> str:
    return json.dumps({"models": [model._asdict() for model in models]}, separators=(",", ":"))


def read(link: Link, reader: Tensors, label: str, tensors: Iterable[tuple[str, object]]) -> Weights:
    """Also reports the first tensor that holds NaN, since a match of NaNs says little."""
    import hashlib

    digest = hashlib.sha256()
    seen_nan = False
    listed: list[dict[str, object]] = []
    first_names: dict[int, str] = {}
    for name, tensor in tensors:
        for part in reader.host_parts(name, tensor):
            key = part.name.removeprefix(label + ".")
            listed.append({"name": key, "dtype": part.dtype, "shape": part.shape})
            if part.name == name and first_names.setdefault(id(tensor), key) != key:
                listed[-1]["tied_to"] = first_names[id(tensor)]
            digest.update(part.data)
            if not seen_nan and (seen_nan := reader.has_nan(part)):
                link.observe("NAN_WEIGHTS", subject=name)
    return Weights(label, digest.hexdigest(), listed)
