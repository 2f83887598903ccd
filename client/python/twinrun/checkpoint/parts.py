"""The state of models, optimizers and whatever else has a `state_dict`."""

import sys
from typing import Any

import torch
from torch import Tensor, nn

_WRAPPERS = {
    "DataParallel": "module",
    "DistributedDataParallel": "module",
    "OptimizedModule": "_orig_mod",
}


def unwrap(module: nn.Module) -> nn.Module:
    while (inner := _WRAPPERS.get(type(module).__name__)) is not None:
        module = getattr(module, inner)
    return module


def _is_sharded(value: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(value, module.DTensor)


def plain(value: Any) -> Any:
    """Replaces sharded tensors with whole ones, and NumPy values with plain. Call on all ranks."""
    if _is_sharded(value):
        return value.full_tensor()
    if type(value).__module__ == "numpy":
        return torch.as_tensor(value) if value.ndim else value.item()
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    if not isinstance(value, dict):
        return value
    copy = value.copy()
    for key, item in value.items():
        copy[key] = plain(item)
    if hasattr(value, "_metadata"):  # The versions of a model's layers.
        copy._metadata = value._metadata  # type: ignore[attr-defined]
    return copy


def _sharded_like(template: Any, value: Any) -> Any:
    if not (_is_sharded(template) and isinstance(value, Tensor) and value.shape == template.shape):
        return value
    module = sys.modules["torch.distributed.tensor"]
    return module.distribute_tensor(value, template.device_mesh, template.placements)


def get(part: Any) -> Any:
    return plain((unwrap(part) if isinstance(part, nn.Module) else part).state_dict())


def put(part: Any, state: Any) -> None:
    if isinstance(part, nn.Module):
        part = unwrap(part)
        for name, template in part.state_dict().items():
            if name in state:
                state[name] = _sharded_like(template, state[name])
    elif isinstance(part, torch.optim.Optimizer):
        parameters = [tensor for group in part.param_groups for tensor in group["params"]]
        for index, kept in state.get("state", {}).items():
            if isinstance(index, int) and index < len(parameters):
                kept.update({key: _sharded_like(parameters[index], v) for key, v in kept.items()})
    part.load_state_dict(state)


def get_local(module: nn.Module, *, with_buffers: bool) -> dict[str, Any]:
    """Returns the gradients, and the buffers that `state_dict` omits (all, `with_buffers`)."""
    module = unwrap(module)
    saved = () if with_buffers else module.state_dict().keys()
    gradients = {name: p.grad for name, p in module.named_parameters() if p.grad is not None}
    buffers = {name: tensor for name, tensor in module.named_buffers() if name not in saved}
    return {
        kind: {name: plain(tensor).detach().cpu() for name, tensor in tensors.items()}
        for kind, tensors in (("gradients", gradients), ("buffers", buffers))
    }


def put_local(module: nn.Module, state: dict[str, Any]) -> None:
    module = unwrap(module)
    for name, parameter in module.named_parameters():
        if (gradient := state["gradients"].get(name)) is not None:
            parameter.grad = _sharded_like(parameter, gradient.to(parameter.device))
    for name, buffer in module.named_buffers():
        if (saved := state["buffers"].get(name)) is not None and saved.shape == buffer.shape:
            buffer.detach().copy_(_sharded_like(buffer, saved))
