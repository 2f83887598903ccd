"""What depends on a framework's version and on the flags of its compiler."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

# Each reads one field of the fingerprint.
Readers = Mapping[str, Callable[[], object]]

# These change what the compilers make.
_FLAG_VARIABLES = ("XLA_FLAGS", "TF_XLA_FLAGS", "TF_ENABLE_ONEDNN_OPTS", "TF_CUDNN_USE_AUTOTUNE")
_NO_EFFECT_ON_BITS = re.compile(r"--xla_dump|--xla_gpu_cuda_data_dir")
# The profile's flag is read back as a setting, so that runs with and without it have one stack.
DETERMINISTIC_XLA = "--xla_gpu_deterministic_ops=true"


class MissingHookError(Exception):
    """This version of the framework lacks something that the probe cannot do without."""


def required(framework: Any, path: str) -> Any:
    """`path` is as in "module:Class.method". It returns the owner of the last part."""
    import pkgutil

    try:
        pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        version = f"{framework.__name__} {framework.__version__}"
        raise MissingHookError(f"{version} has no {path.replace(':', '.')}") from None
    module, _, names = path.partition(":")
    return pkgutil.resolve_name(f"{module}:{names.rpartition('.')[0]}")


def compiler_flags() -> str:
    words = (
        f"{name}={word}"
        for name in _FLAG_VARIABLES
        for word in sorted(os.environ.get(name, "").split())
        if word != DETERMINISTIC_XLA and not _NO_EFFECT_ON_BITS.match(word)
    )
    return " ".join(words)
