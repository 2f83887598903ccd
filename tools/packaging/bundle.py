"""Copies an installed twinrun with its libraries, so that it runs anywhere with glibc 2.28."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONDA = Path(sys.base_prefix)
# GCC's libraries ship only their exception to the GPL, so the GPL's own text comes from here.
GPL_3 = CONDA / "share/doc/mpfr/COPYING"
# These packages are headers or static libraries, which ldd does not show.
COMPILED_IN = {
    "bzip2",
    "cli11",
    "cpp-httplib",
    "inja",
    "libarchive",
    "libboost-headers",
    "nlohmann_json",
    "xxhash",
}


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def libraries_of(program: Path) -> dict[str, Path]:
    """Returns the program's libraries from the build environment, by the name that loads them."""
    found = re.findall(r"(\S+) => (/.*) \(0x", run("ldd", program))
    paths = {name: Path(path).resolve() for name, path in found}
    return {name: path for name, path in paths.items() if path.is_relative_to(CONDA.resolve())}


def make_portable(file: Path, library_folder: str) -> None:
    file.chmod(0o755)
    run(CONDA / "bin/x86_64-conda-linux-gnu-strip", "--strip-unneeded", file)
    # Use RPATH, because unlike RUNPATH it takes precedence over the user's LD_LIBRARY_PATH.
    change = (
        ("--force-rpath", "--set-rpath", library_folder) if library_folder else ("--remove-rpath",)
    )
    run(CONDA / "bin/patchelf", *change, file)


def copy_program(prefix: Path, to: Path) -> list[Path]:
    """Copies the installation to `to`, and returns the libraries that were bundled."""
    own = to / "lib/twinrun"
    shutil.copytree(prefix / "lib/twinrun", own, ignore=shutil.ignore_patterns("__pycache__"))
    (to / "bin").mkdir()
    # Directly in lib/, the libraries would override the system's for every other program.
    (own / "lib").mkdir()
    programs = {
        Path(shutil.copy(prefix / "bin/twinrun", to / "bin")): "$ORIGIN/../lib/twinrun/lib",
        own / "twinrun-supervisor": "$ORIGIN/lib",
    }
    libraries = {name: path for program in programs for name, path in libraries_of(program).items()}
    for name, path in libraries.items():
        make_portable(Path(shutil.copy(path, own / "lib" / name)), "$ORIGIN")
    # The libraries that are loaded into training need only libc, so they get no RPATH.
    for file, folder in (programs | dict.fromkeys(own.glob("*.so"), "")).items():
        make_portable(file, folder)
    return list(libraries.values())


def copy_licences(libraries: list[Path], to: Path) -> None:
    to.mkdir(parents=True)
    shutil.copy(ROOT / "LICENSE", to)
    files = {str(library.relative_to(CONDA.resolve())) for library in libraries}
    lines = []
    for record in sorted((CONDA / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if not files.intersection(package["files"]) and package["name"] not in COMPILED_IN:
            continue
        lines.append(f"{package['name']} {package['version']}: {package['license']}\n")
        texts = Path(package["extracted_package_dir"]) / "info/licenses"
        if texts.is_dir():
            shutil.copytree(texts, to / package["name"])
        elif installed := [name for name in package["files"] if name.startswith("share/licenses/")]:
            (to / package["name"]).mkdir()
            for name in installed:
                shutil.copy(CONDA / name, to / package["name"])
        elif package["license"] != "blessing":  # SQLite is in the public domain.
            sys.exit(f"there is no licence text in {texts}. Remove {CONDA}, and build again.")
        if package["license"].startswith("GPL-3.0"):
            shutil.copy(GPL_3, to / package["name"])
    (to / "BUNDLED").write_text("".join(lines))
