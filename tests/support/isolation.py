"""Runs a command as a user who is not root, with a loopback of its own and no other network."""

import subprocess

from support.project import CACHE, PATIENCE, ROOT, program


def run_isolated(project, *command, mounts=(), folder=None):
    """It can write only to the test's folder, and what it leaves running is ended."""
    home = project.base / "home"
    home.mkdir(exist_ok=True)
    words = (
        *(program("bwrap"), "--unshare-user", "--uid", 1000, "--gid", 1000, "--cap-drop", "ALL"),
        *("--unshare-net", "--unshare-pid", "--die-with-parent", "--ro-bind", "/", "/"),
        *("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp"),
        # Either may be under /tmp.
        *("--ro-bind", ROOT, ROOT, "--ro-bind", CACHE, CACHE),
        *("--bind", project.base, project.base, *mounts, "--chdir", folder or project.folder),
    )
    done = subprocess.run(
        list(map(str, (*words, *command))),
        env=project.env | {"HOME": str(home), "USER": "somebody", "TMPDIR": "/tmp"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=6 * PATIENCE,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout
