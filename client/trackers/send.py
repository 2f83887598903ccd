"""`twinrun send`: send.py FOLDER TRACKER DESTINATION PROJECT HOME. DESTINATION may be empty."""

import importlib
import importlib.util
import sys
from pathlib import Path

import job_runs

PACKAGES = {"comet": "comet_ml", "mlflow": "mlflow", "tensorboard": "tensorboard"}


def say(text: str) -> None:
    printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    print(f"twinrun: {printable}", file=sys.stderr)


def main() -> int:
    folder, name, destination, project, home = sys.argv[1:]
    if importlib.util.find_spec(PACKAGES[name]) is None:
        say(
            f"{sys.executable} has no {PACKAGES[name]}. Install it, as with "
            f"pip install 'twinrun[{name}]', or pass --python with one that has it."
        )
        return 2
    runs = list(job_runs.read(Path(folder)))
    try:
        tracker = importlib.import_module(f"to_{name}").Tracker(destination, project, Path(home))
        new = sum(map(tracker.send, runs))
    except Exception as error:
        say(
            f"{name} failed with {type(error).__name__}: {error}. Sending again goes on from there."
        )
        return 2
    again = f", of which {len(runs) - new} had been sent before" if new < len(runs) else ""
    count = f"{len(runs)} run{'s' * (len(runs) != 1)}"
    say(f"{tracker.where} has {count} of job {runs[0].job}{again}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
