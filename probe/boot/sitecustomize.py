"""Attaches the probe to each Python process of a run. The worker puts this folder on PYTHONPATH."""

import os
import sys


def _attach() -> None:
    boot = os.path.dirname(os.path.abspath(__file__))
    # The script must see the import path that it would have had.
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != boot]
    # An older Python runs on without the probe, and the worker notices if it loads torch.
    if "TWINRUN_PROBE_FOLDER" in os.environ and sys.version_info[:2] >= (3, 10):
        before = set(sys.modules)
        sys.path.insert(0, os.path.dirname(boot))
        try:
            __import__("twinrun_probe")
        finally:
            del sys.path[0]
        try:
            from twinrun_probe.attach import attach

            attach()
        except (ImportError, OSError):
            from twinrun_probe.process import unrecorded

            unrecorded.attach()
        _make_way(sys.modules.keys() - before)


def _make_way(loaded: "set[str]") -> None:
    """A script with its own `numbers.py` must get that, and not the one that the probe loaded."""
    is_file = sys.argv[0] not in ("", "-c", "-m")
    folder = os.path.dirname(os.path.realpath(sys.argv[0])) if is_file else ""
    for name in () if getattr(sys.flags, "safe_path", False) else loaded:
        own = os.path.join(folder, name.partition(".")[0])
        if os.path.exists(own + ".py") or os.path.exists(own + "/__init__.py"):
            del sys.modules[name]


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
