"""How ./dev gets a conda client on a machine that has none."""

import functools
import hashlib
import http.server
import shutil
import subprocess
import threading

import pytest

from support.project import ROOT

# Stands in for micromamba: it fails the first time, as an interrupted installation does.
CLIENT = b"""#!/bin/bash
mkdir -p "$5"
[[ -e $0.tried ]] || { touch "$0.tried" "$5/half-installed"; exit 1; }
"""


@pytest.fixture
def install(tmp_path):
    (tmp_path / "release").write_bytes(CLIENT)
    (tmp_path / "bin").mkdir()
    for tool in (
        "chmod",
        "curl",
        "cut",
        "flock",
        "mkdir",
        "mv",
        "rm",
        "sha256sum",
        "touch",
        "uname",
    ):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()

        def run(sha256):
            env = {
                "PATH": str(tmp_path / "bin"),
                "TWINRUN_DEV_CACHE": str(tmp_path / "cache"),
                "TWINRUN_MICROMAMBA_URL": f"http://127.0.0.1:{server.server_port}/release",
                "TWINRUN_MICROMAMBA_SHA256": sha256,
            }
            script = "set -eu; source tools/environments.sh; environment lint"
            return subprocess.run(
                ["/bin/bash", "-c", script], cwd=ROOT, env=env, capture_output=True, text=True
            )

        yield run
        server.shutdown()


def test_a_download_with_the_wrong_checksum_is_never_run(install, tmp_path):
    done = install("0" * 64)
    assert done.returncode == 2 and "wrong checksum" in done.stderr
    assert not list((tmp_path / "cache").glob("*.tried"))


def test_an_interrupted_installation_starts_afresh(install, tmp_path):
    sha256 = hashlib.sha256(CLIENT).hexdigest()
    assert install(sha256).returncode == 2
    prefix = tmp_path / install(sha256).stdout.strip()
    assert [path.name for path in prefix.iterdir()] == [".complete"]
