"""What recording and replaying add to a training step, beside the peers."""

import json
import statistics
import subprocess
import sys
from collections.abc import Iterator

from program import SCRIPTS, Row, Twinrun

# For each workload: how many rounds each of the two runs has, and how many steps make a turn.
TURNS = {"mlp": (20, 10), "resnet18": (6, 1), "gpt": (4, 1)}
TRACED_TURNS = {"mlp": (20, 3), "resnet18": (10, 1), "gpt": (2, 1)}
EVALUATION_ROUNDS = 10
READ_ONCE = "read once (sum)"


def full(twinrun: Twinrun, workload: str) -> Iterator[Row]:
    runs = twinrun.printed_by_twins("contest.py", workload, *TURNS[workload])

    def median(contender: str, column: int) -> float:
        return float(
            statistics.median(step[column] for run in runs for step in run["times"][contender])
        )

    step = median("bare", 0)
    added = {
        name: median(name, 1) - median("bare", 1) for name in runs[0]["times"] if name != "bare"
    }
    print(
        f"\n{workload}: {step * 1e3:.1f} ms a bare step, {runs[0]['bytes'] / 1e6:.0f} MB of state"
    )
    print(f"  {'':20}{'added ms':>10}{'of a step':>11}{'x read once':>13}")
    for name, seconds in added.items():
        print(
            f"  {name:20}{seconds * 1e3:10.2f}{seconds / step:11.1%}"
            f"{seconds / added[READ_ONCE]:13.2f}"
        )
    own = added["twinrun"]
    yield Row(
        f"{workload}: full, over reading once",
        own / added[READ_ONCE],
        1.5 if workload == "mlp" else 1.2,
    )
    yield Row(f"{workload}: full, over torch.hash_tensor", own / added["torch.hash_tensor"], 1)


def light(twinrun: Twinrun, workload: str) -> Iterator[Row]:
    if workload == "mlp":
        return
    runs = twinrun.printed_by_twins("contest.py", workload, "light", flags=("--level", "light"))
    bare, probed = (
        [step for run in runs for step in run["times"][name]] for name in ("bare", "twinrun")
    )
    # The mean, since one step in 16 is a full one.
    added = statistics.mean(s[1] for s in probed) - statistics.median(s[1] for s in bare)
    step = statistics.median(s[0] for s in bare)
    print(f"{workload}: to a step of {step * 1e3:.1f} ms the light level adds {added * 1e3:.2f}")
    yield Row(f"{workload}: light, of a step", 100 * added / step, 0.5, "%")


def evaluation(twinrun: Twinrun, workload: str) -> Iterator[Row]:
    if workload == "mlp":
        return
    runs = twinrun.printed_by_twins("evaluating.py", workload, EVALUATION_ROUNDS)

    def median(contender: str, column: int) -> float:
        return float(statistics.median(call[column] for run in runs for call in run[contender]))

    call, added = median("bare", 0), median("twinrun", 1) - median("bare", 1)
    print(f"{workload}: to an evaluation of {call * 1e3:.1f} ms twinrun adds {added * 1e3:.2f}")
    yield Row(f"{workload}: evaluation, of a call", 100 * added / call, 2, "%")


def replay(twinrun: Twinrun, workload: str) -> Iterator[Row]:
    runs = twinrun.printed_by_twins("traced.py", workload, *TRACED_TURNS[workload])
    bare, own, debug_mode = (
        statistics.median(seconds for run in runs for seconds in run[name]) * 1e3
        for name in ("bare", "replay", "DebugMode")
    )
    print(
        f"{workload}: to a step of {bare:.1f} ms a replay adds {own - bare:.1f},"
        f" and DebugMode {debug_mode - bare:.1f}"
    )
    yield Row(f"{workload}: replay, over DebugMode", (own - bare) / (debug_mode - bare), 0.5)


def msprobe(twinrun: Twinrun, workload: str) -> Iterator[Row]:
    """Without the probe, and in a process of its own, since it patches torch for good."""
    command = [sys.executable, str(SCRIPTS / "with_msprobe.py"), workload]
    printed = subprocess.check_output(command, cwd=twinrun.home, text=True)
    bare, dumped = json.loads(printed.splitlines()[-1])
    print(f"{workload}: to a step of {bare * 1e3:.1f} ms msprobe adds {(dumped - bare) * 1e3:.1f}")
    yield from ()
