"""changed.py FORM [dump], or changed.py compare: a small GPT with GELU in that form.

With `dump`, msprobe records each call of torch. `compare` has it compare the two forms' records.
"""

import sys
from pathlib import Path

STEPS = 10


def compare() -> None:
    from msprobe.pytorch.compare.pt_compare import pt_compare

    for step in range(STEPS):
        first, second = (
            next(Path(f"{form}/step{step}").rglob("dump.json")) for form in ("none", "tanh")
        )
        stack = second.with_name("stack.json")
        paths = {"npu_path": second, "bench_path": first, "stack_path": stack}
        pt_compare({name: str(path) for name, path in paths.items()}, f"compared/{step}")


def train(form: str, *, dumps: bool) -> None:
    import torch
    from torch import nn
    from workloads import Gpt

    torch.manual_seed(0)
    model = Gpt(vocab=512, width=96, depth=4, context=64)
    for block in model.blocks.layers:
        block.activation = nn.GELU(form)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    debugger = None
    if dumps:
        from msprobe.pytorch import PrecisionDebugger

        debugger = PrecisionDebugger(task="statistics", dump_path=form, level="L1")
    for _ in range(STEPS):
        if debugger is not None:
            debugger.start(model)
        optimizer.zero_grad()
        logits = model(torch.randint(512, (4, 64)))
        nn.functional.cross_entropy(logits, torch.randint(512, (256,))).backward()
        optimizer.step()
        if debugger is not None:
            debugger.stop()
            debugger.step()


if __name__ == "__main__":
    compare() if sys.argv[1] == "compare" else train(sys.argv[1], dumps="dump" in sys.argv)
