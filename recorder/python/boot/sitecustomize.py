"""Attaches the probe to each Python process of a run. The worker puts this folder on PYTHONPATH."""

import os
import sys


def _attach() -> None:
    boot = os.path.dirname(os.path.abspath(__file__))
    # The script must see the import path that it would have had.
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != boot]
    # An older Python runs on without the probe, and the worker notices if it loads torch.
    if "TWINRUN_PROBE_FOLDER" in os.environ and sys.version_info[:2] >= (3, 10):
        sys.path.insert(0, os.path.dirname(boot))
        try:
            import twinrun_probe.attach
        finally:
            del sys.path[0]
        twinrun_probe.attach.attach()


def _run_shadowed() -> None:
    """Runs the sitecustomize that this one hides, as Debian and conda may have."""
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


_attach()
_run_shadowed()
