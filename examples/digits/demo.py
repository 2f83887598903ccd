"""Audits train.py twice: as it is, and with the option that has a bug."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

AUDITS: tuple[tuple[str, list[str], int], ...] = (
    ("A seeded CNN on scikit-learn's digits:", [], 0),
    ("The same, with augmentation from a generator that nobody seeded:", ["--augment"], 1),
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--twinrun", type=os.path.abspath, required=True)
    twinrun = parser.parse_args().twinrun
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    for title, options, expected in AUDITS:
        arguments = ["check", "--", "python", "train.py", *options]
        print(f"\n{title}\n\n$ twinrun {' '.join(arguments)}", flush=True)
        code = subprocess.call(
            [twinrun, *arguments], cwd=Path(__file__).parent, env=os.environ | {"PATH": path}
        )
        if code != expected:
            print(f"\nThat audit exited with {code} instead of {expected}.", file=sys.stderr)
            return 1
    print(
        f"\nNow on a script of your own, from its folder:\n\n  {twinrun} check -- python train.py"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
