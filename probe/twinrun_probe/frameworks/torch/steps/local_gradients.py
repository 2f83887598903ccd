"""Reads a rank's own gradients before the ranks average them.

After that, one rank's difference is every rank's, and nothing would show where it began.
"""

import functools
from typing import Any

import torch
from torch import Tensor, nn

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.boundary import unseen
from twinrun_probe.interpreter.patches import Function

from .loop import Loops


class LocalGradients:
    def __init__(self, loops: Loops) -> None:
        self.link, self._loops = loops.session.link, loops
        # By the backward pass: the tensors and gradients that are to be read together at its end.
        self._waiting: dict[int, tuple[list[Tensor], list[Tensor]]] = {}
        # Whether a DDP may write the averages over the gradients before the pass has ended.
        self._in_buckets = False

    def install(self) -> None:
        self._loops.model_listeners.append(self._follow)
        imports = self._loops.session.imports
        imports.wrap(private.FSDP_GROUPS_MODULE, "foreach_reduce", self._reducing)

    def _follow(self, called: nn.Module, tensors: list[Tensor]) -> None:
        """These hooks run before those with which DDP starts to average."""
        if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            return
        for wrapper in map(vars, private.parts_of(called).values()):
            self._in_buckets |= any(map(wrapper.get, ("gradient_as_bucket_view", "static_graph")))
        for tensor in tensors:
            plain = type(tensor) is nn.Parameter and tensor.requires_grad
            if plain and not private.has_accumulation_hook(tensor, self._accumulated):
                tensor.register_post_accumulate_grad_hook(self._accumulated)

    @unseen
    def _read(self, tensors: list[Tensor], gradients: list[Tensor]) -> None:
        if not self._loops.reader.gpus.is_capturing():
            self._loops.stepping().add_local_gradients(tensors, gradients)

    def _read_waiting(self, backward: int) -> None:
        self._read(*self._waiting.pop(backward))

    @unseen
    def _accumulated(self, tensor: Tensor) -> None:
        if (gradient := tensor.grad) is None:
            return None
        # FSDP frees a unit's whole gradient once it is reduced, and waiting would keep them all.
        if gradient.is_cpu or self._in_buckets or private.is_shard(tensor):
            return self._read([tensor], [gradient])
        # A GPU is spared a launch for each. DDP hands the averages back in a later callback.
        backward = private.backward_number()
        tensors, gradients = self._waiting.setdefault(backward, ([], []))
        tensors.append(tensor)
        gradients.append(gradient)
        if len(tensors) == 1:
            private.after_backward(functools.partial(self._read_waiting, backward))
        return None

    @unseen
    def _before_reducing(self, shards: list[Any], gradients: list[Tensor]) -> None:
        self._read([shard.sharded_param for shard in shards], list(gradients))

    def _reducing(self, original: Function) -> Function:
        def foreach_reduce(shards: Any, gradients: Any, *args: Any, **kwargs: Any) -> Any:
            if not torch.compiler.is_compiling():
                self._before_reducing(shards, gradients)
            return original(shards, gradients, *args, **kwargs)

        return foreach_reduce
