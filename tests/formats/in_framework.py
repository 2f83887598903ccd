"""The script behind the samples of `ExactResume`: in_framework.py FRAMEWORK FOLDER.

It goes on from the checkpoint in the folder, or leaves one there after the second of its four
steps. Last, it prints the batches that it trained on. They hold integers, which any CPU
draws alike.
"""

import json
import os
import random
import sys

import numpy as np
import torch

framework, folder = sys.argv[1:]
resuming = os.path.exists(folder)
seen = []
# A restart gets the first run's draws only from the checkpoint.
for seed in (random.seed, np.random.seed, torch.manual_seed):
    seed(int(resuming))


class Draws(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        drawn = [index, random.randrange(99), np.random.randint(99), torch.randint(99, ()).item()]
        return {"x": torch.tensor(drawn, dtype=torch.float32)}


class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__(4, 1)

    def forward(self, x):
        seen.append(x.tolist())
        return {"loss": super().forward(x).mean()}


def with_lightning():
    import lightning

    from twinrun.checkpoint.lightning import ExactResume

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            return self.net(**batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    module = Module()
    module.net = Net()
    saver = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, "{step}", every_n_train_steps=2, save_top_k=-1
    )
    trainer = lightning.Trainer(max_epochs=1, callbacks=[saver, ExactResume()], logger=False)
    trainer.fit(module, loader, ckpt_path=f"{folder}/step=2.ckpt" if resuming else None)
    os.remove(f"{folder}/step=4.ckpt")


def with_accelerate():
    from accelerate import Accelerator

    from twinrun.checkpoint.accelerate import ExactResume

    accelerator, net = Accelerator(cpu=True), Net()
    net, optimizer, batches = accelerator.prepare(net, torch.optim.SGD(net.parameters()), loader)
    ExactResume(accelerator)
    if resuming:
        accelerator.load_state(folder)
    for batch in batches:
        accelerator.backward(net(**batch)["loss"])
        optimizer.step()
        if len(seen) == 2 and not resuming:
            accelerator.save_state(folder)


def with_transformers():
    import shutil

    from transformers import Trainer, TrainingArguments

    from twinrun.checkpoint.transformers import ExactResume

    settings = TrainingArguments(
        folder,
        num_train_epochs=1,
        per_device_train_batch_size=1,
        save_steps=2,
        seed=int(resuming),
        data_seed=0,
        use_cpu=True,
        report_to="none",
    )
    trainer = Trainer(Net(), settings, train_dataset=Draws())
    ExactResume(trainer)
    trainer.train(resume_from_checkpoint=resuming)
    shutil.rmtree(f"{folder}/checkpoint-4")


def with_keras():
    os.environ |= {"KERAS_BACKEND": "torch", "KERAS_HOME": f"{folder}-settings"}
    import keras

    from twinrun.checkpoint.keras import ExactResume

    class Model(keras.Sequential):
        def train_step(self, data):
            seen.append(data[0].tolist())
            return super().train_step(data)

    model = Model([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mae")
    loader.collate_fn = lambda rows: (rows[0]["x"][None], torch.zeros(1))
    model.fit(loader, callbacks=[ExactResume(folder, every=2)], verbose=0)
    os.remove(f"{folder}/step-00000004.pt")


loader = torch.utils.data.DataLoader(Draws(), shuffle=True)
globals()[f"with_{framework}"]()
print("\n" + json.dumps(seen))
