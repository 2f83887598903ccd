"""The files for Kubernetes, Compose and systemd, before the programs that read them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support.project import ROOT, TESTONLY, TWINRUN, free_port, program, wait_for

DEPLOY = ROOT / "deploy"
TOOLS = TESTONLY / "deploy"


def takes(project, words):
    """Whether twinrun has that command and those flags."""
    shown = project.run(words[0], "--help").stdout
    return all(f"{word.partition('=')[0]} " in shown for word in words if word.startswith("--"))


def start_api_server(project):
    base, clients, peers, port = project.base, free_port(), free_port(), free_port()
    etcd, peer = f"http://127.0.0.1:{clients}", f"http://127.0.0.1:{peers}"
    project.start_other(
        *(TOOLS / "etcd", f"--data-dir={base}/etcd", f"--listen-client-urls={etcd}"),
        *(f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peer}"),
        *(f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}"),
    )
    key = base / "accounts.pem"
    subprocess.run([Path(sys.base_prefix) / "bin/openssl", "genrsa", "-out", key], check=True)
    (base / "tokens").write_text("secret,test,1,system:masters\n")
    project.start_other(
        *(TOOLS / "kube-apiserver", f"--etcd-servers={etcd}", f"--cert-dir={base}/certificates"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=test", f"--token-auth-file={base}/tokens"),
    )

    def kubectl(*words):
        flags = [f"--server=https://127.0.0.1:{port}", "--token=secret", "--warnings-as-errors"]
        flags += ["--insecure-skip-tls-verify", "--kubeconfig=/dev/null", f"--cache-dir={base}/c"]
        return subprocess.run([TOOLS / "kubectl", *flags, *words], capture_output=True, text=True)

    wait_for(lambda: kubectl("get", "--raw=/readyz").returncode == 0)
    return kubectl


def test_a_kube_apiserver_takes_the_manifests_under_the_restricted_policy(project):
    kubectl = start_api_server(project)
    done = kubectl("apply", "--validate=strict", "--kustomize", DEPLOY / "kubernetes")
    assert done.returncode == 0, done.stderr
    pools = json.loads(kubectl("get", "-ntwinrun", "-ojson", "statefulsets,deployments").stdout)
    pods = [item["spec"]["template"]["spec"] for item in pools["items"]]
    assert [pod["containers"][0]["args"][0] for pod in pods] == ["serve", "worker"]
    assert all(takes(project, pod["containers"][0]["args"]) for pod in pods)

    # The policy is in force: it objects to a root user.
    as_root = shutil.copytree(DEPLOY / "kubernetes", project.base / "as root")
    file = as_root / "workers.yaml"
    file.write_text(file.read_text().replace("runAsNonRoot: true", "runAsNonRoot: false"))
    assert "would violate PodSecurity" in kubectl("apply", "--kustomize", as_root).stderr


def test_compose_reads_its_file(project):
    command = [TOOLS / "docker-compose", "--file", DEPLOY / "compose.yaml", "config"]
    services = json.loads(subprocess.check_output([*command, "--format=json"]))["services"]
    assert all(takes(project, services[name]["command"]) for name in ("server", "worker"))
    mounts = [mount for mount in services["prometheus"]["volumes"] if mount["type"] == "bind"]
    assert [Path(mount["source"]).is_file() for mount in mounts] == [True, True]
    (device,) = services["worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert (device["driver"], device["capabilities"]) == ("nvidia", ["gpu"])


def test_the_image_installs_into_a_python_that_the_system_manages(project):
    """PyTorch's own images have such a Python, where pip refuses by default."""
    (line,) = re.findall(
        r"^ *(.*python3 -m pip install .*) \\$", (DEPLOY / "Dockerfile").read_text(), re.M
    )
    project.write(
        "usercustomize.py",
        f"""
        import sysconfig, pip._internal.utils.misc as pip
        pip.running_under_virtualenv, real = lambda: False, sysconfig.get_path
        stdlib = {str(project.folder)!r}
        sysconfig.get_path = lambda *a, **k: stdlib if a == ("stdlib",) else real(*a, **k)
        """,
    )
    project.write("EXTERNALLY-MANAGED", "[externally-managed]\nError=The system's.\n")
    environment = project.env | {"PYTHONPATH": str(project.folder)}
    for command, is_refused in (line, False), (line.partition(" ")[2], True):
        done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
        assert ("externally-managed" in done.stderr) == is_refused, done.stderr


def test_systemd_reads_the_units(project):
    units = sorted((DEPLOY / "systemd").iterdir())
    assert len(units) == 2
    for unit in units:
        before, _, after = unit.read_text().partition("ExecStart=twinrun ")
        assert takes(project, after.splitlines()[0].split())
        # With NoNewPrivileges, only a command that has "+" before it can load NVIDIA's driver.
        assert "worker" not in unit.name or re.search(r"Pre=-?\+.*nvidia-modprobe -u", before)
        copy = project.base / unit.name
        copy.write_text(f'{before}ExecStart="{TWINRUN}" {after}')
        done = subprocess.run([program("systemd-analyze"), "verify", copy], capture_output=True)
        assert (done.returncode, done.stdout + done.stderr) == (0, b"")
