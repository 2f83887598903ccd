"""The wheel, an installation from git, and the tarball, far from where they were built."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from support.isolation import run_isolated
from support.project import CACHE, CONDA, PREFIX, ROOT, program


class Machine:
    """One with no checkout and no build environment. It has a Python with torch, somewhere else."""

    def __init__(self, project):
        self.project, self.conda = project, project.base / "conda"
        self.python = self.conda / "bin/python"
        self.tools = project.base / "tools"
        self.conda.mkdir()
        project.env["PATH"] = "/usr/bin:/bin"
        del project.env["TWINRUN_HOME"]
        self.run(self.python, "-m", "venv", self.tools)

    def run(self, *command, mounts=("--tmpfs", ROOT, "--tmpfs", CACHE)):
        return run_isolated(
            self.project, *command, mounts=("--ro-bind", CONDA, self.conda, *mounts)
        )

    def install(self, what, **options):
        self.run(self.tools / "bin/pip", "install", "--no-index", what, **options)

    def check(self, twinrun):
        self.project.script("train(3)")
        assert self.run(twinrun, "check", self.python, "train.py").startswith("IDENTICAL")


def pack(project, kind):
    script = ROOT / f"tools/packaging/make_{kind}.py"
    subprocess.check_call([sys.executable, script, PREFIX, project.base / "dist"])
    (made,) = (project.base / "dist").iterdir()
    assert made.stat().st_size < 40e6
    return made


def unpacked_tarball(project):
    shutil.unpack_archive(pack(project, "tarball"), project.base / "opt")
    return next((project.base / "opt").iterdir())


def test_the_wheel_adds_only_itself_and_audits_a_script_of_another_environment(project):
    wheel, machine = pack(project, "wheel"), Machine(project)
    before = set(machine.tools.glob("lib/*/site-packages/*")) | set(machine.tools.glob("bin/*"))
    machine.install(wheel)
    after = set(machine.tools.glob("lib/*/site-packages/*")) | set(machine.tools.glob("bin/*"))
    assert {path.name.partition("-")[0] for path in after - before} == {"twinrun"}
    (prefix,) = machine.tools.glob("lib/*/site-packages/twinrun/_prefix")
    for file in (prefix / "bin/twinrun", *prefix.rglob("*.so*"), *prefix.rglob("*-supervisor")):
        versions = re.findall(rb"GLIBC_2\.(\d+)", file.read_bytes())
        assert max(map(int, versions), default=0) <= 28, file

    (licences,) = machine.tools.glob("lib/*/site-packages/twinrun-*.dist-info/licenses")
    bundled = [line.split()[0] for line in (licences / "BUNDLED").read_text().splitlines()]
    assert [name for name in bundled if not (licences / name).is_dir()] == ["libsqlite"]
    assert "Version 3, 29 June 2007" in (licences / "libstdcxx/COPYING").read_text()

    twinrun = machine.tools / "bin/twinrun"
    machine.check(twinrun)
    calls = f"""import twinrun
