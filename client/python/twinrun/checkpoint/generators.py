"""The state of random number generators, in a form that loads with `weights_only=True`."""

import random
import sys
from collections.abc import Mapping
from typing import Any

State = dict[str, Any]


def _is_numpy(thing: object) -> bool:
    module = sys.modules.get("numpy.random")
    return module is not None and isinstance(thing, (module.Generator, module.RandomState))


def _is_torchs(thing: object) -> bool:
    return "torch" in sys.modules and isinstance(thing, sys.modules["torch"].Generator)


def is_generator(thing: object) -> bool:
    return isinstance(thing, random.Random) or _is_torchs(thing) or _is_numpy(thing)


def _as_lists(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _as_lists(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def _get(generator: Any) -> Any:
    if _is_torchs(generator):
        # Use a list, because a framework may move each tensor of its checkpoint to a device.
        return generator.get_state().tolist()
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if hasattr(generator, "get_state"):
        return _as_lists(generator.get_state(legacy=False))
    return _as_lists(generator.bit_generator.state)


def _set(generator: Any, state: Any) -> None:
    if _is_torchs(generator):
        torch = sys.modules["torch"]
        generator.set_state(torch.tensor(state, dtype=torch.uint8, device="cpu"))
    elif hasattr(generator, "setstate"):
        generator.setstate((state[0], tuple(state[1]), state[2]))
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


class Generators:
    """The global generators of Python, NumPy, torch and each GPU, and those the script names."""

    def __init__(self, own: Mapping[str, object]) -> None:
        self.own = dict(own)

    def _all(self) -> dict[str, object]:
        found: dict[str, object] = {"random": random}
        if torch := sys.modules.get("torch"):
            found["torch"] = torch.default_generator
        if "numpy.random" in sys.modules:
            found["numpy.random"] = sys.modules["numpy.random"]
        if torch and torch.cuda.is_initialized():
            found |= {f"cuda:{i}": gpu for i, gpu in enumerate(torch.cuda.default_generators)}
        return found | {f"own:{name}": generator for name, generator in self.own.items()}

    def get(self) -> State:
        return {name: _get(generator) for name, generator in self._all().items()}

    def get_for_checkpoint(self) -> State:
        """cuDNN keeps the dropout of recurrent layers in a state that cannot be saved. A restart
        seeds that anew, so this has the unbroken run do the same.
        """
        for name, generator in self._all().items():
            if name.startswith("cuda:"):
                _set(generator, _get(generator))
        return self.get()

    def set(self, state: State) -> None:
        if "numpy.random" in state:
            __import__("numpy.random")
        if "cuda:0" in state and (torch := sys.modules.get("torch")) and torch.cuda.is_available():
            torch.cuda.init()
        for name, generator in self._all().items():
            # Setting a GPU's generator, even to its own state, seeds cuDNN's dropout anew.
            if name in state and not (name.startswith("cuda:") and _get(generator) == state[name]):
                _set(generator, state[name])
