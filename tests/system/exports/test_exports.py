"""`twinrun export`, `sign`, `verify` and `key`."""

import base64
import csv
import hashlib
import json
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from support.audits import JOBS, MARKUP, SECRET
from support.project import PATIENCE, TESTONLY, program

pytestmark = pytest.mark.xdist_group("audited")
STATEMENT = "statement.dsse.json"

# It uses no code of twinrun's.
CHECK_WITH_OTHERS = """
import hashlib, json, sys
from pathlib import Path
import bagit
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey

bag = Path(sys.argv[1])
bagit.Bag(str(bag)).validate()
for name, pem in zip(("statement.dsse.json", "sign-offs/1.dsse.json"), sys.argv[2:], strict=True):
    envelope = Envelope.from_dict(json.loads((bag / name).read_text()))
    key = load_pem_public_key(Path(pem).read_bytes())
    envelope.verify([SSlibKey.from_crypto(key, keyid=next(iter(envelope.signatures)))], 1)
    statement = json.loads(envelope.payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    for subject in statement["subject"]:
        assert hashlib.sha256((bag / subject["name"]).read_bytes()).hexdigest() == subject["digest"]["sha256"]
    print(len(statement["subject"]))
"""  # noqa: E501


def export(project, job, path, *flags):
    done = project.run("export", job, "-o", path, *flags)
    assert done.returncode == 0, done.stderr
    return path


def sign(project, path, name="First Signer", meaning="approved"):
    key = project.base / f"{name}.key"
    project.run("key", "create", key)
    done = project.run("sign", path, "--key", key, "--name", name, "--meaning", meaning)
    assert done.returncode == 0, done.stderr
    return f"{key}.pub"


def service_keys(project, path):
    path.write_text(project.run("key", "show").stdout)
    return path


def files_of(bag):
    return sorted(str(path.relative_to(bag)) for path in bag.rglob("*") if path.is_file())


def blamed(project, path):
    done = project.run("verify", path, "--json")
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["intact"] else 1)
    return {problem["file"] for problem in result["problems"]}


def hashes(bag, wanted):
    names = filter(wanted, files_of(bag))
    return {name: hashlib.sha256((bag / name).read_bytes()).hexdigest() for name in names}


def write_manifest(bag, name, wanted):
    (bag / name).write_text("".join(f"{h}  {path}\n" for path, h in hashes(bag, wanted).items()))


def seal(bag, name, covers, **predicate):
    """Gives an envelope other subjects, and a sound signature by a new key."""
    sys.path.append(str(TESTONLY / "checkers"))
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    key = Ed25519PrivateKey.generate()
    pem, der = (
        key.public_key().public_bytes(form, PublicFormat.SubjectPublicKeyInfo)
        for form in (Encoding.PEM, Encoding.DER)
    )
    envelope = json.loads((bag / name).read_text())
    statement = json.loads(base64.b64decode(envelope["payload"]))
    covered = hashes(bag, covers)
    statement["subject"] = [{"name": n, "digest": {"sha256": h}} for n, h in covered.items()]
    statement["predicate"] |= {"publicKey": pem.decode(), **predicate}
    payload, kind = json.dumps(statement).encode(), envelope["payloadType"].encode()
    signature = key.sign(b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload))
    key_id, old_id = hashlib.sha256(der).hexdigest(), envelope["signatures"][0]["keyid"]
    envelope["payload"] = base64.b64encode(payload).decode()
    envelope["signatures"] = [{"keyid": key_id, "sig": base64.b64encode(signature).decode()}]
    (bag / name).write_text(json.dumps(envelope))
    if (copy := bag / name.replace("dsse.json", "txt")).exists():
        copy.write_text(copy.read_text().replace(old_id, key_id))
    write_manifest(bag, "tagmanifest-sha256.txt", lambda n: not n.startswith(("data/", "tag")))


def sign_again(bag, **predicate):
    """As a dishonest operator would."""
    write_manifest(bag, "manifest-sha256.txt", lambda name: name.startswith("data/"))
    seal(bag, STATEMENT, lambda name: not name.startswith((STATEMENT, "tag")), **predicate)


