"""What still holds in a Python that cannot load the recorder, as one without ctypes cannot.

The worker notices if such a process goes on to load a framework.
"""

import json
import os
import sys

from twinrun_probe.interpreter.patches import Imports

from . import own_copy, trackers


def attach() -> None:
    try:
        with open(os.path.join(os.environ["TWINRUN_PROBE_FOLDER"], "config.json"), "rb") as file:
            config = json.load(file)
    except OSError:  # A process can outlive its record, or that record's disk.
        return
    if "part" in config["plan"]:
        return
    sys.meta_path.insert(0, imports := Imports(bool, bool))
    own_copy.install(config["origin"], config["root"])
    trackers.install(imports, config["given_variables"], lambda *_, **__: None)
