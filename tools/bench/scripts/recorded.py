"""recorded.py WORKLOAD: trains under `twinrun record`, with bare turns, until it has snapshots.

It prints, as JSON, the steps' times as contest.py does, and the CPU time of twinrun's processes.
"""

import json
import os
import sys
from pathlib import Path

from contest import WARM_UP_STEPS, Trainer

from twinrun_probe.attach import current_session
from twinrun_probe.frameworks.torch.snapshots.for_record import RecordKeeper
from twinrun_probe.steps.recording import Recording

STEPS_PER_TURN = 32


def helpers_seconds() -> float:
    parent = os.getppid()
    siblings = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    others = (Path(f"/proc/{pid}/stat").read_text() for pid in siblings if int(pid) != os.getpid())
    ticks = sum(int(field) for stat in others for field in stat.rpartition(")")[2].split()[11:13])
    return ticks / os.sysconf("SC_CLK_TCK")


def main() -> None:
    # A long run has used up the half seconds that a short one gets for nothing.
    session, RecordKeeper.spare_seconds = current_session(), 0
    session.part(Recording).spare_ns = 0
    trainer, wanted = Trainer(sys.argv[1]), 3 if sys.argv[1] == "mlp" else 1
    trainer.turn("twinrun", WARM_UP_STEPS)
    times: dict[str, list[tuple[float, float]]] = {"bare": [], "twinrun": []}
    before = helpers_seconds()
    while len(list(Path(session.link.folder).glob("snapshots/*[0-9]"))) < wanted:
        times["bare"] += trainer.turn("bare", 2)
        times["twinrun"] += trainer.turn("twinrun", STEPS_PER_TURN)
    print(json.dumps({"times": times, "helpers": helpers_seconds() - before}))


if __name__ == "__main__":
    main()
