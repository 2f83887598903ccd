"""Secrets reach the run and nobody else, by whichever way they came in."""

import contextlib
import hashlib
import json
import random
import shutil
import sqlite3
import string

import pytest

from support.project import ROOT, TESTONLY
from twinrun.v1 import job_pb2

FORMATS = ("text", "json", "html", "markdown", "csv")
FILES = (
    ".netrc",
    ".envrc",
    "prod.env",
    "secrets.yaml",
    "kaggle.json",
    ".comet.config",
    "local/deep/my.toml",
)
# It shows its secrets in every way it can, and fails unless it has got them whole.
LEAKING = """
    import argparse, hashlib
    parser = argparse.ArgumentParser()
    for name in "--api-key --hf_token --db-url --apiKey --webhook --pwd --sum --lr".split():
        parser.add_argument(name)
    given = vars(parser.parse_args())
    wanted = given.pop("sum")
    names = "HF_TOKEN", "DB_PASSWORD", "MY_SERVICE_TOKEN"
    known = " ".join([*filter(None, given.values()), *(os.environ[name] for name in names)])
    assert hashlib.sha256(known.encode()).hexdigest() == wanted
    known += "".join(open(name).read() for name in os.environ["FILES"].split())
    for word in known.split():
        for half in word[:5], word[5:] + "\\n":
            print(half, end="", flush=True)
    print(dict(os.environ), sys.argv, file=sys.stderr)
    train(3, batch=lambda step: ONES * (0.1 if "CRASH" in os.environ else os.getpid() % 999 / 999))
    if os.environ.get("CRASH"):
        raise RuntimeError("401 for " + known)
"""


def plant(project, seed):
    """Returns the secrets, the options and the command."""
    chance = random.Random(seed)
    secrets = []

    def new():
        letters = chance.choices(string.ascii_letters + string.digits, k=chance.randint(9, 40))
        secrets.append("".join(letters) + str(chance.randint(0, 9)))
        return secrets[-1]

    arguments = {
        "--api-key": new(),
        "--hf_token": new(),
        "--db-url": f"postgres://me:{new()}@db/runs",
        "--apiKey": new(),
        "--webhook": f"https://hooks.example.com/{new()}",
        "--pwd": new(),
    }
    variables = {"HF_TOKEN": new(), "DB_PASSWORD": new()}
    project.env["MY_SERVICE_TOKEN"] = new()
    forms = ("machine a login b password {}", "export API_KEY={}", "TOKEN='{}'", "db_password: {}")
    forms += ('{{"username": "me", "key": "{}"}}', "[comet]\napi_key = {}", 'secret = "{}"')
    for name, form in zip(FILES, forms, strict=True):
        project.write(name, form.format(new()) + "\n")
    project.write(".gitignore", "local")
    known = [*arguments.values(), *variables.values(), project.env["MY_SERVICE_TOKEN"]]
    command = ["python", "train.py", "--sum", hashlib.sha256(" ".join(known).encode()).hexdigest()]
    for name, value in chance.sample(sorted(arguments.items()), len(arguments)):
        command += chance.choice([[name, value], [f"{name}={value}"]])
    variables["FILES"] = " ".join(FILES)
    return secrets, [f"--env={name}={value}" for name, value in variables.items()], command


