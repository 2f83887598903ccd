"""Reads the files that a run has left. The worker gives it the probe's folder."""

import os
import sys
import traceback

sys.path.insert(0, os.path.dirname(__file__))

from twinrun_results.run_files import write_results

try:
    write_results(sys.argv[1])
except Exception as error:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    with open(os.path.join(sys.argv[1], "read-error"), "w", errors="replace") as file:
        file.write(f"{type(error).__name__}: {error} (at {place})")
    sys.exit(1)
