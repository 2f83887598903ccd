"""Packs an installed twinrun for machines with no Python: make_tarball.py PREFIX OUT."""

import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from bundle import ROOT, copy_licences, copy_program, run

import twinrun

NAME = f"twinrun-{twinrun.__version__}-linux-x86_64"
COMPLETIONS = {
    "bash": "bash-completion/completions/twinrun",
    "fish": "fish/vendor_completions.d/twinrun.fish",
    "zsh": "zsh/site-functions/_twinrun",
}


def unowned(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def main() -> None:
    prefix, out = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder, NAME)
        copy_licences(copy_program(prefix, top), top / "share/licenses/twinrun")
        shutil.copytree(ROOT / "recorder/libtorch/include", top / "include")
        shutil.copy(ROOT / "recorder/twinrun_recorder.h", top / "include")
        shutil.copytree(ROOT / "proto/twinrun", top / "share/twinrun/proto/twinrun")
        shutil.copy(ROOT / "proto/spec.schema.json", top / "share/twinrun")
        texts = {
            f"share/{path}": run(top / "bin/twinrun", "completions", shell)
            for shell, path in COMPLETIONS.items()
        }
        for file in Path(__file__).parent.glob("*.cmake"):
            text = file.read_text().replace("@VERSION@", twinrun.__version__)
            texts[f"lib/cmake/twinrun/{file.name}"] = text
        for path, text in texts.items():
            (top / path).parent.mkdir(parents=True, exist_ok=True)
            (top / path).write_text(text)
        out.mkdir(parents=True, exist_ok=True)
        with tarfile.open(tarball := out / f"{NAME}.tar.gz", "w:gz", compresslevel=6) as archive:
            archive.add(top, NAME, filter=unowned)
    print(f"{tarball}: {tarball.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
