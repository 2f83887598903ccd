"""Reads the parts of a twinrun.v1.Fingerprint that only the training process knows."""

import os
import re
import sys
from collections.abc import Callable, Mapping

from twinrun_probe.framework import Framework
from twinrun_probe.interpreter.user_code import UserCode

_PACKAGE_FOLDER = re.compile(r"([^-]+)-([^-]+).*\.(dist|egg)-info")


def _packages() -> dict[str, str]:
    """It takes them from their folders' names, a hundred times as fast as reading them."""
    found: dict[str, str] = {}
    for folder in sys.path:
        try:
            names = sorted(os.listdir(folder))
        except (OSError, TypeError):
            continue
        for match in filter(None, map(_PACKAGE_FOLDER.fullmatch, names)):
            found.setdefault(match[1].lower().replace("_", "-"), match[2])
    return found


def _outside_modules(user_code: UserCode) -> dict[str, str]:
    """The user's own code imported from outside the snapshot, as by an editable install."""
    import hashlib

    found = {}
    for name, module in list(sys.modules.items()):
        # `getattr` would set off a lazy module's import.
        file = vars(module).get("__file__") if type(module) is type(sys) else None
        if isinstance(file, str) and "-packages/" not in file and name != "sitecustomize":
            path = user_code.file(file)
            if path is not None and os.path.isabs(path) and os.path.isfile(path):
                with open(path, "rb") as source:
                    found[path] = hashlib.sha256(source.read()).hexdigest()
    return found


def read(frameworks: list[Framework], user_code: UserCode, hash_seed: str) -> dict[str, object]:
    import platform

    unreadable = {}

    def read_all(section: str, readers: Mapping[str, Callable[[], object]]) -> dict[str, object]:
        found = {}
        for name, reader in readers.items():
            try:
                found[name] = reader()
            except Exception as error:
                unreadable[section + name] = str(error).partition("\n")[0][:200]
        return found

    software = read_all("software.", {"python": platform.python_version, "packages": _packages})
    settings: dict[str, object] = {"hash_seed": hash_seed}
    for framework in frameworks:
        software |= read_all("software.", framework.software)
        settings |= read_all("settings.", framework.settings)
    return {
        "software": software,
        "settings": {name: str(value) for name, value in settings.items()},
        **read_all("", {"outside_modules": lambda: _outside_modules(user_code)}),
        "unreadable": unreadable,
    }
