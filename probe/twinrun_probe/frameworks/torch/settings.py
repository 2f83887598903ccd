"""Applies torch's part of the deterministic profile, and reads its settings and versions back."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import torch

from twinrun_probe.interpreter import patches
from twinrun_probe.record.recorder import Recorder
from twinrun_probe.session import Session
from twinrun_probe.settings.profile import Profile, SeededGenerator
from twinrun_probe.steps.recording import Recording

from . import private

# Attributes of torch.backends.
_BACKEND_SETTINGS = (
    "cudnn.enabled",
    "cudnn.deterministic",
    "cudnn.benchmark",
    "cudnn.allow_tf32",
    "cudnn.conv.fp32_precision",
    "cudnn.rnn.fp32_precision",
    "cuda.matmul.allow_tf32",
    "cuda.matmul.fp32_precision",
    "cuda.matmul.allow_fp16_reduced_precision_reduction",
    "cuda.matmul.allow_bf16_reduced_precision_reduction",
    "cuda.matmul.allow_fp16_accumulation",
    "cuda.flash_sdp_enabled",
    "cuda.mem_efficient_sdp_enabled",
    "cuda.cudnn_sdp_enabled",
    "mkldnn.enabled",
    "mkldnn.deterministic",
)


def _backend_setting(path: str) -> Callable[[], object]:
    def read() -> object:
        value: Any = torch.backends
        for name in path.split("."):
            value = getattr(value, name)
        return value() if callable(value) else value

    return read


_SETTINGS: dict[str, Callable[[], object]] = {
    "threads": torch.get_num_threads,
    "deterministic_algorithms": torch.are_deterministic_algorithms_enabled,
    "deterministic_algorithms.warn_only": torch.is_deterministic_algorithms_warn_only_enabled,
    "default_dtype": torch.get_default_dtype,
    "float32_matmul_precision": torch.get_float32_matmul_precision,
    **{path: _backend_setting(path) for path in _BACKEND_SETTINGS},
}

# Whole names are matched, so that no secret is recorded under a similar one. NCCL's pick its order
# of sums, and gloo's the connections on which its own depends.
_OF_COLLECTIVES = (
    *("NCCL_ALGO", "NCCL_BUFFSIZE", "NCCL_COLLNET_ENABLE", "NCCL_CROSS_NIC", "NCCL_IB_DISABLE"),
    *("NCCL_MAX_NCHANNELS", "NCCL_MIN_NCHANNELS", "NCCL_NET", "NCCL_NVLS_ENABLE", "NCCL_PROTO"),
    *("NCCL_P2P_DISABLE", "NCCL_P2P_LEVEL", "NCCL_SHM_DISABLE", "NCCL_SOCKET_IFNAME"),
    *("NCCL_TUNER_PLUGIN", "GLOO_DEVICE_TRANSPORT", "GLOO_SOCKET_IFNAME"),
)


def _nccl_variables() -> dict[str, str]:
    """The environment's go before the user's file, and that before the system's."""
    found: dict[str, str] = {}
    for path in ("/etc/nccl.conf", os.environ.get("NCCL_CONF_FILE", "~/.nccl.conf")):
        with (
            contextlib.suppress(OSError),
            open(os.path.expanduser(path), encoding="utf-8", errors="replace") as file,
        ):
            found |= dict(line.strip().partition("=")[::2] for line in file)
    return found | dict(os.environ)


def settings() -> dict[str, Callable[[], object]]:
    """Those of collectives are there only while the process is in a group."""
    group = torch.distributed
    if not (group.is_available() and group.is_initialized()):
        return _SETTINGS
    variables = _nccl_variables() if "nccl" in group.get_backend_config() else os.environ
    own = {
        name: functools.partial(variables.get, name)
        for name in _OF_COLLECTIVES
        if name in variables
    }
    readers: dict[str, Any] = {
        "backend": group.get_backend_config,
        "ranks": group.get_world_size,
        **own,
    }
    return _SETTINGS | {f"collectives.{name}": reader for name, reader in readers.items()}


def _gpus() -> list[dict[str, object]]:
    """None unless the script has started CUDA: the probe must not be the one to."""
    count = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    return [
        {
            "name": gpu.name,
            "uuid": f"GPU-{gpu.uuid}" if hasattr(gpu, "uuid") else "",
            "compute_capability": f"{gpu.major}.{gpu.minor}",
            "multiprocessors": gpu.multi_processor_count,
        }
        for gpu in map(torch.cuda.get_device_properties, range(count))
    ]


def software(recorder: Recorder) -> dict[str, Callable[[], object]]:
    def cudnn() -> str:
        # Asking torch loads the library, if it has one.
        number = private.cudnn_number()
        return recorder.library_version("cudnn") or str(number or "")

    def nccl() -> str:
        if not (torch.version.cuda and torch.distributed.is_nccl_available()):
            return ""
        # torch gives the version that it was compiled with, which need not be the one loaded.
        return recorder.library_version("nccl") or ".".join(map(str, torch.cuda.nccl.version()))

    return {
        "torch": lambda: str(torch.__version__),
        "torch_commit": lambda: torch.version.git_version,
        "torch_cpu_capability": torch.backends.cpu.get_cpu_capability,
        "cuda": lambda: torch.version.cuda or "",
        "cudnn": cudnn,
        "cublas": lambda: recorder.library_version("cublas"),
        "nccl": nccl,
        "gpus": _gpus,
    }


def enforce_profile(session: Session) -> None:
    profile = session.part(Profile)
    if "TORCH_SEED" in profile.enforced:
        profile.seed("TORCH_SEED", torch, "manual_seed", private.generator_state)
        torch.random.manual_seed = torch.manual_seed
        # The GPUs' generators get the seed of torch's, and a script may seed them alone.
        on_gpus = SeededGenerator("TORCH_SEED", private.draws_on_gpus, inherited=False)
        profile.unseeded["GPU_SEED"] = on_gpus
        for name in ("manual_seed", "manual_seed_all"):
            patches.wrap(torch.cuda, name, profile.noticing("GPU_SEED"))
    if "DETERMINISTIC_ALGORITHMS" in profile.enforced:
        private.use_deterministic_algorithms(session.imports)
        noticing = profile.noticing("DETERMINISTIC_ALGORITHMS")
        patches.wrap(torch, "use_deterministic_algorithms", noticing)
    if "CUDNN" in profile.enforced:
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.benchmark = False
    if "THREADS" in profile.enforced:
        # This also stops MKL from choosing a count for each call.
        torch.set_num_threads(pinned := torch.get_num_threads())

        def report_threads(has_model: bool) -> None:
            if has_model and torch.get_num_threads() != pinned:
                profile.observe("SETTING_OWN", "THREADS")

        session.part(Recording).describe_listeners.append(report_threads)
