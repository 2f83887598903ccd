"""The part of the deterministic profile that is set inside the process.

It also notes what the script would have lacked without it. The worker sets the environment
variables: the hash seed and cuBLAS's workspace.
"""

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import faults, patches, places, run
from .patches import Function

_PLAN = run.CONFIG["plan"]
_ENFORCED = frozenset(name.removeprefix("SETTING_") for name in _PLAN["settings"])


class _SeededGenerator:
    """A global generator with the profile's seed, watched until the script seeds it itself."""

    def __init__(self, setting: str, read_state: Callable[[], object]) -> None:
        self.setting = setting
        self.read_state = read_state
        self.state = read_state()
        self.drawn = False

    def look(self, count_draws: bool) -> None:
        state = self.read_state()
        self.drawn |= count_draws and state != self.state
        self.state = state


# The GPUs' generators get the seed of torch's, and a script may seed them alone.
_GPU_SEED = "GPU_SEED"

_unseeded: dict[str, _SeededGenerator] = {}
_pinned_threads = 0


def _observe(kind: str, setting: str, **fields: str | int) -> None:
    run.observe(kind, setting=f"SETTING_{setting}", **fields)


def _called_by_torch() -> bool:
    """Whether the wrapper that asks, through a contained function, was called from torch."""
    return places.module_of(places.seeding_caller(sys._getframe(4))).startswith("torch.")


def _seed() -> int:
    """Ranks get different seeds, as they would with none."""
    rank = os.environ.get("RANK", "")
    return int(_PLAN["seed"] + (int(rank) if rank.isdecimal() else 0)) % 2**32


@faults.contained
def _around_library_import(starting: bool) -> None:
    # What a library draws as it is imported says nothing about the script.
    for generator in list(_unseeded.values()):
        generator.look(count_draws=starting)


@faults.contained
def _script_sets(setting: str) -> None:
    if setting == "TORCH_SEED" and (on_gpus := _unseeded.pop(_GPU_SEED, None)) is not None:
        on_gpus.look(count_draws=True)
        if setting in _unseeded:
            _unseeded[setting].drawn |= on_gpus.drawn
    generator = _unseeded.pop(setting, None)
    if setting == _GPU_SEED:
        if generator is None:
            return
        setting = generator.setting
    if _called_by_torch():
        return
    if generator is not None:
        generator.look(count_draws=True)
    if generator is not None and generator.drawn:
        _observe("UNSEEDED_DRAW", setting, **places.current_line())
    else:
        _observe("SETTING_OWN", setting)


def _noticing(setting: str) -> Callable[[Function], Function]:
    def make(original: Function) -> Function:
        def set_by_script(*args: Any, **kwargs: Any) -> Any:
            _script_sets(setting)
            return original(*args, **kwargs)

        return set_by_script

    return make


def _seed_generator(setting: str, owner: Any, seeder: str, state: Callable[[], object]) -> None:
    getattr(owner, seeder)(_seed())
    _unseeded[setting] = _SeededGenerator(setting, state)
    patches.wrap(owner, seeder, _noticing(setting))


def _seed_python(random: ModuleType) -> None:
    _seed_generator("PYTHON_SEED", random, "seed", random.getstate)


def _seed_numpy(random: ModuleType) -> None:
    def state() -> object:
        parts = random.get_state(legacy=False)["state"].values()
        return [part.tobytes() if hasattr(part, "tobytes") else part for part in parts]

    _seed_generator("NUMPY_SEED", random, "seed", state)


def _configure_torch(torch: ModuleType) -> None:
    global _pinned_threads
    from . import torch_private

    if "TORCH_SEED" in _ENFORCED:
        _seed_generator("TORCH_SEED", torch, "manual_seed", torch_private.generator_state)
        torch.random.manual_seed = torch.manual_seed
        _unseeded[_GPU_SEED] = _SeededGenerator("TORCH_SEED", torch_private.draws_on_gpus)
        for seeder in ("manual_seed", "manual_seed_all"):
            patches.wrap(torch.cuda, seeder, _noticing(_GPU_SEED))
    if "DETERMINISTIC_ALGORITHMS" in _ENFORCED:
        torch_private.use_deterministic_algorithms()
        patches.wrap(torch, "use_deterministic_algorithms", _noticing("DETERMINISTIC_ALGORITHMS"))
    if "CUDNN" in _ENFORCED:
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.benchmark = False
    if "THREADS" in _ENFORCED:
        # This also stops MKL from choosing a count for each call.
        _pinned_threads = torch.get_num_threads()
        torch.set_num_threads(_pinned_threads)


def _after_fork() -> None:
    """Python reseeds `random` in a forked child, and CUDA cannot be used there."""
    for name in ("PYTHON_SEED", _GPU_SEED):
        _unseeded.pop(name, None)


def enforce() -> None:
    if "PYTHON_SEED" in _ENFORCED:
        patches.when_imported("random", _seed_python)
    if "NUMPY_SEED" in _ENFORCED:
        patches.when_imported("numpy.random", _seed_numpy)
    if _ENFORCED:
        patches.when_imported("torch", _configure_torch)
        patches.import_listeners.append(_around_library_import)
        os.register_at_fork(after_in_child=_after_fork)


def report_draws() -> None:
    """Notes each generator that has been drawn from on the profile's seed alone."""
    for generator in list(_unseeded.values()):
        generator.look(count_draws=True)
        if generator.drawn:
            _observe("UNSEEDED_DRAW", generator.setting)


def report_changes(torch: ModuleType) -> None:
    """Reads the settings back, and notes those that the script has changed."""
    cudnn = torch.backends.cudnn
    holds = {
        "DETERMINISTIC_ALGORITHMS": torch.are_deterministic_algorithms_enabled()
        and (_PLAN["lenient"] or not torch.is_deterministic_algorithms_warn_only_enabled()),
        "CUDNN": cudnn.deterministic and not cudnn.benchmark,
    }
    for setting, held in holds.items():
        if setting in _ENFORCED and not held:
            _observe("SETTING_UNDONE", setting)
    if _pinned_threads and torch.get_num_threads() != _pinned_threads:
        _observe("SETTING_OWN", "THREADS")
