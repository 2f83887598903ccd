"""`init`, the schema, completions, and help with what was mistyped."""

import json
import socket
import subprocess
import sys

import pytest
import yaml

from support.project import PATIENCE, ROOT, TESTONLY, program

SCHEMA = json.loads((ROOT / "proto/spec.schema.json").read_text())


def schema_errors(spec):
    sys.path.append(str(TESTONLY / "checkers"))
    from jsonschema import Draft7Validator

    Draft7Validator.check_schema(SCHEMA)
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(spec)]


def test_init_writes_a_spec_that_runs_and_never_writes_over_one(project):
    project.tiny_script("train(2)", "train_é net.py")
    assert "twinrun init" in project.run("submit").stderr
    assert project.run("init").returncode == 0
    assert "is there already" in project.run("init", "ls").stderr
    assert project.json("submit")["verdict"] == "IDENTICAL"

    command = ["echo", "a: b", "yes", "#", "1e3", "--help", "\\'\"", ""]
    for name in ("in/job.yaml", "job.json"):
        project.run("init", "-o", name, "--", *command)
        spec = yaml.safe_load((project.folder / name).read_text())
        assert spec["command"] == command and not schema_errors(spec)
        project.run("submit", name)
    assert [job["spec"]["command"] for job in project.json("list")["jobs"][:-1]] == [command] * 2


def test_the_schema_takes_an_exported_spec_and_refuses_mistakes(project):
    assert json.loads(project.run("init", "--schema").stdout) == SCHEMA
    project.run("seeds", "--variant=a=b", "--timeout=2h", "--env=A=1", "--direction=lower", "false")
    project.run("export", "-o", "bag")
    assert not schema_errors(json.loads((project.folder / "bag/data/spec.json").read_text()))
    project.run("submit", "bag/data/spec.json")
    again, first = project.json("list")["jobs"]
    assert again["spec"] == first["spec"]
    for wrong in ({"stpes": 2}, {"steps": 0}, {"audit": "all"}, {"env": {"A": [1]}}):
        assert schema_errors({"command": "ls"} | wrong)


def test_a_spec_comes_through_a_socket_and_output_follows_the_umask_and_the_disk(project):
    sender, stdin = socket.socketpair()
    with sender, stdin:
        sender.sendall(b"command: ['false']")
        sender.shutdown(socket.SHUT_WR)
        assert project.run("submit", "-", stdin=stdin).stdout.startswith("INCONCLUSIVE")
    project.run("show", "-o", "report.html", umask=0o077)
    assert (project.folder / "report.html").stat().st_mode & 0o777 == 0o600
    with open("/dev/full", "w") as full:
        done = project.run("show", stdout=full)
    assert done.returncode == 2 and "could not write" in done.stderr


def test_what_is_misspelt_gets_a_suggestion(project):
    assert "Did you mean 'check'?" in project.run("chekc").stderr
    assert "Did you mean '--steps'?" in project.run("check", "--stpes", "5", "ls").stderr
    stray = project.run("check", "--exclude", "a.sh", "b.sh", "--", "ls")
    assert stray.returncode == 2 and "--exclude takes one value, and 'b.sh'" in stray.stderr
    assert project.run("help", "verify").stdout == project.run("verify", "--help").stdout != ""


# Each prints what its shell offers at the end of the line $1.
OFFERS = {
    "bash": """source <(twinrun completions bash); read -ra COMP_WORDS <<<"$1"
        [[ $1 != *' ' ]] || COMP_WORDS+=(''); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        $(complete -p twinrun | grep -o '_twinrun') twinrun; echo "${COMPREPLY[@]}" """,
    "zsh": """autoload compinit; compinit -uD; source <(twinrun completions zsh)
        compadd() { print -- ${(P)2} }; _files() { }
        words=("${(@s: :)1}"); CURRENT=$#words; $_comps[twinrun]""",
    "fish": "twinrun completions fish | source; complete -C $argv[2] | cut -f1",
}


@pytest.mark.parametrize("shell", OFFERS)
def test_each_shell_completes_commands_flags_and_choices(project, shell):
    for line, offered in {
        "twinrun co": {"compare", "completions"},
        "twinrun check --steps 5 --as": {"--as-is"},
        "twinrun check --level ": {"full", "light"},
        "twinrun token ": {"create", "list", "revoke"},
        "twinrun check python train.py --a": set(),
    }.items():
        command = [program(shell), "-c", OFFERS[shell], shell, line]
        env = project.env | {"HOME": str(project.base)}
        shown = subprocess.check_output(command, env=env, cwd=project.folder, timeout=PATIENCE)
        assert set(shown.decode().split()) == offered, line


def test_a_command_that_is_mistyped_gets_advice_that_fits(project):
    project.write("train.py", "import argparse; argparse.ArgumentParser().parse_args()")
    for command, advice in (
        (["train.py"], "Put python in front"),
        (["python train.py"], "Drop the quotes"),
        (["A=1", "python", "train.py"], "--env"),
        (["python", "train.py", "--steps", "3"], "go before the command"),
    ):
        assert advice in project.check("INCONCLUSIVE", command=command)["obstacle"]["next_step"]
