"""The state that checkpoints usually leave out. Each rank has its own."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from . import parts, ranks
from .generators import Generators, State
from .loaders import FollowedLoader


class Surroundings:
    """Generators, loaders' positions, pending gradients, and buffers."""

    def __init__(self, generators: Mapping[str, object] | None = None) -> None:
        self.generators = Generators(generators or {})
        self.loaders: dict[str, FollowedLoader] = {}

    def follow(self, name: str, loader: Any) -> None:
        self.loaders[name] = FollowedLoader(loader, self.generators, name)

    def gather(self, modules: Mapping[str, nn.Module]) -> list[State]:
        """Returns one state for each rank, on rank 0. All ranks must call this."""
        local = {
            name: parts.get_local(module, with_buffers=ranks.rank() > 0)
            for name, module in modules.items()
        }
        loaders = {name: parts.plain(loader.state()) for name, loader in self.loaders.items()}
        own = {
            "generators": self.generators.get_for_checkpoint(),
            "loaders": loaders,
            "modules": local,
        }
        return ranks.gather(own)

    def restore(
        self, gathered: list[State], modules: Mapping[str, nn.Module], *, mid_epoch: bool = True
    ) -> None:
        state = ranks.own(gathered)
        for name, module in modules.items():
            parts.put_local(module, state["modules"][name])
        for name, loader in self.loaders.items():
            if name in state["loaders"]:
                loader.restore(state["loaders"][name], mid_epoch=mid_epoch)
        self.generators.set(state["generators"])