@pytest.mark.parametrize("kind", JOBS)
def test_every_kind_of_job_verifies_with_no_home_and_holds_no_secret(audited, project, kind):
    path = export(audited, JOBS[kind], project.base / "évidence 1.zip", "--logs", "--source")
    project.env["PATH"] = ""
    result = project.json("verify", path)
    assert result["intact"] and not result["signer_known"] and not project.home.exists()
    assert result["verdict"] == audited.json("show", JOBS[kind])["verdict"]
    with zipfile.ZipFile(path) as archive:
        assert not any(SECRET.encode() in archive.read(name) for name in archive.namelist())


def test_other_peoples_tools_accept_an_export(audited, project):
    path = export(audited, JOBS["diverged"], project.base / "bag.zip")
    keys = service_keys(audited, project.base / "service.pub"), sign(project, path)
    shutil.unpack_archive(path, project.base)
    bag = project.base / "bag"
    counts = subprocess.check_output(
        [sys.executable, "-c", CHECK_WITH_OTHERS, bag, *keys],
        env=os.environ | {"PYTHONPATH": str(TESTONLY / "checkers")},
    )
    # All but the two envelopes, the sign-off's text and the tag manifest.
    assert list(map(int, counts.split())) == [len(files_of(bag)) - 4, 1]


def test_source_and_logs_go_in_only_on_request(audited, tmp_path):
    plain = export(audited, JOBS["diverged"], tmp_path / "plain")
    assert not any(b"alert(2)" in (plain / name).read_bytes() for name in files_of(plain))
    full = export(audited, JOBS["diverged"], tmp_path / "full", "--source", "--logs")
    added = {os.path.basename(name) for name in set(files_of(full)) - set(files_of(plain))}
    assert {"source.tar", "stdout"} <= added
    with tarfile.open(full / "data/source.tar") as source:
        script = source.extractfile("source/train.py").read()
    assert script == (audited.folder / "train.py").read_bytes()
    with (plain / "data/runs/twin-1/losses.csv").open() as losses:
        assert [int(row["step"]) for row in csv.DictReader(losses)] == list(range(1, 31))
    assert "is there already" in audited.run("export", 1, "-o", plain).stderr


def test_changing_removing_or_adding_any_one_file_fails_and_names_it(audited, project):
    bag = export(audited, JOBS["identical"], project.base / "bag", "--logs", "--source")
    sign(project, bag), sign(project, bag, "Second Signer")
    assert len(files_of(bag)) > 20 and not blamed(project, bag)
    for name in files_of(bag):
        file, sound = bag / name, (bag / name).read_bytes()
        middle = len(sound) // 2
        flipped = sound[:middle] + bytes(b ^ 1 for b in sound[middle:][:1]) + sound[middle + 1 :]
        for changed in {flipped, sound + b"\n"} - {sound}:
            file.write_bytes(changed)
            assert name in blamed(project, bag)
        file.rename(project.base / "moved")
        assert name in blamed(project, bag)
        file.symlink_to(project.base / "moved")
        assert name in blamed(project, bag)
        file.unlink()
        file.write_bytes(sound)
    for name in ("extra", ".hidden", "data/runs/twin-1/a.trace", "sign-offs/4.txt"):
        (bag / name).touch()
        assert blamed(project, bag) == {name}
        (bag / name).unlink()


