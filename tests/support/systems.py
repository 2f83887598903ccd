"""Systems that allow less and less, each made by really denying what the one before allows."""

import errno
import os
import shlex
import stat
import struct
import subprocess

import pytest

from support.project import CACHE, ROOT, program

PTRACE, LANDLOCK = 101, 444
# Whether each allows user namespaces, and the system calls that it lacks.
SYSTEMS = {
    "namespaces": (True, ()),
    "no namespaces": (False, ()),
    "an old kernel": (False, (LANDLOCK,)),
    "no ptrace": (False, (PTRACE,)),
    "nothing": (False, (PTRACE, LANDLOCK)),
}
# "as it is" leaves twinrun to this machine and this user.
WITH_A_VIEW = ["as it is", "namespaces"]
REFUSING = ["no namespaces", "an old kernel", "no ptrace"]


def seccomp_filter(lacking):
    code = [(0x20, 0, 0, 0)]
    for number in lacking:
        code += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | errno.ENOSYS)]
    return b"".join(struct.pack("HBBI", *each) for each in [*code, (0x06, 0, 0, 0x7FFF0000)])


def move_to(project, system):
    """From now on the project's twinrun runs on that system, as a user who is not root."""
    if system == "as it is":
        return
    has_namespaces, lacking = SYSTEMS[system]
    (project.base / "filter").write_bytes(seccomp_filter(lacking))
    (project.base / "home").mkdir(exist_ok=True)
    project.env |= {"HOME": str(project.base / "home"), "USER": "somebody", "TMPDIR": "/tmp"}
    if PTRACE in lacking and "ASAN_OPTIONS" in project.env:
        # The leak check uses ptrace as the program ends, and fails it where that is denied.
        project.env["ASAN_OPTIONS"] += ":detect_leaks=0"
    project.launcher = (
        *("sh", "-c", 'exec "$@" 9<"$0"', project.base / "filter", program("bwrap")),
        *("--unshare-user", "--uid", 1000, "--gid", 1000, "--cap-drop", "ALL", "--seccomp", 9),
        *(() if has_namespaces else ("--disable-userns",)),
        *("--die-with-parent", "--ro-bind", "/", "/", "--bind", "/proc", "/proc", "--dev", "/dev"),
        *("--tmpfs", "/tmp", "--ro-bind", ROOT, ROOT, "--ro-bind", CACHE, CACHE),
        *("--bind", project.base, project.base),
    )


def small_disk(project, megabytes):
    """Returns a folder, a shell that has mounts of its own, and the line that mounts it there."""
    disk = project.base / "disk"
    disk.mkdir()
    mount = f"mount -t tmpfs -o size={megabytes}m none {shlex.quote(str(disk))}"
    private = ("unshare", "--map-root-user", "--mount", "sh", "-ec")
    if subprocess.run([*private, mount], capture_output=True).returncode != 0:
        pytest.skip("this user cannot mount a small disk")
    return disk, private, mount


def state_of(*folders):
    """All that can be told of the files below them. The time of change moves with any change."""
    state = {}
    for folder in folders:
        for path in (folder, *folder.rglob("*")):
            file = path.lstat()
            contents = path.read_bytes() if stat.S_ISREG(file.st_mode) else None
            marks = os.listxattr(path, follow_symlinks=False)
            times = file.st_mtime_ns, file.st_ctime_ns
            state[path] = file.st_mode, file.st_ino, file.st_nlink, times, marks, contents
    return state
