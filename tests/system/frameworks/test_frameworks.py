"""Each framework's example: its own resume, the cure, and that the probe leaves its bits alone."""

import shutil
import subprocess

import pytest

from support.project import ACCELERATE, ON_LOOPBACK, ROOT, TORCHRUN, lost, place

WITH_PATH = ("--resume-args", "--resume {checkpoint}")
# The command, and the flags of the audit.
EXAMPLES = {
    "plain": (("python", "train_plain.py", "--workers=2"), ()),
    "lightning": (("python", "train_lightning.py"), WITH_PATH),
    "accelerate": (("python", "train_accelerate.py"), ()),
    "accelerate, two ranks": ((*ACCELERATE, "train_accelerate.py"), ()),
    "keras": (("python", "train_keras.py"), ()),
}
# After the checkpoints at the end of the first epoch, and in the middle of the second.
KILLS = ("--kill-after", "10,14")


@pytest.fixture
def examples(project):
    shutil.copytree(ROOT / "examples/frameworks", project.folder, dirs_exist_ok=True)
    project.env |= {"KERAS_BACKEND": "torch", "HF_HUB_OFFLINE": "1"}
    project.env |= {"KERAS_HOME": str(project.base / "keras")}
    return project


def assert_bare_run_ends_alike(project, command):
    """Each example prints the sum of its weights last."""
    probed = project.run("logs", "--run", "unbroken").stdout.splitlines()[-1]
    bare = subprocess.check_output(command, cwd=project.folder, env=project.env, text=True)
    assert bare.splitlines()[-1] == probed and probed.lstrip("-").startswith("0x")


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_usual_checkpoint_diverges(examples, name):
    command, flags = EXAMPLES[name]
    report = examples.resume("DIVERGED", "--as-is", *KILLS, *flags, command=command)
    # Accelerate saves the generators, which in one process is enough at an epoch's end.
    at_end = "IDENTICAL" if name == "accelerate" else "DIVERGED"
    assert [restart["verdict"] for restart in report["restarts"]] == [at_end, "DIVERGED"]
    assert [restart["resumed_from"] for restart in report["restarts"]] == [8, 12]
    assert "DATA" in lost(report["restarts"][1])
    assert not {"WEIGHTS", "OPTIMIZER"} & lost(report["restarts"][1])


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_cure_resumes_exactly(examples, name):
    command, flags = EXAMPLES[name]
    command = (*command, "--exact")
    report = examples.resume("IDENTICAL", "--as-is", *KILLS, *flags, command=command)
    assert [restart["resumed_from"] for restart in report["restarts"]] == [8, 12]
    assert [run["steps"] for run in report["runs"]] == [24] * 3
    assert report["coverage"]["ranks"] == (2 if "ranks" in name else 1)
    hyperparameters = report["runs"][0]["fingerprint"]["hyperparameters"]
    assert hyperparameters["args.exact"] == "True"
    assert hyperparameters.get("hparams.rate") == ("0.01" if name == "lightning" else None)
    assert_bare_run_ends_alike(examples, command)


def test_the_transformers_trainer_resumes_from_its_folder_and_masks_alike_with_the_cure(examples):
    command = ("python", "train_transformers.py")
    report = examples.resume("DIVERGED", "--as-is", "--kill-after", 14, *WITH_PATH, command=command)
    assert report["restarts"][0]["checkpoint"] == "checkpoints/checkpoint-12"
    hyperparameters = report["runs"][0]["fingerprint"]["hyperparameters"]
    assert hyperparameters["training_arguments.gradient_accumulation_steps"] == "2"
    assert_bare_run_ends_alike(examples, command)
    examples.resume("IDENTICAL", "--as-is", *KILLS, *WITH_PATH, command=(*command, "--exact"))


