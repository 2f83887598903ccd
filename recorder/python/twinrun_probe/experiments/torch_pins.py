"""The pins that change how torch runs operators."""

from typing import Any

import torch

from .. import lifetime, patches, places, torch_private
from ..operator_facts import facts


def deterministic_algorithms() -> None:
    def apply(*_args: object, **_kwargs: object) -> None:
        torch_private.use_deterministic_algorithms(warn_only=True)
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.benchmark = False

    apply()
    # That would take uninitialised memory away too, which is another suspect.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    patches.wrap(torch, "use_deterministic_algorithms", lambda _: lambda *a, **k: apply())


def one_thread() -> None:
    torch.set_num_threads(1)
    patches.wrap(torch, "set_num_threads", lambda original: lambda _count: original(1))


class _ZeroFill(torch_private.OperatorMode):
    def __init__(self, file: str, line: int) -> None:
        super().__init__()
        self._place = {"file": file, "line": line}

    def call(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        result = operator(*args, **kwargs)
        if facts(operator).allocates and places.current_line() == self._place:
            result.zero_()
        return result


def enter_for_good(mode: torch_private.OperatorMode) -> None:
    """For the main thread and the processes that it forks."""
    mode.enter()
    # A mode must not outlive the interpreter. The last to be entered is left first.
    lifetime.end_listeners.insert(0, lambda _failed: mode.leave())


def zero_fill(file: str, line: int) -> None:
    enter_for_good(_ZeroFill(file, line))
