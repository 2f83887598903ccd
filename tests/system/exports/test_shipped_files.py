"""`verify --weights` on the files that projects really ship."""

import subprocess

from support.project import SCRIPTS_PYTHON

SHIPPING = """
    import copy
    import numpy as np
    from safetensors.torch import save_file
    net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
    model, ema = nn.Sequential(net, nn.Tanh()), copy.deepcopy(net)
    rate = float(sys.argv[1])
    os.makedirs("shards", exist_ok=True)
    for epoch in 1, 2, 3:
        train(2, model, batch=lambda step: torch.full((2, 4), rate))
        ema[0].bias.data.lerp_(net[0].bias.data, 0.5)
        if epoch == 2:
            torch.save({"net": net.state_dict(), "at": time.time()}, "best.pt")
        for number, layer in enumerate(net):
            save_file(layer.state_dict(prefix=f"{number}."), f"shards/{number}.safetensors")
            save_file(layer.state_dict(prefix=f"{number}."), f"{number}-{epoch}.safetensors")
    torch.save(net.state_dict(), "inner.pt")
    torch.save({"bias": net[1].bias}, "adapter.pt")
    ema.stride = torch.tensor([8.0])
    torch.save({"ema": ema.half(), "rng": torch.get_rng_state()}, "ema.pt")
    np.savez("weights.npz", bias=net[1].bias.detach().numpy())
"""
SAVED_AFTER = {
    "best.pt": 4,
    "inner.pt": 6,
    "adapter.pt": 6,
    "ema.pt": 6,
    "shards": 6,
    "weights.npz": 6,
}


def test_any_file_that_the_run_saved_verifies_and_one_from_other_training_does_not(project):
    project.script(SHIPPING)
    project.check("IDENTICAL", "--parallel", command=("python", "train.py", 0.1))
    evidence = project.base / "evidence.zip"
    assert project.run("export", "-o", evidence).returncode == 0

    def verify(*names):
        flags = [word for name in names for word in ("--weights", name)]
        return project.run("verify", evidence, *flags)

    def plain_run(rate):
        subprocess.check_call(
            [SCRIPTS_PYTHON, "train.py", rate], cwd=project.folder, env=project.env
        )

    plain_run("0.1")
    for name, step in SAVED_AFTER.items():
        done = verify(name)
        assert done.returncode == 0 and f"after step {step}" in " ".join(done.stdout.split()), name
    assert verify("0-2.safetensors", "1-2.safetensors").returncode == 0
    assert verify("0-1.safetensors", "1-2.safetensors").returncode == 1

    plain_run("0.2")
    assert [name for name in SAVED_AFTER if verify(name).returncode == 0] == []
