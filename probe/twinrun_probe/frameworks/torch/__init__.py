"""PyTorch. This module runs as Python starts, and all others of the folder only once torch has."""

import functools
import sys
from typing import Any

from twinrun_probe.interpreter.patches import Function
from twinrun_probe.process.failures import Failures
from twinrun_probe.session import Session
from twinrun_probe.steps.saves import Saves


def _loading(session: Session, original: Function) -> Function:
    """The loader reports a failure of its workers itself, and they often abort as they end."""

    def _worker_loop(*args: Any, **kwargs: Any) -> Any:
        session.part(Failures).say_could_train(False)
        return original(*args, **kwargs)

    return _worker_loop


def _joining(session: Session, original: Function) -> Function:
    """The worker needs the number of ranks, since a launcher may have started only some."""

    def init_process_group(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        group = sys.modules["torch.distributed"]
        try:
            if group.get_backend() != "fake":
                session.say_hello(rank=group.get_rank(), world_size=group.get_world_size())
        except Exception as error:
            session.link.fail(error)
        return result

    return init_process_group


def _passing(session: Session, original: Function) -> Function:
    def pass_tensor(*args: Any, **kwargs: Any) -> Any:
        session.is_stage = True
        return original(*args, **kwargs)

    return pass_tensor


def prepare(session: Session) -> None:
    """Wraps the functions of which other modules take copies before torch has finished loading."""
    wrap = session.imports.wrap
    wrap("torch.utils.data._utils.worker", "_worker_loop", functools.partial(_loading, session))
    joining = functools.partial(_joining, session)
    wrap("torch.distributed.distributed_c10d", "init_process_group", joining)
    for name in ("irecv", "isend", "recv", "send"):
        wrap("torch.distributed.distributed_c10d", name, functools.partial(_passing, session))
    saving = session.part(Saves).saving(lambda tensors, filename, *_, **__: (filename, tensors))
    wrap("safetensors.torch", "save_file", saving, required=True)
