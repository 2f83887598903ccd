"""Makes Lightning's own checkpoints resume exactly: `Trainer(callbacks=[ExactResume()])`."""

import sys
from typing import TYPE_CHECKING, Any

from . import loaders, zips
from .surroundings import Surroundings

# A trainer takes only callbacks from the package that it came from.
if not TYPE_CHECKING and "pytorch_lightning" in sys.modules and "lightning" not in sys.modules:
    from pytorch_lightning import Callback
else:
    from lightning.pytorch import Callback

_KEY = "twinrun"


class ExactResume(Callback):  # type: ignore[misc]
    """Adds generators, the training loaders' positions and pending gradients to each checkpoint.

    Keywords name the script's own generators.
    """

    def __init__(self, **generators: object) -> None:
        self._surroundings = Surroundings(generators)
        self._followed: list[object] = []
        self._loaded: dict[str, Any] | None = None
        self._after_batch: dict[str, Any] = {}

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        # A weights-only checkpoint has no optimizer states, and training cannot resume from it.
        if "optimizer_states" in checkpoint:
            ranks = self._surroundings.gather({"model": pl_module})
            checkpoint[_KEY] = {"version": zips.VERSION, "ranks": ranks}

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        self._loaded = zips.readable(checkpoint[_KEY]) if _KEY in checkpoint else None

    def _follow(self, trainer: Any) -> None:
        loop = trainer.fit_loop
        current = [found for found in loop._combined_loader.flattened if loaders.is_loader(found)]
        new = [found for found in current if not any(found is known for known in self._followed)]
        for number, loader in enumerate(current):
            if any(loader is found for found in new):
                self._surroundings.follow(f"loader{number}", loader)
        self._followed = current
        if new:
            # Lightning made this epoch's iterator before the loader was followed, so make it again.
            iter(loop._data_fetcher)

    def _undo_draws_of_skipping(self, loop: Any) -> None:
        """Undoes the seed that Lightning draws by starting a validation loader only to skip it."""
        generators = self._surroundings.generators

        def skip() -> None:
            del loop.increment_progress_to_evaluation_end
            before = generators.get()
            loop.increment_progress_to_evaluation_end()
            generators.set(before)

        loop.increment_progress_to_evaluation_end = skip

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._follow(trainer)
        if self._loaded is not None:
            progress = trainer.fit_loop.epoch_loop.batch_progress.current
            mid_epoch = 0 < progress.processed < trainer.num_training_batches
            model = {"model": pl_module}
            self._surroundings.restore(self._loaded["ranks"], model, mid_epoch=mid_epoch)
            self._loaded = None
            self._undo_draws_of_skipping(trainer.fit_loop.epoch_loop.val_loop)
            self._after_batch = self._surroundings.generators.get()

    def on_train_epoch_start(self, trainer: Any, pl_module: Any) -> None:
        self._follow(trainer)

    def on_train_batch_end(self, trainer: Any, pl_module: Any, *_: Any) -> None:
        if trainer.enable_validation:
            self._after_batch = self._surroundings.generators.get()

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        # Lightning may skip a validation when it resumes, so training must not depend on its draws.
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._surroundings.generators.set(self._after_batch)
