"""What `twinrun record` adds to a run, in time and in memory."""

import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from program import SCRIPTS, Row, Twinrun
from scale import MILLION


def _recorded(twinrun: Twinrun, *script: object) -> Any:
    """What the script prints, which is JSON."""
    printed = twinrun.output("record", "--", sys.executable, *map(str, script), codes=(0,))
    report = json.loads(twinrun.output("show", "--json"))
    assert not report["record"]["gaps"], report["record"]["gaps"]
    twinrun.output("delete", report["job"])
    return json.loads(printed)


def _bare(*script: str) -> Any:
    return json.loads(subprocess.check_output([sys.executable, *script], cwd=SCRIPTS))


def time_added(twinrun: Twinrun, workload: str) -> Iterator[Row]:
    run = _recorded(twinrun, "recorded.py", workload)
    bare, probed = run["times"]["bare"], run["times"]["twinrun"]
    step = statistics.median(whole for whole, _ in bare)
    # The mean, since some steps are full ones and some have a snapshot.
    added = statistics.mean(s[1] for s in probed) - statistics.median(s[1] for s in bare)
    beside = run["helpers"] / len(probed)
    print(
        f"{workload}: to a step of {step * 1e3:.1f} ms a record adds {added * 1e3:.2f}, and its"
        f" own processes take {beside * 1e3:.2f} of a core, over {len(probed)} steps"
    )
    yield Row(
        f"{workload}: record, of a step", 100 * added / step, 4 if workload == "mlp" else 1, "%"
    )


def memory(twinrun: Twinrun) -> Iterator[Row]:
    early, late = _recorded(twinrun, "long_run.py", MILLION)["peaks"]
    yield Row("record: memory from step 100,000 to a million", late - early, 1, " MB")
    bare, recorded = _bare("large_model.py"), _recorded(twinrun, "large_model.py")
    added = recorded["peak"] - bare["peak"]
    print(f"a record of {bare['weights']:.0f} MB of weights adds {added:.0f} MB to the peak")
    yield Row("record: memory added, of 1B weights", 100 * added / bare["weights"], 5, "%")
