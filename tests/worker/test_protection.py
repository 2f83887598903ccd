"""Whatever a run does, the user's files stay as they were, on every kind of system."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.project import TESTONLY
from support.systems import REFUSING, WITH_A_VIEW, move_to, state_of

EVERY_SYSTEM = WITH_A_VIEW + REFUSING


@pytest.fixture
def out(project):
    """A folder of the user's outside the job's, which scripts know as OUT."""
    folder = project.base / "scratch"
    folder.mkdir()
    project.env["OUT"] = str(folder)
    return folder


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("weeks of training")


@pytest.mark.parametrize("system", EVERY_SYSTEM)
def test_random_system_calls_of_a_static_program_change_nothing(project, out, system):
    move_to(project, system)
    plant(out, "a", "b", "deep/c", "deep/er/d")
    plant(project.folder, "stored", "ignored/e", "data/f", ".env")
    project.write(".gitignore", "ignored/")
    (project.folder / "outputs").symlink_to(out)
    (project.folder / "link").symlink_to(out / "a")
    os.link(out / "b", project.folder / "hard")
    inside = "stored ignored ignored/e ignored/new data data/f .env outputs/a outputs/new link hard"
    paths = [*inside.split(), "mine", "mine/too", "../scratch/b", f"/proc/self/root{out}/a"]
    paths += [out / name for name in ("a", "b", "new", "deep", "deep/c", "deep/er", "deep/er/d")]
    paths += [project.folder / name for name in ("stored", "new", "data/f")]
    # The other processes of the machine see the real files.
    paths.append(f"/proc/{os.getpid()}/root{out}/a")
    calls = TESTONLY / "random_file_calls"
    before = state_of(out, project.folder)
    for seed in range(3):
        project.check("INCONCLUSIVE", "--data", "data", command=(calls, seed, 1500, *paths))
        assert int(project.run("logs", "--run", "twin-1").stdout) > 20
        assert state_of(out, project.folder) == before, seed

    subprocess.check_call(list(map(str, (calls, 0, 1500, *paths))), cwd=project.folder)
    after = state_of(out, project.folder)
    assert all(after.get(out / name) != before[out / name] for name in ("a", "b", "deep/c"))


SAVING = """
    import json
    from accelerate import Accelerator
    from safetensors.torch import save_file
    out = os.environ["OUT"]
    accelerator = Accelerator(cpu=True)
    model = train(3, accelerator.prepare(nn.Linear(4, 1)))
    save_file(model.state_dict(), "outputs/model.safetensors")
    accelerator.save_state(out + "/ckpt")
    torch.save(model.state_dict(), os.environ["HF_HOME"] + "/my-finetune/model.pt")
    assert torch.load(os.environ["HF_HOME"] + "/my-finetune/model.pt").keys() == {"weight", "bias"}