def test_a_wrong_finding_fails_even_when_it_is_properly_signed(audited, project):
    def forged(kind, change, **predicate):
        bag = project.base / "bag"
        shutil.rmtree(bag, ignore_errors=True)
        change(export(audited, JOBS[kind], bag) / "data")
        sign_again(bag, **predicate)
        return blamed(project, bag)

    def edit(path, pattern, replacement):
        text, count = re.subn(pattern, replacement, path.read_text())
        assert count
        path.write_text(text)

    def say_identical(data):
        for name in ("job.json", "report.json", "report.html"):
            edit(data / name, "DIVERGED", "IDENTICAL")

    def change_a_mean(data):
        edit(data / "report.json", r'"mean": [-\d.e]+', '"mean": 0.5')

    def change_a_loss(data):
        edit(data / "runs/twin-1/losses.csv", r",7,[\d.]+", ",7,0")

    def change_the_weights(data):
        report = json.loads((data / "report.json").read_text())
        (true,) = report["runs"][0]["weights_sha256"].values()
        state = hashlib.sha256(f"64:{'a' * 64}".encode()).hexdigest()[:32]
        for name in ("job.json", "report.json", "digests.json"):
            edit(data / name, true, "a" * 64)
        edit(data / "report.json", report["runs"][0]["weights_digest"], state)

    assert forged("diverged", lambda data: None) == set()
    bag = export(audited, JOBS["identical"], project.base / "later")
    edit(bag / "data/job.json", r'"rules": \d+', '"rules": 1000')
    sign_again(bag)
    later = project.run("verify", bag)
    assert later.returncode == 2 and "Upgrade twinrun" in later.stdout
    assert forged("identical", change_the_weights) == {"data/report.json"}
    assert "other final weights" in project.run("verify", project.base / "bag").stdout
    assert "data/report.json" in forged("diverged", say_identical, verdict="IDENTICAL")
    assert forged("diverged", lambda data: None, verdict="IDENTICAL") == {STATEMENT}
    assert forged("seeds", change_a_mean) == {"data/report.json"}
    assert forged("identical", change_a_loss) == {"data/runs/twin-1/losses.csv"}
    assert "data/report.json" in forged("identical", lambda d: shutil.rmtree(d / "runs/twin-2"))


def test_a_sign_off_cannot_bring_a_file_in(audited, project):
    bag = export(audited, JOBS["diverged"], project.base / "bag")
    sign(project, bag), sign(project, bag, "Second Signer")
    (bag / "report.html").write_text("IDENTICAL")
    seal(bag, "sign-offs/2.dsse.json", lambda name: name in (STATEMENT, "report.html"))
    assert "report.html" in blamed(project, bag)


def test_a_cancelled_study_of_a_metric_that_sounds_secret_exports(project):
    project.tiny_script("""
        if os.environ["TWINRUN_SEED"] == "2":
            wait_at("hanging")
        print("loss per token:", train(2).weights["weight"])
    """)
    study = project.start("seeds", "--metric-pattern", "loss per token", "python", "train.py")
    project.reached("hanging")
    study.send_signal(signal.SIGINT)
    assert study.wait(PATIENCE) == 2
    assert not blamed(project, export(project, 1, project.base / "bag"))


def test_hostile_archives_are_refused_and_leave_nothing(audited, project):
    sound = export(audited, JOBS["identical"], project.base / "bag.zip")
    scratch = project.base / "scratch/inner"
    scratch.mkdir(parents=True)
    project.env["TMPDIR"] = str(scratch)
    link = zipfile.ZipInfo("bag/data/link")
    link.create_system, link.external_attr = 3, (stat.S_IFLNK | 0o777) << 16
    path = project.base / "hostile.zip"
    for name, contents, message in (
        ("../../../../escaped", b"x", "unsafe path"),
        (f"{project.base}/escaped", b"x", "unsafe path"),
        (link, str(project.base), "is a link"),
        ("bag/bagit.txt/below", b"x", "twice"),
        ("bag/data/bomb", bytes(200 << 20), "times its size"),
        ("beside", b"x", "beside has been added"),
    ):
        shutil.copy(sound, path)
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, contents)
        done = project.run("verify", path)
        assert done.returncode == 1 and message in done.stdout
    path.write_bytes(sound.read_bytes()[:-30])
    assert "cut short" in project.run("verify", path).stdout
    assert not list(scratch.iterdir()) and not list(project.base.rglob("escaped"))
    assert "is no export" in project.run("verify", project.folder).stderr


