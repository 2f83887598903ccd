"""Packs an installed twinrun and the Python package: make_wheel.py PREFIX OUT."""

import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from bundle import ROOT, copy_licences, copy_program, run

import twinrun

# The glibc of the locked sysroot.
TAG = "py3-none-manylinux_2_28_x86_64"
METADATA = f"""Metadata-Version: 2.4
Name: twinrun
Version: {twinrun.__version__}
Summary: Finds where two runs of a training script part, and why
Requires-Python: >=3.10
License: Apache-2.0, and for the bundled libraries those that licenses/BUNDLED lists
Provides-Extra: grpc
Requires-Dist: grpcio>=1.63; extra == "grpc"
Requires-Dist: protobuf>={version("protobuf")}; extra == "grpc"
Provides-Extra: comet
Requires-Dist: comet_ml>=3.47; extra == "comet"
Provides-Extra: mlflow
Requires-Dist: mlflow>=2.10; extra == "mlflow"
Provides-Extra: tensorboard
Requires-Dist: tensorboard>=2.12; extra == "tensorboard"
Description-Content-Type: text/markdown
"""


def main() -> None:
    prefix, out = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "twinrun")
        shutil.copytree(
            ROOT / "client/python/twinrun", package, ignore=shutil.ignore_patterns("__pycache__")
        )
        info = Path(folder, f"twinrun-{twinrun.__version__}.dist-info")
        copy_licences(copy_program(prefix, package / "_prefix"), info / "licenses")
        texts = sorted(path for path in (info / "licenses").rglob("*") if path.is_file())
        named = "".join(f"License-File: {path.relative_to(info / 'licenses')}\n" for path in texts)
        (info / "METADATA").write_text(METADATA + named + "\n" + (ROOT / "README.md").read_text())
        (info / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nGenerator: twinrun\nRoot-Is-Purelib: false\nTag: {TAG}\n"
        )
        (info / "entry_points.txt").write_text(
            "[console_scripts]\ntwinrun = twinrun.__main__:main\n"
        )
        out.mkdir(parents=True, exist_ok=True)
        run(sys.executable, "-m", "wheel", "pack", folder, "--dest-dir", out)
    wheel = out / f"twinrun-{twinrun.__version__}-{TAG}.whl"
    print(f"{wheel}: {wheel.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
