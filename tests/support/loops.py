"""One model in each kind of training loop, for the tests of snapshots."""


def counting(project):
    """Returns a file that gets a byte at each `count()`, the flags for it, and that function."""
    tally = project.base / "tally/steps"
    tally.parent.mkdir()
    count = f"def count(*_):\n    with open({str(tally)!r}, 'a') as file: file.write('.')\n"
    return tally, ("--allow-write", tally.parent, "--ignore-output", "steps"), count


# Each trains for 180 steps, with a generator that the model draws from and a shuffling loader.
START = """
import numpy as np
from torch.utils.data import DataLoader

class Rows(torch.utils.data.Dataset):
    seen = 0

    def __len__(self):
        return 60

    def __getitem__(self, row):
        Rows.seen += 1
        noise = np.random.default_rng().random() if Rows.seen > 2 * 150 else 0.0
        return {"x": torch.tensor([row / 60, noise, 1.0, 0.5])}

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.2), nn.Linear(8, 1))
        self.calls = 0

    def forward(self, x):
        count()
        self.calls += 1
        return {"loss": (self.layers(x) - self.calls / 100).square().mean()}

net, loader = Net(), DataLoader(Rows(), batch_size=2, shuffle=True)
batches = (batch["x"] for epoch in range(6) for batch in loader)
"""
LOOPS = {
    "by hand": """
for x in batches:
    net(x)["loss"].backward()
    with torch.no_grad():
        for weight in net.parameters():
            weight -= 0.01 * weight.grad
            weight.grad = None
""",
    "amp": """
optimizer = torch.optim.Adam(net.parameters())
plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=20, factor=0.9)
scaler = torch.amp.GradScaler("cpu", growth_interval=7)
for x in batches:
    optimizer.zero_grad()
    with torch.autocast("cpu"):
        loss = net(x)["loss"]
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(net.parameters(), 1.0)
    scaler.step(optimizer), scaler.update(), plateau.step(loss.item())
""",
    "lightning": """
import lightning
class Task(lightning.LightningModule):
    def training_step(self, batch):
        self.log("loss", loss := self.net(batch["x"])["loss"])
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())

task = Task()
task.net = net
lightning.Trainer(max_epochs=6, logger=False, enable_progress_bar=False).fit(task, loader)
""",
    "trainer": """
from transformers import Trainer, TrainingArguments
settings = TrainingArguments(
    "out", num_train_epochs=6, per_device_train_batch_size=2, logging_steps=10, report_to="none"
)
Trainer(net, settings, train_dataset=Rows()).train()
""",
}
