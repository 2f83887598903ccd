"""`twinrun demo`: audits an example as it is, and then with the option that has a bug."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def main() -> int:
    twinrun = sys.argv[1]
    if not importlib.util.find_spec("torch"):
        message = f"{sys.executable} has no torch. Install it, or pass --python with one that has."
        print("twinrun:", message, file=sys.stderr)
        return 2
    folder, script, subject = (
        ("digits", "train.py", "scikit-learn's digits")
        if (sklearn := importlib.util.find_spec("sklearn")) and sklearn.origin
        else ("bars", "train_bars.py", "pictures of bars")
    )
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    variables = os.environ | {"PATH": path, "TWINRUN_SERVER": ""}
    for title, options, expected in (
        (f"A seeded CNN on {subject}:", [], 0),
        ("The same, with augmentation from a generator that nobody seeded:", ["--augment"], 1),
    ):
        arguments = ["check", "--", os.path.basename(sys.executable), script, *options]
        print(f"\n{title}\n\n$ twinrun {' '.join(arguments)}", flush=True)
        code = subprocess.call([twinrun, *arguments], cwd=EXAMPLES / folder, env=variables)
        if code != expected:
            print(f"\nThat audit exited with {code} instead of {expected}.", file=sys.stderr)
            return 2
    print(f"\nThe script is {EXAMPLES / folder / script}")
    print("Now on one of your own, from its folder:\n\n  twinrun check -- python train.py")
    return 0


if __name__ == "__main__":
    sys.exit(main())
