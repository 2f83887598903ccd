"""Applies JAX's part of the deterministic profile, and reads its settings and versions.

JAX has no global generator, and nothing to switch on for the CPU.
"""

import os
import sys

import jax
import jaxlib.version

from twinrun_probe.frameworks.arrays.versions import DETERMINISTIC_XLA, Readers
from twinrun_probe.session import Session
from twinrun_probe.settings.profile import Profile

from .reader import JaxReader

_OPTIONS = ("enable_x64", "default_matmul_precision", "default_prng_impl", "threefry_partitionable")


def _is_deterministic() -> bool:
    return DETERMINISTIC_XLA in os.environ.get("XLA_FLAGS", "").split()


SETTINGS: Readers = {
    "threads": lambda: len(os.sched_getaffinity(0)),
    "jax.deterministic_ops": _is_deterministic,
    "jax.devices": jax.device_count,
    **{f"jax.{name}": lambda name=name: getattr(jax.config, f"jax_{name}") for name in _OPTIONS},  # type: ignore[misc]
}


def software(reader: JaxReader) -> Readers:
    def gpus() -> list[dict[str, object]]:
        return [
            {"name": one.device_kind, "compute_capability": getattr(one, "compute_capability", "")}
            for one in jax.local_devices()
            if one.platform != "cpu"
        ]

    return {
        "jax": lambda: jax.__version__,
        "xla": lambda: f"jaxlib {jaxlib.version.__version__}",
        "keras": lambda: getattr(sys.modules.get("keras"), "__version__", ""),
        "cudnn": lambda: reader.recorder.library_version("cudnn"),
        "cublas": lambda: reader.recorder.library_version("cublas"),
        "gpus": gpus,
    }


def be_deterministic() -> None:
    """XLA reads its flags as the first array is made."""
    if not _is_deterministic():
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {DETERMINISTIC_XLA}".strip()


def enforce_profile(session: Session) -> None:
    profile = session.part(Profile)
    if "DETERMINISTIC_ALGORITHMS" in profile.enforced:
        if _is_deterministic():
            profile.observe("SETTING_OWN", "DETERMINISTIC_ALGORITHMS")
        be_deterministic()
