"""Makes the Transformers Trainer's own checkpoints resume exactly: `ExactResume(trainer)`."""

import functools
from pathlib import Path
from typing import Any

import transformers.trainer

from . import files, ranks, zips
from .generators import State
from .surroundings import Surroundings

_FILE = "twinrun.pt"


class ExactResume:
    """Adds generators and the training loader's position to each checkpoint.

    By itself, the Trainer makes a restart's first batches before it restores the generators, so
    random masking or augmentation differs. Make this before `train`. Keywords name generators of
    the script's own.
    """

    def __init__(self, trainer: Any, **generators: object) -> None:
        self._surroundings = Surroundings(generators)
        self._loader: object = None
        self._loaded: list[State] | None = None
        self._resumed = False
        # The Trainer has no callbacks at these points, so its functions are wrapped.
        for owner, name, change in (
            (trainer, "get_train_dataloader", self._follow),
            (trainer, "_save_rng_state", self._save),
            (trainer, "_load_optimizer_and_scheduler", self._load),
            (trainer, "_load_rng_state", self._restore_between_epochs),
            (trainer, "_evaluate", self._undo_draws),
            (transformers.trainer, "skip_first_batches", self._restore_within_epoch),
        ):
            setattr(owner, name, functools.partial(change, getattr(owner, name)))

    def _follow(self, original: Any) -> Any:
        self._loader = original()
        self._surroundings.follow("loader", self._loader)
        return self._loader

    def _save(self, original: Any, folder: str) -> None:
        original(folder)
        state = {"ranks": self._surroundings.gather({})}
        ranks.on_main(lambda: zips.write(Path(folder, _FILE), state, files.save))

    def _load(self, original: Any, folder: str | None) -> None:
        original(folder)
        # A checkpoint saved without ExactResume resumes in the Trainer's usual way.
        self._resumed = folder is not None and Path(folder, _FILE).exists()
        self._loaded = (
            zips.read(Path(folder or "", _FILE), files.load)["ranks"] if self._resumed else None
        )

    def _restore(self, *, mid_epoch: bool) -> None:
        if self._loaded is not None:
            self._surroundings.restore(self._loaded, {}, mid_epoch=mid_epoch)
            self._loaded = None

    def _restore_between_epochs(self, original: Any, folder: str) -> None:
        if not self._resumed:
            original(folder)
        self._restore(mid_epoch=False)

    def _restore_within_epoch(self, original: Any, loader: Any, *args: Any, **kwargs: Any) -> Any:
        if self._loaded is None or loader is not self._loader:
            return original(loader, *args, **kwargs)
        self._restore(mid_epoch=True)
        return loader

    def _undo_draws(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        """A restart may skip an evaluation, so training must not depend on its draws."""
        before = self._surroundings.generators.get()
        try:
            return original(*args, **kwargs)
        finally:
            self._surroundings.generators.set(before)