def test_a_pretrained_models_name_is_in_the_fingerprint(examples):
    examples.script("""
        from transformers import GPT2Config, GPT2LMHeadModel
        GPT2LMHeadModel(GPT2Config(n_embd=4, n_layer=1, n_head=1, vocab_size=9)).save_pretrained("base")
        model, tokens = GPT2LMHeadModel.from_pretrained("base"), torch.ones(1, 3, dtype=int)
        model(tokens, labels=tokens).loss.backward()
        torch.optim.SGD(model.parameters()).step()
    """)  # noqa: E501
    fingerprint = examples.check("IDENTICAL", "--parallel")["runs"][0]["fingerprint"]
    assert fingerprint["hyperparameters"]["pretrained.name"] == "base"


def test_a_compiled_model_resumes_exactly(examples):
    flags = ("--as-is", "--kill-after", 14, *examples.allow_compiling())
    command = ("python", "train_compiled.py")
    report = examples.resume("IDENTICAL", *flags, command=command)
    assert report["restarts"][0]["resumed_from"] == 12
    assert_bare_run_ends_alike(examples, command)


@pytest.mark.parametrize("flags", [(), ("--fsdp",)], ids=["DDP", "FSDP2"])
def test_two_ranks_resume_exactly(examples, flags):
    command = (*TORCHRUN, "train_distributed.py", *flags)
    report = examples.resume("IDENTICAL", "--as-is", "--kill-after", 14, command=command)
    assert report["coverage"]["ranks"] == 2 and "replica_drift" not in report
    assert_bare_run_ends_alike(examples, command)


TWO_RANKS = """
    import torch.distributed as dist
    from torch.distributed.fsdp import fully_shard
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2))
    class Fault(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda _, g: g * (1 + (rank == 1 and step == 3 and first_run())))
    net[0].register_forward_hook(lambda _module, _args, output: Fault.apply(output))
    model = {wrap}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(1, 5):
        optimizer.zero_grad()
        model(torch.full((2, 4), rank + 1.0)).square().mean().backward()
        optimizer.step()
        {after}
    dist.destroy_process_group()
"""


@pytest.mark.parametrize(
    "wrap",
    [
        "nn.parallel.DistributedDataParallel(net)",
        'fully_shard(net, mesh=dist.init_device_mesh("cpu", (2,)))',
    ],
    ids=["DDP", "FSDP2"],
)
def test_a_fault_in_the_backward_pass_of_rank_1_is_blamed_on_rank_1(project, wrap):
    project.script(TWO_RANKS.format(wrap=wrap, after="pass"))
    report = project.check("DIVERGED", command=(*TORCHRUN, "train.py"))
    step, component, name = place(report)
    assert (step, component, report["divergence"]["rank"]) == (3, "GRADIENT", 1)
    assert name.startswith("Sequential.0.") and name.endswith("before the ranks averaged it")


def test_replicas_that_drift_apart_are_flagged_under_notebook_launcher(project):
    project.script(
        f"""
        sys.path.append({str(ON_LOOPBACK.parent)!r})
        import on_loopback
        from accelerate import Accelerator, notebook_launcher
        def main():
            accelerator = Accelerator(cpu=True)
            model = accelerator.prepare(nn.Linear(4, 1))
            def nudge(step):
                model.module.bias.data += step == 3 and accelerator.process_index
            train(4, model, each=nudge)
            accelerator.end_training()
        notebook_launcher(main, num_processes=2, use_port=str(on_loopback.confine()))
        """
    )
    report = project.check("IDENTICAL")
    drift = report["replica_drift"]
    assert (drift["rank"], drift["name"], report["coverage"]["ranks"]) == (1, "Linear.bias", 2)
    assert any("drift apart" in warning for warning in report["warnings"])


def test_names_and_bits_are_the_same_under_any_wrapper(project):
    project.script(
        """
        net = nn.Sequential(nn.Linear(4, 1))
        wrapped = torch.compile(nn.DataParallel(net), backend="aot_eager") if first_run() else net
        train(3, wrapped)
        """
    )
    assert project.check("IDENTICAL")["coverage"]["parameters"] == 2
