"""Tokens, roles, TLS and the audit log, on a real `twinrun serve`."""

import base64
import hashlib
import json
import re
import socket
import sqlite3
import stat
import subprocess
import sys
from pathlib import Path

import grpc
import pytest

from support.project import PATIENCE, wait_for

TOOLS = Path(sys.base_prefix) / "bin"
ROLES = ("viewer", "submitter", "worker", "admin")
READ, SUBMIT = {"viewer", "submitter", "admin"}, {"submitter", "admin"}
WORK, ADMINISTER = {"worker", "admin"}, {"admin"}
# Who may call each RPC. One that is missing here fails the test.
ALLOWED = {
    **dict.fromkeys(("GetJob", "ListJobs", "WatchJob", "ReadLog", "GetReport"), READ),
    **dict.fromkeys(("ListWorkers", "CompareRuns", "GetHistory", "ReadScalars"), READ),
    **dict.fromkeys(("FindMissingChunks", "PutChunks", "PutSnapshot", "SubmitJob"), SUBMIT),
    **dict.fromkeys(("CancelJob", "AddSeeds", "StartPart", "AppendPart", "RecheckJob"), SUBMIT),
    **dict.fromkeys(("Poll", "GetSnapshot", "GetChunks", "GetWeights", "Append", "Finish"), WORK),
    **dict.fromkeys(("CreateToken", "ListTokens", "RevokeToken"), ADMINISTER),
    **dict.fromkeys(("ReportNode", "GetSharedFiles"), WORK),
    **dict.fromkeys(("DeleteJob", "CollectGarbage", "RotateKey", "ClearSuspect"), ADMINISTER),
    **dict.fromkeys(("ReadAuditLog", "ExportJob", "RecordSignOff", "ListKeys"), READ),
}


def grpcurl(project, *words):
    command = [TOOLS / "grpcurl", "-plaintext", *words[:-1], project.env["TWINRUN_SERVER"]]
    return subprocess.run(
        [*command, *words[-1].split()], capture_output=True, text=True, timeout=PATIENCE
    )


def call(project, method, token, request=None, worker=""):
    """The status's name, and the response."""
    headers = ["-H", f"authorization: Bearer {token}"] if token else []
    headers += ["-H", f"twinrun-worker: {worker}"] if worker else []
    done = grpcurl(project, *headers, "-d", json.dumps(request or {}), method)
    if done.returncode == 0:
        return "OK", json.loads(done.stdout)
    return re.search(r"Code: (\w+)", done.stderr)[1], None


def create(project, name, role):
    done = project.run("token", "create", name, "--role", role)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def run_as(project, token, *arguments):
    project.env["TWINRUN_TOKEN"] = token
    try:
        return project.run(*arguments)
    finally:
        del project.env["TWINRUN_TOKEN"]


def test_every_rpc_lets_in_its_roles_and_nobody_else(project):
    project.serve()
    tokens = {role: create(project, role, role) for role in ROLES}
    strangers = ["", "twinrun_" + "0" * 64, create(project, "former", "admin")]
    project.run("token", "revoke", "former")
    services = [s for s in grpcurl(project, "list").stdout.split() if s.startswith("twinrun.")]
    methods = [
        m for service in services for m in grpcurl(project, f"list {service}").stdout.split()
    ]
    assert {method.rpartition(".")[2] for method in methods} == set(ALLOWED)
    for method in methods:
        codes = {role: call(project, method, token)[0] for role, token in tokens.items()}
        admitted = {role for role, code in codes.items() if code != "PermissionDenied"}
        assert admitted == ALLOWED[method.rpartition(".")[2]], method
        assert "Unauthenticated" not in codes.values()
        assert {call(project, method, token)[0] for token in strangers} == {"Unauthenticated"}


def test_every_route_lets_in_its_roles_and_nobody_else(project):
    project.serve()
    tokens = {role: create(project, role, role) for role in ROLES}
    tokens |= {"nobody": "", "stranger": "twinrun_0", "former": create(project, "former", "admin")}
    project.run("token", "revoke", "former")
    project.write("job.yaml", "command: ls")
    project.run("submit", "--detach", "job.yaml")
    of_job = ("", "/logs", "/history", "/report.html", "/report.md", "/report.csv", "/report.json")
    for path, allowed in {
        **dict.fromkeys(("/", "/jobs", "/workers", "/compare"), READ),
        **{"/jobs/1" + page: READ for page in of_job},
        "/healthz": set(tokens),
        "/readyz": set(tokens),
        "/metrics": READ,
    }.items():
        codes = {who: project.fetch(path, token).status for who, token in tokens.items()}
        assert {who for who, code in codes.items() if code == 200} == allowed, path


