"""Trains one workload while the recorder and its peers take turns. Run it under `twinrun check`.

For each step it prints, as JSON, the whole time and the time outside the three parts that are the
training itself: the model's forward, the autograd engine and the optimizer's arithmetic.
"""

import contextlib
import hashlib
import json
import random
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import xxhash
from opguard.tracer.xor_signature import xor_signature
from torch import Tensor, nn
from workloads import WORKLOADS

from twinrun_probe.frameworks.torch.paused import without_probe

WARM_UP_STEPS = 3

# What each peer does with each tensor after the step.
PEERS: dict[str, Callable[[Tensor], object]] = {
    "hashlib.sha256": lambda tensor: hashlib.sha256(tensor.detach().numpy().data).digest(),
    "xxhash": lambda tensor: xxhash.xxh3_128_digest(tensor.detach().numpy().data),
    "torch.hash_tensor": torch.hash_tensor,
    "OpGuard's XOR": lambda tensor: xor_signature(tensor, regional=4, by="words"),
    "read once (sum)": torch.sum,
}


class Trainer:
    def __init__(self, name: str) -> None:
        torch.manual_seed(0)
        workload = WORKLOADS[name]()
        self._inside = 0.0
        self._batch = workload.batch
        self._model = workload.model
        self._model.forward = self._timed(self._model.forward)
        autograd: Any = torch.autograd
        autograd._engine_run_backward = self._timed(autograd._engine_run_backward)
        kind = type("Timed", (workload.optimizer,), {"step": self._timed(workload.optimizer.step)})
        self._optimizer = kind(self._model.parameters(), **workload.options)
        self._loss = self._timed(nn.functional.cross_entropy)

    def _timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any, **kwargs: Any) -> Any:
            start = time.perf_counter()
            result = function(*args, **kwargs)
            self._inside += time.perf_counter() - start
            return result

        return timed

    def state(self) -> list[Tensor]:
        """Gradients, parameters, buffers and optimizer state."""
        parameters = list(self._model.parameters())
        kept = [tensor for state in self._optimizer.state.values() for tensor in state.values()]
        gradients = [tensor.grad for tensor in parameters if tensor.grad is not None]
        return [*gradients, *parameters, *self._model.buffers(), *kept]

    def step(self, digest: Callable[[Tensor], object] | None) -> tuple[float, float]:
        inputs, targets = self._batch()
        self._optimizer.zero_grad()
        self._inside, start = 0.0, time.perf_counter()
        loss = self._loss(self._model(inputs), targets)
        loss.backward()
        self._optimizer.step()
        if digest is not None:
            with torch.no_grad():
                for tensor in self.state():
                    digest(tensor)
        whole = time.perf_counter() - start
        return whole, whole - self._inside

    def turn(self, contender: str, steps: int) -> list[tuple[float, float]]:
        with contextlib.ExitStack() as stack:
            if contender != "twinrun":
                stack.enter_context(without_probe())
            return [self.step(PEERS.get(contender)) for _ in range(steps)]


def main() -> None:
    """Its arguments are the workload, and either "light" or the rounds and the steps of a turn."""
    trainer = Trainer(sys.argv[1])
    trainer.turn("twinrun", WARM_UP_STEPS)
    if sys.argv[2] == "light":
        turns = [("bare", 2), ("twinrun", 16), ("bare", 2)]
    else:
        order, names = random.Random(0), ["bare", "twinrun", *PEERS]
        rounds = (order.sample(names, len(names)) for _ in range(int(sys.argv[2])))
        turns = [(name, int(sys.argv[3])) for shuffled in rounds for name in shuffled]
    times: dict[str, list[tuple[float, float]]] = {name: [] for name, _ in sorted(turns)}
    for name, steps in turns:
        times[name] += trainer.turn(name, steps)
    print(json.dumps({"bytes": sum(t.nbytes for t in trainer.state()), "times": times}))


if __name__ == "__main__":
    main()
