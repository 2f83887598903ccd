"""Prints the figures of docs/performance.md, and then each beside its target."""

import argparse
import tempfile
from pathlib import Path

import diffs
import page
import records
import scale
import service
import step_costs
from program import Row, Twinrun

import frameworks

FOR_EACH_WORKLOAD = {
    "full": step_costs.full,
    "light": step_costs.light,
    "record": records.time_added,
    "evaluation": step_costs.evaluation,
    "replay": step_costs.replay,
    "msprobe": step_costs.msprobe,
}
ONCE = {
    "memory": scale.memory,
    "record-memory": records.memory,
    "frameworks": frameworks.time_added,
    "comparison": scale.comparison,
    "page": page.opening,
    "check": scale.check,
    "answers": scale.answers,
    "diff-pairs": diffs.accuracy,
    "diff-speed": diffs.speed,
    "start": scale.start,
    "load": service.load,
    "listing": service.listing,
    "ranks": service.ranks,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, required=True)
    parser.add_argument("--only", choices=[*FOR_EACH_WORKLOAD, *ONCE], action="append")
    parser.add_argument("--workload", choices=step_costs.TURNS, action="append")
    args = parser.parse_args()
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as home:
        twinrun = Twinrun(args.prefix.absolute(), Path(home))
        for name in args.only or [*FOR_EACH_WORKLOAD, *ONCE]:
            if name in ONCE:
                rows += ONCE[name](twinrun)
                continue
            for workload in args.workload or step_costs.TURNS:
                rows += FOR_EACH_WORKLOAD[name](twinrun, workload)
    print(f"\n{'':44}{'figure':>11}{'at most':>11}{'ratio':>8}")
    for what, figure, target, unit in rows:
        shown = f"{f'{figure:.2f}{unit}':>11}{f'{target:g}{unit}':>11}{figure / target:8.2f}"
        print(f"{what:44}{shown}{'' if figure <= target else '  missed'}")


if __name__ == "__main__":
    main()