def test_the_owners_token_is_private_stored_hashed_and_sent_to_no_other_server(project):
    assert "127.0.0.1:7447" in project.run("serve", "--help").stdout
    server = project.serve()
    file = project.home / "service/token"
    token = file.read_text().strip()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert not any(token.encode() in path.read_bytes() for path in project.home.glob("twinrun.db*"))
    assert project.run("list").returncode == 0
    (project.home / "service/address").write_text("127.0.0.1:1")
    assert "the server needs a token" in project.run("list").stderr
    listing = project.start("list", "--token-file", "/dev/stdin", stdin=subprocess.PIPE)
    assert "no jobs yet" in listing.communicate(token)[1]

    # A restart keeps it, unless its file has been lost.
    for removed in (False, True):
        server.terminate()
        server.wait()
        if removed:
            file.write_text("")
        server = project.serve()
        assert ("has been revoked" in run_as(project, token, "list").stderr) == removed
        assert project.run("list").returncode == 0


def test_whoever_takes_a_dead_servers_port_is_sent_nothing(project):
    server = project.serve()
    server.kill()
    server.wait()
    host, port = project.env["TWINRUN_SERVER"].split(":")
    with socket.create_server((host, int(port))) as squatter:
        assert "no server answers" in project.run("list").stderr
        squatter.setblocking(False)
        with pytest.raises(BlockingIOError):
            squatter.accept()


def test_a_worker_may_start_before_its_servers_first_start(project):
    address = f"unix:{project.base}/twinrun.sock"
    project.start("worker", "--server", address)
    project.serve(listen=address)
    assert wait_for(lambda: project.json("workers")["workers"])[0]["slots"] == 1


def test_no_token_travels_in_clear_beyond_this_machine(project):
    # Each is refused before anything listens or connects.
    for address in ("0.0.0.0:0", "[::]:0", "128.0.0.1:0", "localhost.invalid:0"):
        for flags in (("--listen", address), ("--listen", "127.0.0.1:0", "--http", address)):
            done = project.run("serve", *flags)
            assert done.returncode == 2 and "needs TLS" in done.stderr
    assert "never leaves it in clear" in project.run("list", "--server", "http://a.invalid").stderr
    done = project.run("list", "--server", "https://me:hunter2@a.invalid")
    assert "is no address" in done.stderr and "hunter2" not in done.stderr


def test_an_audit_runs_over_tls_and_its_job_gets_no_token(project):
    certificate, key = project.base / "certificate.pem", project.base / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    files = ("-out", certificate, "-keyout", key)
    subprocess.run([TOOLS / "openssl", *request.split(), *files], check=True, capture_output=True)
    wrong = project.run("serve", "--listen", "127.0.0.1:0", "--tls-cert", key, "--tls-key", key)
    assert wrong.returncode == 2 and "and a pair" in wrong.stderr
    project.serve("--tls-cert", certificate, "--tls-key", key)
    tokens = {role: create(project, f"a-{role}", role) for role in ("worker", "submitter")}
    project.env["TWINRUN_TOKEN"] = tokens["worker"]
    assert "pass --ca" in project.run("list").stderr
    project.env["TWINRUN_CA"] = str(certificate)
    in_clear = project.env["TWINRUN_SERVER"].removeprefix("https://")
    assert "write https://" in project.run("list", "--server", in_clear).stderr

    # A stranger's message is not parsed, and the health service needs no token.
    with grpc.secure_channel(
        in_clear, grpc.ssl_channel_credentials(certificate.read_bytes())
    ) as to:
        assert to.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=PATIENCE)
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            to.unary_unary("/twinrun.v1.JobService/PutSnapshot")(b"\xff", timeout=PATIENCE)

    worker = project.start("worker")
    del project.env["TWINRUN_TOKEN"]
    project.tiny_script("assert os.listdir() == ['train.py']; print(dict(os.environ)); train(2)")
    report = project.check("IDENTICAL", "--token-file", project.write("key", tokens["submitter"]))
    assert project.json("list")["jobs"][0]["submitter"] == "a-submitter"
    seen = project.run("logs").stdout + json.dumps(report)
    assert "TMPDIR" in seen and not any(token in seen for token in tokens.values())

    project.run("token", "revoke", "a-worker")
    assert worker.wait(PATIENCE) == 2 and "has been revoked" in worker.stderr.read()


def test_a_local_run_does_not_inherit_the_callers_token(project):
    project.env["TWINRUN_TOKEN"] = "twinrun_secret"
    project.run("check", "--", "env")
    shown = project.run("logs").stdout
    assert "MARKS=" in shown and "twinrun_secret" not in shown