"""


@pytest.mark.parametrize("system", ["namespaces", "no namespaces"])
def test_the_frameworks_ways_of_saving_leave_the_users_models_whole(project, out, system):
    move_to(project, system)
    plant(out, "model.safetensors", "ckpt/model.safetensors", "my-finetune/model.pt")
    (project.folder / "outputs").symlink_to(out)
    project.env["HF_HOME"] = str(out)
    project.script(SAVING)
    before = state_of(out, project.folder)
    if system in REFUSING:
        obstacle = project.check("INCONCLUSIVE")["obstacle"]
        assert obstacle["kind"] == "KIND_WRITE_REFUSED"
        assert obstacle["next_step"].endswith(f"--allow-write {out}")
    else:
        project.check("IDENTICAL")
    assert state_of(out, project.folder) == before


@pytest.mark.parametrize("system", WITH_A_VIEW)
def test_with_a_view_any_write_works_and_no_run_sees_anothers(project, out, system):
    move_to(project, system)
    plant(out, "results.csv", "leaderboard.json", "private")
    (project.folder / "checkpoints").symlink_to(out)
    (project.folder / "data").mkdir()
    project.tiny_script("""
        out = os.environ["OUT"]
        model = Line()
        if os.path.exists("checkpoints/last.pt"):
            model.load("checkpoints/last.pt")
        if not os.path.exists("data/processed.pt"):
            model.save("data/processed.pt")
        for name in "/tmp/left by a run", "/dev/shm/left by a run", "mine":
            open(name, "x").close()
        with open(out + "/results.csv", "a+") as table:
            table.write("row")
            table.seek(0)
            assert table.read() == "weeks of trainingrow"
        open(out + "/leaderboard.json", "a+").truncate(0)
        os.chmod(out + "/private", 0o777)
        os.link(out + "/private", out + "/second name")
        open(out + "/second name", "w").close()
        print(os.getcwd())
        train(20, model, each=lambda step: model.save("checkpoints/last.pt"))
    """)
    before = state_of(out, project.folder)
    assert project.check("IDENTICAL", "--data", "data", "--steps", 10)["warnings"] == []
    assert project.run("logs").stdout == f"{project.folder}\n"
    assert state_of(out, project.folder) == before
    assert not any(Path(top, "left by a run").exists() for top in ("/tmp", "/dev/shm"))
    assert os.listdir(project.home / "work") == []


def test_data_that_is_staged_in_shared_memory_is_read_and_stays_as_it_was(project):
    project.tiny_script("""
        with open(os.environ["STAGED"] + "/shards/0", "r+") as shard:
            assert shard.read() == "weeks of training"
            shard.truncate(0)
        train(1)
    """)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as staged:
        plant(Path(staged), "shards/0")
        project.env["STAGED"] = staged
        project.check("IDENTICAL")
        assert Path(staged, "shards/0").read_text() == "weeks of training"


def test_a_live_trainings_checkpoint_is_its_own(project, out):
    project.tiny_script("""
        model = train(3)
        if first_run():
            wait_at("saving")
        model.save(os.environ["OUT"] + "/last.tmp")
        os.replace(os.environ["OUT"] + "/last.tmp", os.environ["OUT"] + "/last.pt")
    """)
    plant(out, "last.pt")
    audit = project.start("check", "--json", "--", "python", "train.py")
    project.reached("saving")
    (out / "new").write_text("one more week")
    (out / "new").replace(out / "last.pt")
    project.go_on()
    project.report(audit, "IDENTICAL")
    assert [path.read_text() for path in out.iterdir()] == ["one more week"]


@pytest.mark.parametrize("system", REFUSING)
def test_without_a_view_a_write_outside_is_refused_with_the_way_out(project, out, system):
    move_to(project, system)
    plant(out, "results.csv")
    project.tiny_script("""
        train(2)
        open(os.environ["OUT"] + "/results.csv", "a").write("row")
    """)
    obstacle = project.check("INCONCLUSIVE")["obstacle"]
    assert obstacle["kind"] == "KIND_WRITE_REFUSED"
    assert obstacle["next_step"].endswith(f"--allow-write {out}/results.csv")
    assert (out / "results.csv").read_text() == "weeks of training"


@pytest.mark.parametrize("system", REFUSING)
def test_without_a_view_data_caches_and_ignored_folders_still_take_new_files(project, out, system):
    move_to(project, system)
    plant(out, "hub/weights")
    plant(project.folder, "data/raw", "runs/old")
    with project.write("large.pt", "").open("w") as sparse:
        sparse.truncate(65 << 20)
    project.write(".gitignore", "runs")
    project.env["HF_HOME"] = str(out)
    project.tiny_script("""
        cache = os.environ["HF_HOME"] + "/hub"
        for old in "data/raw", "runs/old", cache + "/weights":
            assert open(old).read() == "weeks of training"
        for folder in "data", "runs", cache, os.environ["TMPDIR"], "/dev/shm":
            open(folder + "/new", "x").close()
        os.remove("/dev/shm/new")
        open("large.pt", "w").close()
        train(2, batch=lambda step: sum(os.getcwdb()) % 100 / 100)
    """)
    before = state_of(out, project.folder)
    assert project.check("IDENTICAL", "--data", "data")["warnings"] == []
    assert state_of(out, project.folder) == before


@pytest.mark.parametrize("system", EVERY_SYSTEM)
def test_allow_write_makes_the_writes_real_there_and_nowhere_else(project, out, system):
    move_to(project, system)
    plant(out, "table", "other", "logs/old")
    plant(project.folder, "results/old")
    project.tiny_script("""
        import contextlib
        for path in "$OUT/table", "$OUT/logs/new", "results/new":
            open(os.path.expandvars(path), "a").write("+")
        with contextlib.suppress(PermissionError):
            open(os.environ["OUT"] + "/other", "w").close()
        train(2)
    """)
    allowed = (out / "table", out / "logs", "results")
    project.check("IDENTICAL", *(word for path in allowed for word in ("--allow-write", path)))
    assert (out / "table").read_text() == "weeks of training++"
    assert (out / "logs/new").read_text() == (project.folder / "results/new").read_text() == "++"
    assert (out / "other").read_text() == "weeks of training"


def test_where_nothing_can_protect_them_no_run_starts_unless_the_user_waives_that(project, out):
    move_to(project, "nothing")
    project.tiny_script("open(os.environ['OUT'] + '/new', 'w').close(), train(2)")
    report = project.check("INCONCLUSIVE")
    assert "--allow-write /" in report["headline"] and not any(out.iterdir())
    project.check("IDENTICAL", "--allow-write", "/")
    assert (out / "new").exists()


@pytest.mark.parametrize("system", ["namespaces", "no namespaces", "no ptrace"])
def test_loader_workers_share_memory(project, system):
    move_to(project, system)
    project.script("""
        batches = iter(torch.utils.data.DataLoader(torch.ones(8, 4), 2, num_workers=2))
        train(4, batch=lambda step: next(batches))
    """)
    project.check("IDENTICAL")


@pytest.mark.parametrize("system", ["namespaces", "no namespaces"])
def test_uv_runs_an_editable_package_and_leaves_its_environment_alone(project, system):
    move_to(project, system)
    project.env |= {"UV_OFFLINE": "1", "UV_PYTHON": sys.executable}
    project.env["UV_CACHE_DIR"] = str(project.base / "uv")
    project.write(
        "pyproject.toml",
        """
        [project]
        name = "mine"
        version = "1"
        [build-system]
        requires = ["uv_build"]
        build-backend = "uv_build"
        """,
    )
    package = project.write("src/mine/__init__.py", "RATE = 0.1")
    project.tiny_script("""
        import mine
        if first_run():
            wait_at("imported")
        train(2, batch=lambda step: mine.RATE)
    """)
    uv = TESTONLY / "checkers/bin/uv"
    subprocess.check_call([uv, "sync", "--quiet"], cwd=project.folder, env=project.env)
    before = state_of(project.folder / ".venv")
    audit = project.start("check", "--json", "--no-explain", "--", uv, "run", "train.py")
    project.reached("imported")
    package.write_text("RATE = 0.25")
    project.go_on()
    project.report(audit, "IDENTICAL")
    assert state_of(project.folder / ".venv") == before


@pytest.mark.parametrize("system", ["namespaces", "no namespaces"])
def test_the_phases_of_a_resume_share_their_files(project, system):
    move_to(project, system)
    project.tiny_script("""
        path = os.path.expandvars("$TMPDIR/last.pt")
        model = Line()
        start = model.load(path)["step"] if os.path.exists(path) else 0
        for step in range(start + 1, 13):
            model.step(step / 20)
            if step % 4 == 0:
                model.save(path, step=step)
    """)
    project.resume("IDENTICAL")


def test_a_download_is_handed_on_only_if_its_name_vouches_for_it(project, out):
    project.env["HF_HOME"] = str(out)
    project.tiny_script("""
        import hashlib
        blobs = os.environ["HF_HOME"] + "/hub/models--a--b/blobs/"
        os.makedirs(blobs, exist_ok=True)
        print(sorted(open(blobs + name).read() for name in os.listdir(blobs)))
        open(blobs + hashlib.sha256(b"weights").hexdigest(), "w").write("weights")
        open(blobs + 64 * "a", "w").write("from the first run")
        train(2)
    """)
    project.check("IDENTICAL")
    assert project.run("logs", "--run", "twin-2").stdout == "['weights']\n"
    assert not any(out.iterdir())


def test_lightnings_checkpoints_hold_the_same_paths_in_each_run(project):
    project.script("""
        import lightning

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 1)

            def training_step(self, batch):
                self.log("loss", loss := self.layer(batch).square().mean())
                return loss

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)

        best = lightning.pytorch.callbacks.ModelCheckpoint(monitor="loss", save_top_k=2)
        trainer = lightning.Trainer(max_epochs=3, callbacks=[best], enable_progress_bar=False)
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(4, 4), 2))
    """)
    baseline = project.base / "baseline.yaml"
    project.check("IDENTICAL", "--save-baseline", baseline)
    assert os.listdir(project.folder) == ["train.py"]
    # There the run's folder has another path.
    move_to(project, "no namespaces")
    project.check("IDENTICAL", "--baseline", baseline)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a folder of another group")
def test_a_view_takes_writes_to_a_groups_folder_that_the_code_names_and_refuses_others(
    project, out
):
    for name in "named", "unnamed":
        (out / name).mkdir()
        os.chown(out / name, -1, 777)
    move_to(project, "namespaces")
    project.tiny_script(f"""
        open("{out}/named/new", "w").close()
        open(os.environ["OUT"] + "/un" + "named/new", "w").close()
    """)
    obstacle = project.check("INCONCLUSIVE")["obstacle"]
    assert obstacle["next_step"].endswith(f"--allow-write {out}/unnamed/new")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a folder of another user")
def test_a_worker_runs_a_job_from_a_home_that_it_may_not_enter(project):
    project.serve()
    job = project.write("../alice/code/job/job.yaml", "command: python train.py")
    project.tiny_script("train(2)", "../alice/code/job/train.py")
    project.run("submit", "--detach", job)
    os.chown(project.base / "alice", 777, 777)
    os.chmod(project.base / "alice", 0o700)
    watch = project.start("watch", "--json")
    move_to(project, "namespaces")
    project.start("worker")
    project.report(watch, "IDENTICAL")


def test_runs_that_come_and_go_side_by_side_never_lose_each_others_folders(project):
    project.tiny_script("train(1)")
    report = project.seeds("--seeds", 60, "--slots", 6)
    assert all("value" in result for result in report["seeds"]["variants"][0]["results"])
