"""Lets pip build twinrun from its source, through `./dev wheel`. These are the hooks of PEP 517."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def _dev(*arguments: str) -> None:
    # pip's isolation would hide the build environment's own packages from its Python.
    unwanted = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")
    variables = {name: value for name, value in os.environ.items() if name not in unwanted}
    subprocess.check_call(["bash", ROOT / "dev", *arguments], env=variables)


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    is_built = (ROOT / ".dev").exists()
    with tempfile.TemporaryDirectory() as out:
        _dev("wheel", out)
        (wheel,) = Path(out).glob("*.whl")
        shutil.copy(wheel, wheel_directory)
    if not is_built:
        # pip is about to remove its clone, and Bazel's server and outputs would stay behind.
        _dev("bazel", "clean", "--expunge")
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    source = (ROOT / "client/python/twinrun/__init__.py").read_text()
    version = source.partition('__version__ = "')[2].partition('"')[0]
    name = f"twinrun-{version}"
    with tempfile.TemporaryDirectory() as folder:
        about = Path(folder, "PKG-INFO")
        about.write_text(f"Metadata-Version: 2.2\nName: twinrun\nVersion: {version}\n")
        output = Path(sdist_directory, f"{name}.tar.gz").absolute()
        options = [f"--prefix={name}/", f"--add-file={about}", f"--output={output}"]
        subprocess.check_call(["git", "archive", *options, "HEAD"], cwd=ROOT)
    return output.name