def test_a_worker_touches_only_the_runs_that_it_holds(project):
    project.serve()
    token = create(project, "pool", "worker")
    for contents in ("mine", "another job's"):
        project.write("job.yaml", f"command: ls\nname: {contents}")
        project.write("file", contents)
        project.run("submit", "--detach", "job.yaml")

    def ask(secret, method, **request):
        return call(project, f"twinrun.v1.WorkerService.{method}", token, request, secret)

    name = "host-" + hashlib.sha256(b"first").hexdigest()[:16]
    poll = {"worker": name, "machine": {"id": "m"}, "slots": 1}
    lease = wait_for(lambda: ask("first", "Poll", **poll)[1].get("assignments"))[0]["lease"]
    mine, others = (hashlib.sha256(text).hexdigest() for text in (b"mine", b"another job's"))
    piece = {"name": "stdout", "data": base64.b64encode(b"out").decode()}
    requests = {
        "GetSnapshot": {},
        "GetChunks": {"sha256": [mine]},
        "Append": {"pieces": [piece]},
        "ReportNode": {},
        "GetSharedFiles": {},
        "Finish": {"outcome": {"end": "END_EXITED"}},
    }
    assert ask("second", "Poll", **poll)[0] == "InvalidArgument"
    assert ask("first", "GetChunks", lease=lease, sha256=[others])[0] == "PermissionDenied"
    assert ask("first", "GetWeights", lease=lease)[0] == "PermissionDenied"
    for method, request in requests.items():
        codes = [ask(who, method, lease=lease, **request)[0] for who in ("second", "", "first")]
        assert codes == ["PermissionDenied", "PermissionDenied", "OK"], method
    assert ask("first", "GetSnapshot", lease=lease)[0] == "Aborted"


def test_each_action_is_logged_and_only_a_jobs_submitter_or_an_admin_cancels_it(project):
    project.serve()
    first, second = create(project, "first", "submitter"), create(project, "second", "submitter")
    assert "Revoke it first" in project.run("token", "create", "first", "--role", "admin").stderr
    assert "cannot name" in project.run("token", "create", "local:me", "--role", "admin").stderr
    project.write("job.yaml", "command: ls --password hunter2")
    for _ in range(2):
        run_as(project, first, "submit", "--detach", "job.yaml")
    assert "is not second's" in run_as(project, second, "cancel", 1).stderr
    for job, cancel in ((1, lambda *words: run_as(project, first, *words)), (2, project.run)):
        assert cancel("cancel", job).returncode == 0
        project.run("watch", job)
    project.run("token", "revoke", "second")
    assert [t["name"] for t in project.json("token", "list")["tokens"] if "revoke_time" in t] == [
        "second"
    ]

    entries = project.json("log")["entries"]
    assert [" ".join((e["who"], e["action"], e["subject"])) for e in entries] == [
        "twinrun create-token token owner",
        "owner create-token token first",
        "owner create-token token second",
        "first submit job 1",
        "first submit job 2",
        "first cancel job 1",
        "twinrun verdict job 1",
        "owner cancel job 2",
        "twinrun verdict job 2",
        "owner revoke-token token second",
    ]
    assert "hunter2" not in json.dumps(entries) and len(project.json("log", 1)["entries"]) == 3
    # As docs/formats.md has it.
    head = ""
    for entry in entries:
        keys = ("number", "time", "who", "action", "subject", "detail")
        fields = (head, *(str(entry[key]) for key in keys))
        text = "".join(f"{len(field.encode())}:{field}," for field in fields)
        head = hashlib.sha256(text.encode()).hexdigest()
        assert entry["sha256"] == head


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE audit_log SET who = 'someone' WHERE number = 2", "entry 2 does not match"),
        ("REPLACE INTO audit_log VALUES (1, '', '', '', '', '', '')", "entry 1 does not match"),
        ("DELETE FROM audit_log WHERE number = 2", "entry 2 is missing"),
        ("DELETE FROM audit_log WHERE number = 3", "no entry has that head"),
    ],
)
def test_a_changed_log_is_noticed(project, change, message):
    for name in "abc":
        create(project, name, "viewer")
    head = project.run("log").stderr.split()[-1]
    assert project.run("log", "--head", head).returncode == 0
    database = sqlite3.connect(project.home / "twinrun.db", isolation_level=None)
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        database.execute(change)
    for trigger in ("keeps", "stays", "grows"):
        database.execute(f"DROP TRIGGER audit_log_{trigger}")
    database.execute(change)
    database.close()
    done = project.run("log", "--head", head)
    assert done.returncode == 1 and message in done.stderr


def test_what_cannot_be_logged_does_not_happen(project):
    project.run("list")
    database = sqlite3.connect(project.home / "twinrun.db", isolation_level=None)
    database.execute(
        "CREATE TRIGGER full BEFORE INSERT ON audit_log BEGIN SELECT RAISE(ABORT, 'no room'); END"
    )
    database.close()
    for command in (("check", "--", "ls"), ("token", "create", "a", "--role", "admin")):
        assert "no room" in project.run(*command).stderr
    assert project.json("list")["jobs"] == project.json("token", "list")["tokens"] == []
