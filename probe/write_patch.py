"""Writes a patch for the causes in a run's plan. The worker runs it in the job's folder."""

import argparse
import json
import os
import sys
from pathlib import Path

sys.path.insert(0, os.path.dirname(__file__))
sys.path.insert(0, os.path.join(os.path.dirname(__file__), "bundled"))

from twinrun_patch.patch import write_patch
from twinrun_patch.script import Script

parser = argparse.ArgumentParser()
parser.add_argument("--ranks", type=int)
parser.add_argument("--gpus", type=int)
parser.add_argument("--evaluated-at")
parser.add_argument("command", nargs="+")
given = parser.parse_args()
folder = Path(os.environ["TWINRUN_PROBE_FOLDER"])
causes = json.loads((folder / "config.json").read_bytes())["plan"]["causes_to_fix"]
script = Script(given.command, given.ranks, given.gpus, given.evaluated_at)
(folder / "patch").write_text(json.dumps(write_patch(script, causes)))