print(twinrun.__version__, twinrun.check(["{machine.python}", "train.py"]).verdict)
try: twinrun.Client("127.0.0.1:1")
except ImportError as error: print(error)"""
    version, verdict, *error = machine.run(machine.tools / "bin/python", "-c", calls).split()
    assert (verdict, error[-1]) == ("IDENTICAL", "'twinrun[grpc]'")
    assert machine.run(twinrun, "--version") == f"twinrun {version}\n"

    output = machine.run(twinrun, "selftest", "--json", "--python", machine.python)
    results = {r["test"]: r for r in json.loads(output)["results"] if r["device"] in ("cpu", "all")}
    assert {
        test: result["outcome"] for test, result in results.items() if test != "racing operator"
    } == {
        "digests": "passed",
        "bandwidth": "measured",
        "overhead": "measured",
        "equal runs": "passed",
        "one-bit fault": "passed",
    }
    assert results["bandwidth"]["figures"]["digest_gb_per_s"] > 0 and "racing operator" in results


@pytest.mark.extended
def test_the_wheels_demo_needs_nothing_but_torch(project):
    wheel, machine = pack(project, "wheel"), Machine(project)
    machine.install(wheel)
    twinrun = machine.tools / "bin/twinrun"
    (site,) = CONDA.glob("lib/python3.??/site-packages")
    lacking = ("--tmpfs", ROOT, "--tmpfs", CACHE)
    lacking += ("--tmpfs", machine.conda / site.relative_to(CONDA) / "sklearn")
    shown = machine.run(twinrun, "demo", "--python", machine.python, mounts=lacking)
    assert "IDENTICAL" in shown and "train_bars.py:14" in shown


def test_pip_builds_it_from_a_git_address(project):
    clone = project.base / "clone"
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    for words in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m all"):
        subprocess.run(["git", *words.split()], cwd=clone, check=True, capture_output=True)
    machine = Machine(project)
    # The toolchain is there already, and so are the compiled files.
    project.env["TWINRUN_DEV_CACHE"] = str(CACHE)
    machine.install(f"git+{clone.as_uri()}", mounts=("--tmpfs", ROOT, "--bind", CACHE, CACHE))
    shutil.rmtree(clone)
    machine.check(machine.tools / "bin/twinrun")


def cmake(project, prefix, *flags):
    compilers = CONDA / "bin/x86_64-conda-linux-gnu"
    for words in (
        (
            *("-S.", f"-B{project.base}/build", f"-DCMAKE_PREFIX_PATH={prefix};{CONDA}", *flags),
            *(f"-DCMAKE_C_COMPILER={compilers}-gcc", f"-DCMAKE_CXX_COMPILER={compilers}-g++"),
        ),
        ("--build", project.base / "build", "--parallel", "2"),
    ):
        subprocess.check_call([program("cmake"), *words], cwd=project.folder)
    return project.base / "build/program"


def test_the_tarball_runs_with_no_python_and_serves_cmake_and_protoc(project):
    prefix = unpacked_tarball(project)
    assert {path.name for path in (prefix / "lib").iterdir()} == {"cmake", "twinrun"}
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.18)
        project(user C)
        find_package(twinrun 0.1 REQUIRED)
        add_executable(program main.c)
        target_link_libraries(program PRIVATE twinrun::recorder)
        add_custom_target(stubs ALL ${PROTOC} -I${twinrun_PROTO_DIR} -ostubs twinrun/v1/job_service.proto)
        """,  # noqa: E501
    )
    project.write(
        "main.c",
        """
        #include <twinrun_recorder.h>
        int main(void) { return twinrun_abi_version() != TWINRUN_ABI_VERSION; }
        """,
    )
    built = cmake(project, prefix, f"-DPROTOC={CONDA}/bin/protoc")
    machine = Machine(project)
    machine.run(built)
    machine.check(prefix / "bin/twinrun")
    project.env["PATH"] = ""
    machine.run(prefix / "bin/twinrun", "export", "-o", "bag")
    assert machine.run(prefix / "bin/twinrun", "verify", "bag").startswith("intact")


@pytest.mark.extended
def test_a_libtorch_program_builds_against_the_tarball(project):
    prefix = unpacked_tarball(project)
    project.write(
        "main.cc",
        """
        #include <torch/nn/modules/linear.h>
        #include <torch/optim/sgd.h>
        #include <twinrun/audit.h>
        int main() {
          twinrun::Audit audit;
          torch::nn::Linear model(4, 1);
          torch::optim::SGD optimizer(model->parameters(), 0.1);
          const at::Tensor batch = torch::randn({4});
          audit.BeginStep(*model, optimizer, {batch});
          const at::Tensor loss = model(batch).sum();
          loss.backward();
          optimizer.step();
          audit.EndStep(loss);
        }
        """,
    )
    manual = (ROOT / "docs/frameworks.md").read_text()
    finding, _, linking = re.search(r"```cmake\n(.*?)```", manual, re.S)[1].partition("target_")
    lines = ["cmake_minimum_required(VERSION 3.18)", "project(user CXX)", finding]
    lines += ["set(CMAKE_CXX_STANDARD 20)", "add_executable(program main.cc)"]
    project.write(
        "CMakeLists.txt", "\n".join([*lines, "target_" + linking.replace("train", "program")])
    )
    built = cmake(project, prefix)
    assert run_isolated(project, prefix / "bin/twinrun", "check", built).startswith("IDENTICAL")


def test_selftest_says_when_it_has_no_python_to_use(project):
    done = project.run("selftest", "--python", "/nowhere/python")
    assert done.returncode == 2 and "--reference cnn" in done.stderr
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", project.base / "bare"])
    done = project.run("selftest", "--python", project.base / "bare/bin/python")
    assert done.returncode == 2 and "has no torch" in done.stderr
