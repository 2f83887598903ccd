"""How workers find and hand out GPUs, with a stand-in for NVML."""

import json

import pytest

from support.project import TESTONLY, wait_for

SHOW = ("sh", "-c", 'echo "${CUDA_VISIBLE_DEVICES-unset}"')


@pytest.fixture
def machine(project):
    project.env["LD_LIBRARY_PATH"] = str(TESTONLY)
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        project.env.pop(name, None)
    return project


def seen_by_run(project, *flags):
    """The run's variable, and its machine."""
    report = project.check("INCONCLUSIVE", *flags, command=SHOW)
    shown = project.run("logs", report["job"]).stdout.strip()
    return shown, report["runs"][0]["fingerprint"]["machine"]


@pytest.mark.parametrize(
    ("installed", "environment", "offered"),
    [
        ("L4,L4,L4", {}, "GPU-00ab GPU-10ab GPU-20ab"),
        ("L4,L4,L4", {"CUDA_VISIBLE_DEVICES": "2, 0"}, "GPU-20ab GPU-00ab"),
        ("L4,L4,L4", {"CUDA_VISIBLE_DEVICES": "0,2,-1,1"}, "GPU-00ab GPU-20ab"),
        ("L4,L4,L4", {"CUDA_VISIBLE_DEVICES": "GPU-1,GPU-,GPU-2"}, "GPU-10ab"),
        ("L4,L4", {"CUDA_VISIBLE_DEVICES": ""}, ""),
        ("L4,denied,L4", {"CUDA_VISIBLE_DEVICES": "1"}, "GPU-20ab"),
        ("L4,T4", {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, "GPU-10ab"),
        ("A100/mig,L4", {}, "MIG-1 MIG-4 GPU-10ab"),
        ("A100/mig", {"CUDA_VISIBLE_DEVICES": "MIG-4"}, "MIG-4"),
        ("L4,lost,L4", {}, "GPU-00ab GPU-20ab"),
    ],
)
def test_a_worker_offers_what_cuda_would_show(machine, installed, environment, offered):
    machine.env |= {"STAND_IN_GPUS": installed, **environment}
    shown, found = seen_by_run(machine)
    assert [gpu["uuid"] for gpu in found["gpus"]] == offered.split()
    assert (found["gpu_driver"], bool(found["gpu_problem"])) == ("575.57.08", "lost" in installed)
    assert shown == environment.get("CUDA_VISIBLE_DEVICES", "unset")


def test_a_run_gets_the_number_that_it_asks_for_of_one_model(machine):
    machine.env["STAND_IN_GPUS"] = "T4,L4,L4,L4"
    shown, found = seen_by_run(machine, "--gpus", 2)
    assert shown == "GPU-10ab,GPU-20ab"
    assert (found["gpus"][0]["name"], found["gpus"][0]["compute_capability"]) == ("T4", "8.9")
    assert seen_by_run(machine, "--gpus", 0)[0] == ""
    machine.env["STAND_IN_GPUS"] = "L4"
    assert seen_by_run(machine)[1]["id"] != found["id"]


@pytest.mark.parametrize(
    ("installed", "visible", "words"),
    [
        ("L4,T4", None, "2 GPUs of one model, and this machine offers 1 L4, 1 T4"),
        ("A100/mig", None, "2 GPUs of one model, and this machine offers 2 "),
        ("mismatch", None, "Driver/library version mismatch"),
        ("L4,T4,T4", "1,2", "CUDA_DEVICE_ORDER=PCI_BUS_ID"),
        ("L4,L4", "1,GPU-1", "names a GPU twice"),
    ],
)
def test_a_job_that_this_machine_cannot_serve_is_refused_at_once(
    machine, installed, visible, words
):
    machine.env["STAND_IN_GPUS"] = installed
    machine.env |= {"CUDA_VISIBLE_DEVICES": visible} if visible else {}
    done = machine.run("check", "--gpus", 2, "--", *SHOW)
    assert done.returncode == 2 and words in done.stderr


def test_a_shared_worker_has_a_slot_for_each_gpu_and_gives_each_run_its_own(machine):
    machine.env |= {"STAND_IN_GPUS": "L4,L4,L4", "CUDA_VISIBLE_DEVICES": "1,2"}
    machine.serve()
    assert "2 slots and 2 GPUs" in machine.start("worker").stderr.readline()
    assert "2 L4" in wait_for(lambda: machine.run("workers").stdout)
    held = f'touch {machine.marks}/"$CUDA_VISIBLE_DEVICES"; sleep 600'
    machine.write(
        "held.json",
        json.dumps({"command": ["sh", "-c", held], "allow_write": [str(machine.marks)]}),
    )
    machine.write("large.yaml", "command: ls\ngpus: 3")
    assert "no worker has 3 GPUs" in machine.run("submit", "--detach", "large.yaml").stderr
    for _ in range(2):
        machine.run("submit", "--detach", "held.json")
    wait_for(lambda: len(list(machine.marks.iterdir())) == 2)
    assert {mark.name for mark in machine.marks.iterdir()} == {"1", "2"}


def test_a_worker_that_has_lost_its_gpus_takes_only_jobs_that_ask_for_none(machine):
    machine.env["STAND_IN_GPUS"] = "lost,lost"
    machine.serve()
    assert "only jobs with --gpus 0" in machine.start("worker").stderr.readline()
    wait_for(lambda: machine.json("workers")["workers"])
    machine.write("job.yaml", "command: ls")
    assert "has lost its GPUs" in machine.run("submit", "--detach", "job.yaml").stderr
    machine.tiny_script("train(1)")
    machine.check("IDENTICAL", "--gpus", 0)
    assert machine.json("list")["jobs"][1]["state"] == "STATE_QUEUED"


@pytest.mark.parametrize(
    ("chosen", "seen"), [("0", "2"), ("1,0", "3,2"), ("3", "3"), ("GPU-00ab", "2"), ("-1", "")]
)
def test_a_script_that_picks_gpus_itself_stays_on_those_of_its_run(machine, chosen, seen):
    """DeepSpeed's launcher reads the items as numbers, and it and scripts set them from 0."""
    machine.env |= {"STAND_IN_GPUS": "L4,L4,L4,L4", "CUDA_VISIBLE_DEVICES": "2,3"}
    machine.tiny_script(f"""
        import ctypes, subprocess
        assert [int(item) for item in os.environ["CUDA_VISIBLE_DEVICES"].split(",")] == [2, 3]
        subprocess.run({SHOW}, env={{"CUDA_VISIBLE_DEVICES": {chosen!r}}})
        os.environ["CUDA_VISIBLE_DEVICES"] = {chosen!r}
        getenv = ctypes.CDLL(None).getenv
        getenv.restype = ctypes.c_char_p
        print(getenv(b"CUDA_VISIBLE_DEVICES").decode())
        train(1)
    """)
    machine.check("IDENTICAL", "--gpus", 2)
    assert machine.run("logs").stdout == f"{seen}\n{seen}\n"


def test_what_picks_a_gpus_kernels_is_in_the_fingerprint_and_the_profile(machine):
    names = ("PYTORCH_ALLOC_CONF", "TORCH_BLAS_PREFER_CUBLASLT", "TORCH_CUDNN_SDPA_DEPRIORITIZED")
    machine.env |= dict.fromkeys(names, "1")
    machine.tiny_script("train(1)")
    environment = machine.check("IDENTICAL", "--enforce")["runs"][0]["fingerprint"]["environment"]
    assert {environment[name] for name in (*names, "FLASH_ATTENTION_DETERMINISTIC")} == {"1"}


def test_a_gpu_that_alone_gives_other_bits_is_marked_as_suspect(machine):
    machine.env["STAND_IN_GPUS"] = "L4,L4,L4"
    machine.serve(), machine.start("worker")
    machine.tiny_script("""
        from tiny_trainer import note
        note(observation={"kind": "KIND_DEVICE", "subject": "0", "detail": "cuda:0 (L4)"})
        is_faulty = os.environ["CUDA_VISIBLE_DEVICES"] == "0"
        train(6, batch=lambda step: 0.1 + (step == 4 and is_faulty) * (time.time() % 1))
    """)
    report = machine.explain("--as-is")
    assert [suspect["device"] for suspect in report["suspect_devices"]] == ["GPU-00ab"]
    assert report["divergence"]["device"] == "cuda:0 (L4)" and "cause" not in report
    assert "SUSPECT GPU-00ab" in machine.run("workers").stdout


def test_tf32_is_not_called_harmless_where_the_script_sets_one_switch_back(machine):
    """Lightning advises set_float32_matmul_precision, which leaves cuDNN's switch alone."""
    machine.tiny_script("""
        from tiny_trainer import PLAN, note
        settings = {"cuda.matmul.allow_tf32": "True"}
        settings["cudnn.allow_tf32"] = str("FACTOR_CUDNN_TF32" not in PLAN)
        note(fingerprint={"software": {"gpus": [{"name": "L4"}]}, "settings": settings})
        train(3)
    """)
    found = json.loads(machine.run("diagnose", "--json", "python", "train.py").stdout)
    effects = {one["factor"]: one["effect"] for one in found["diagnosis"]["sensitivities"]}
    assert effects["FACTOR_TF32"] == "EFFECT_NOT_TESTED"
    assert effects["FACTOR_CUDNN_TF32"] == "EFFECT_SAME_BITS"
