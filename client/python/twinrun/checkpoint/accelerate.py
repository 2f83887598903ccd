"""Makes Accelerate's `save_state` and `load_state` resume exactly: `ExactResume(accelerator)`."""

from typing import Any

from . import zips
from .surroundings import Surroundings


class ExactResume:
    """Adds generators, the prepared loaders' positions and pending gradients to each saved state.

    Create it after `prepare`. A restored loader continues where it was, so `skip_first_batches` is
    not needed, and does nothing to that loader. Keywords name the script's own generators.
    """

    def __init__(self, accelerator: Any, **generators: object) -> None:
        if not accelerator._models:
            raise ValueError(
                "nothing has been prepared yet. Call this after accelerator.prepare()."
            )
        self._models = {f"model{i}": model for i, model in enumerate(accelerator._models)}
        self._surroundings = Surroundings(generators)
        self._restored = False
        followed = list(accelerator._dataloaders)
        for number, loader in enumerate(followed):
            self._surroundings.follow(f"loader{number}", loader)
            # A script that counts its own steps treats an epoch's last batch as the epoch's end.
            self._surroundings.loaders[f"loader{number}"].rolls_over = True
        skip = accelerator.skip_first_batches

        def skip_first_batches(dataloader: Any, num_batches: int = 0) -> Any:
            for loader, known in zip(followed, self._surroundings.loaders.values(), strict=True):
                if self._restored and loader is dataloader:
                    known.rolls_over = num_batches == 0
                    return dataloader
            return skip(dataloader, num_batches)

        accelerator.skip_first_batches = skip_first_batches
        accelerator.register_for_checkpointing(self)

    @property
    def epoch(self) -> int:
        """How many passes over the first prepared loader have ended."""
        loader = self._surroundings.loaders["loader0"]
        return loader.epoch + loader.is_at_end()

    def state_dict(self) -> dict[str, Any]:
        return {"version": zips.VERSION, "ranks": self._surroundings.gather(self._models)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._surroundings.restore(zips.readable(state)["ranks"], self._models)
        self._restored = True
