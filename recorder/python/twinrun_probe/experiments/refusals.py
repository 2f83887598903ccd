"""Lets operators with no deterministic implementation run, and lists them."""

import warnings
from typing import Any

import torch

from .. import faults, patches, places, run, torch_private
from ..operator_facts import facts
from ..operator_places import Places
from ..patches import Function
from .torch_pins import enter_for_good

_REFUSAL = " does not have a deterministic implementation"

_listed: set[str] = set()


def allow() -> None:
    def make(original: Function) -> Function:
        return lambda mode, **_: original(mode, warn_only=True)

    if torch.are_deterministic_algorithms_enabled():
        torch_private.set_strictness(warn_only=True)
    patches.wrap(torch, "use_deterministic_algorithms", make)
    _note_warnings()


def _kernel(message: object) -> str | None:
    name, refused, _ = str(message).partition(_REFUSAL)
    return name if refused else None


class _Lister(torch_private.OperatorMode):
    """Asks strictly first. A mere warning from a backward pass comes too late to have a line."""

    def __init__(self) -> None:
        super().__init__()
        self._places = Places()
        self._find = faults.contained(self._places.find)

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if self._places.makes_node():
            self._find()
        if facts(operator).unseen:
            return operator(*args, **kwargs)
        torch_private.set_strictness(warn_only=False)
        try:
            return operator(*args, **kwargs)
        except RuntimeError as error:
            if (kernel := _kernel(error)) is None:
                raise
        finally:
            torch_private.set_strictness(warn_only=True)
        _listed.add(kernel)
        if (place := self._find()) is not None:
            where = {"file": place.file, "line": place.line, "detail": place.module}
            run.observe("REFUSED_OPERATOR", subject=kernel, **where)  # type: ignore[arg-type]
        return operator(*args, **kwargs)


def list_all() -> None:
    enter_for_good(_Lister())


def _note_warnings() -> None:
    """Even beside the lister, other threads and checks that come before dispatch only warn."""

    def make(original: Function) -> Function:
        def show(message: object, *args: Any, **kwargs: Any) -> None:
            if (kernel := _kernel(message)) is None:
                original(message, *args, **kwargs)
            elif kernel not in _listed:
                _listed.add(kernel)
                run.observe("REFUSED_OPERATOR", subject=kernel, **places.current_line())

        return show

    patches.wrap(warnings, "showwarning", make)
    warnings.filterwarnings("always", f".*{_REFUSAL}")