def files_below(folder):
    return {str(path): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def ways_out(project, job, other):
    """All that twinrun can be made to say of the job, by the command or file that says it."""
    out = project.base / f"out-{job}"
    out.mkdir(exist_ok=True)
    commands = [("list",), ("list", "--json"), ("log",), ("history", job), ("watch", job)]
    commands += [
        ("logs", job),
        ("logs", job, "--run", "twin-2"),
        ("export", job, "--source", "--logs", "-o", "bag"),
    ]
    commands += [("show", job, "--format", each) for each in FORMATS]
    commands += [("compare", job, other), ("compare", job, other, "--json")]
    commands += [("send", job, "--to", "tensorboard", "--at", "board")]
    project.env["PYTHONPATH"] = str(TESTONLY / "trackers")
    said = {}
    for words in commands:
        done = project.run(*words, cwd=out)
        assert done.stdout or done.returncode == 0, (words, done.stderr)
        said[words] = (done.stdout + done.stderr).encode()
    return said | files_below(out)


def leaks(secrets, said):
    return [(way, each) for way, text in said.items() for each in secrets if each.encode() in text]


@pytest.mark.parametrize(("seed", "is_shared"), [(1, False), (2, True)])
def test_no_secret_leaves_by_any_way_or_stays_in_the_home(project, seed, is_shared):
    secrets, options, command = plant(project, seed)
    project.script("    ONES = torch.ones(4)" + LEAKING)
    if is_shared:
        project.serve()
        project.start("worker")
        options.append(f"--env=MY_SERVICE_TOKEN={project.env['MY_SERVICE_TOKEN']}")
    junit = project.base / "junit.xml"
    said = {}
    for job, more, code in (1, (), 1), (2, ("--env", "CRASH=1"), 2):
        done = project.run(
            "check", "--no-explain", "--junit", junit, *options, *more, "--", *command
        )
        assert done.returncode == code and ("401 for" in done.stdout) == bool(more), done.stdout
        said[job] = (done.stdout + done.stderr).encode() + junit.read_bytes()
    for job, other in (1, 2), (2, 1):
        said |= {(job, way): text for way, text in ways_out(project, job, other).items()}
    if is_shared:
        viewer = project.token("viewer")
        for page in "/", "/jobs/2", "/jobs/2/logs", "/jobs/1/history", "/compare?first=1&second=2":
            said[page] = project.fetch(page, viewer).text.encode()
        said["events"] = (project.base / "events").read_bytes()
    said |= files_below(project.home)
    assert leaks(secrets, said) == []
    assert b"--api-key" in said[1, ("list", "--json")] and b"(hidden)" in said[1, ("logs", 1)]


def test_a_queued_jobs_secrets_outlast_a_restart_and_go_when_it_ends(project):
    secrets, options, command = plant(project, 3)
    options.append(f"--env=MY_SERVICE_TOKEN={project.env['MY_SERVICE_TOKEN']}")
    project.tiny_script("    ONES = 1" + LEAKING)
    server = project.serve()
    variables = dict(option.split("=", 2)[1:] for option in options)
    spec = {"command": command, "env": variables, "no_explain": True}
    assert project.run("submit", "--detach", project.write("job.json", json.dumps(spec))).stdout
    assert project.run("backup", project.base / "backup").returncode == 0
    assert leaks(secrets, files_below(project.base / "backup")) == []
    server.kill()
    server.wait()
    project.serve()
    project.start("worker")
    project.report(project.start("watch", 1, "--json"), "DIVERGED")
    assert leaks(secrets, files_below(project.home)) == []


def test_more_seeds_take_the_secrets_again(project):
    project.tiny_script("""
        assert sys.argv[2] == os.environ["HF_TOKEN"][::-1] == "0123456789ab"
        train(2)
    """)
    command = ("python", "train.py", "--api-key", "0123456789ab")
    project.seeds("--seeds", 2, "--env", "HF_TOKEN=ba9876543210", command=command)
    refused = project.run("seeds", "--add", 1)
    assert refused.returncode == 2
    assert "--env 'HF_TOKEN=(hidden 2)' -- python train.py --api-key '(hidden)'" in refused.stderr
    project.env["HF_TOKEN"] = "ba9876543210"
    report = project.seeds("--add", 1, command=command)
    assert len(report["seeds"]["variants"][0]["results"]) == 3


def test_only_its_submitter_gets_a_jobs_source(project):
    project.serve()
    project.start("worker")
    tokens = {
        name: project.run("token", "create", name, "--role", role).stdout.strip()
        for name, role in (("author", "submitter"), ("other", "submitter"), ("viewer", "viewer"))
    }
    project.env["TWINRUN_TOKEN"] = tokens["author"]
    for version in 1, 2:
        project.tiny_script(f"train(2)  # trade secret {version}")
        project.check("IDENTICAL")
    for name, token in tokens.items():
        project.env["TWINRUN_TOKEN"] = token
        for shown in (
            project.run("compare", 1, 2, "--json").stdout,
            project.fetch("/compare?first=1&second=2", token).text,
        ):
            assert "train.py" in shown and ("trade secret" in shown) == (name == "author")
        exported = project.run("export", 1, "--source", cwd=project.base)
        assert (exported.returncode == 0) == (name == "author")


def test_what_is_deleted_is_gone_from_the_homes_bytes(project):
    project.tiny_script("print('printed', 'words'), train(2)  # my private remark")
    project.check("IDENTICAL", command=("python", "train.py", "an-argument"))
    texts = ["my private remark", "printed words", "an-argument"]
    assert {text for _, text in leaks(texts, files_below(project.home))} == set(texts)
    project.tiny_script("train(2)")
    project.check("IDENTICAL")
    assert project.run("delete", 1).returncode == 0
    assert leaks(texts, files_below(project.home)) == []


def test_the_secrets_of_a_job_from_the_first_release_are_hidden_on_the_way_out(project):
    shutil.unpack_archive(ROOT / "tests/formats/v1/home.tar.gz", project.home)
    secrets = ["argument0123", "variable4567"]
    with contextlib.closing(sqlite3.connect(project.home / "twinrun.db")) as database, database:
        (stored,) = database.execute("SELECT job FROM jobs WHERE id = 2").fetchone()
        job = job_pb2.Job.FromString(stored)
        job.spec.command.extend(["--api-key", secrets[0]])
        job.spec.env["HF_TOKEN"] = secrets[1]
        database.execute("UPDATE jobs SET job = ? WHERE id = 2", [job.SerializeToString()])
    for run in "twin-1.1", "twin-2.1":
        (project.home / "jobs/2" / run / "stdout").write_text(f"got {secrets[0]} {secrets[1]}\n")
    said = ways_out(project, 2, 1)
    assert leaks(secrets, said) == []
    assert b"got ****" in said["logs", 2] and b"HF_TOKEN" in said["list", "--json"]
    assert project.run("delete", 2).returncode == 0
    assert leaks(secrets, files_below(project.home)) == []


def test_a_secret_in_a_checks_command_hides_no_spec_file_from_its_runs(project):
    project.write("twinrun.yaml", "command: python train.py")
    project.tiny_script("open('twinrun.yaml').close(); train(1)")
    project.check("IDENTICAL", command=("python", "train.py", "--api-key", "hunter2hunter2"))
