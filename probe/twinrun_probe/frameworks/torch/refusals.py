"""Lets operators with no deterministic implementation run, and keeps all others strict.

torch's own `warn_only=True` will not do. With it, torch picks cuDNN's attention, and lets the
backward pass of its other fused attention race.
"""

import warnings
from typing import Any

import torch
from torch.nn import functional as F

from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.link import contained
from twinrun_probe.session import Session

from . import private
from .models.registry import Registry
from .operator_facts import facts
from .operator_lines import OperatorLine, OperatorLines

_REFUSAL = " does not have a deterministic implementation"


def _kernel(message: object) -> str | None:
    name, refused, _ = str(message).partition(_REFUSAL)
    return name if refused else None


def _strictly(original: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or not torch.are_deterministic_algorithms_enabled():
            return original(*args, **kwargs)
        private.set_strictness(warn_only=False)
        try:
            return original(*args, **kwargs)
        finally:
            private.set_strictness(warn_only=True)

    return call


class Refusals(private.OperatorMode):
    """As a mode, it tries each operator strictly, since a warning comes too late to have a line."""

    def __init__(self, session: Session, registry: Registry) -> None:
        super().__init__()
        self.link, self._user_code = session.link, session.user_code
        self._lines = OperatorLines(session.user_code, registry)
        self._listed: set[str] = set()

    def allow(self) -> None:
        def lenient(original: Function) -> Function:
            return lambda mode, **_: original(mode, warn_only=True)

        if torch.are_deterministic_algorithms_enabled():
            private.set_strictness(warn_only=True)
        patches.wrap(torch, "use_deterministic_algorithms", lenient)
        # This picks its kernel before any mode sees it.
        attention = patches.wrap(F, "scaled_dot_product_attention", _strictly)
        private.hide_from_compiler(attention)
        # Other threads, and checks that precede dispatch, escape the mode and only warn.
        patches.wrap(warnings, "showwarning", self._warning)
        warnings.filterwarnings("always", f".*{_REFUSAL}")

    def _warning(self, original: Function) -> Function:
        def show(message: object, *args: Any, **kwargs: Any) -> None:
            if (kernel := _kernel(message)) is None:
                original(message, *args, **kwargs)
            elif kernel not in self._listed:
                self._listed.add(kernel)
                line = self._user_code.current_line()
                self.link.observe("REFUSED_OPERATOR", subject=kernel, **line)

        return show

    @contained
    def _find(self) -> OperatorLine | None:
        return self._lines.find()

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if self._lines.makes_node():
            self._find()
        if facts(operator).unseen or not torch.are_deterministic_algorithms_enabled():
            return operator(*args, **kwargs)
        private.set_strictness(warn_only=False)
        try:
            return operator(*args, **kwargs)
        except RuntimeError as error:
            if (kernel := _kernel(error)) is None:
                raise
        finally:
            private.set_strictness(warn_only=True)
        self._listed.add(kernel)
        if (found := self._find()) is not None:
            file, line, module, _ = found
            self.link.observe(
                "REFUSED_OPERATOR", subject=kernel, file=file, line=line, detail=module
            )
        return operator(*args, **kwargs)