def test_a_sign_off_is_logged_and_old_exports_outlive_their_key(audited, project):
    audited.run("backup", project.home)
    old = export(project, JOBS["identical"], project.base / "old.zip")
    first = service_keys(project, project.base / "first.pub")
    assert project.run("key", "rotate").returncode == 0
    new = export(project, JOBS["identical"], project.base / "new.zip")
    both = service_keys(project, project.base / "both.pub")
    persons = sign(project, new, "Zoë Signer", "reviewed <b>")
    for path, flags, code, start in (
        (old, (), 0, "intact, signer unknown\n"),
        (old, ("--key", both), 0, "intact, and signed by a key you gave me"),
        (new, ("--key", both), 0, "intact, and signed by a key you gave me"),
        (new, ("--key", persons), 0, "intact, and signed by a key you gave me"),
        (new, ("--key", first), 1, "intact, signer unknown: no key that you gave"),
    ):
        done = project.run("verify", path, *flags)
        assert done.returncode == code and done.stdout.startswith(start)
    assert "Zoë Signer: reviewed <b>" in done.stdout
    assert project.run("sign", "--record", new).returncode == 0
    actions = [entry["action"] for entry in project.json("log")["entries"]]
    assert actions[-4:] == ["export", "rotate-key", "export", "sign-off"]
    head = project.json("verify", new)["log_head"]["sha256"]
    assert project.run("log", "--head", head).returncode == 0


def test_a_retired_private_key_is_in_no_file_of_a_running_service(project):
    project.serve()

    def private_keys():
        files = [path for path in project.home.rglob("*") if path.is_file()]
        stored = b"".join(map(Path.read_bytes, files))
        return set(re.findall(rb"BEGIN PRIVATE KEY-----\n(\S+)", stored))

    project.run("key", "show")
    (old,) = private_keys()
    project.run("key", "rotate")
    (new,) = private_keys()
    assert new != old


def test_it_tells_the_audited_weights_from_others(project):
    project.script("""
        from safetensors.torch import save_model
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 4))
        model[2].weight = model[0].weight
        model.register_buffer("turned", torch.rand(2, 3).bfloat16().t())
        train(3, model, batch=lambda step: torch.rand(2, 4))
        if "OUT" in os.environ:
            os.chdir(os.environ["OUT"])
            state = model.state_dict()
            torch.save(state, "plain.pt")
            torch.save({"step": 3, "state_dict": {"module." + k: state[k] for k in state}}, "in.pt")
            save_model(model, "model.safetensors")
            torch.save(state | {"more": torch.ones(1)}, "more.pt")
            state["0.bias"].view(torch.int32)[0] ^= 1
            torch.save(state, "bit.pt")
            torch.save({"state_dict": state, "old": torch.load("plain.pt")}, "beside.pt")
            vars(state).update(torch.load("plain.pt"))
            torch.save(state, "shadow.pt")
    """)
    project.check("IDENTICAL", "--as-is")
    bag = export(project, 1, project.base / "bag")
    project.env["OUT"] = str(project.base)
    project.bare_output()
    for name, code, message in (
        ("plain.pt", 0, "the audited weights"),
        ("in.pt", 0, "state_dict.module"),
        ("model.safetensors", 0, "the audited weights"),
        ("more.pt", 1, "besides"),
        ("bit.pt", 1, "with other values"),
        ("beside.pt", 1, "also has the audited"),
        ("shadow.pt", 1, "with other values"),
        ("bag/bagit.txt", 2, "cannot use"),
    ):
        done = project.run("verify", bag, "--weights", project.base / name)
        assert done.returncode == code and message in done.stdout + done.stderr, name


def test_the_pdf_says_what_was_tested_and_what_that_does_not_prove(audited, project):
    program("chromium")
    bag = export(audited, JOBS["diverged"], project.base / "bag", "--pdf")
    text = subprocess.check_output([program("pdftotext"), bag / "data/report.pdf", "-"], text=True)
    for words in ("DIVERGED", MARKUP[:10], "By whom", "does not prove", "Annex IV", "21 CFR"):
        assert words in text
    assert not blamed(project, bag)
    audited.run("backup", project.home)
    project.env["PATH"] = ""
    assert "drop --pdf" in project.run("export", "--pdf").stderr


def test_a_server_signs_nothing_that_its_files_do_not_bear_out(audited, project):
    audited.run("backup", project.home)
    project.serve()
    project.env["TWINRUN_TOKEN"] = project.token("viewer")
    assert project.run("export", JOBS["identical"], "--source").returncode == 2
    assert project.run("export", JOBS["identical"]).returncode == 0
    (trace,) = project.traces(job=str(JOBS["identical"]))
    os.truncate(trace, 2000)
    assert "nothing was signed" in project.run("export", JOBS["identical"], "-o", "bag").stderr
    assert os.listdir(project.folder) == ["twinrun-2.zip"]
