"""twinrun resume -- python train_plain.py [--exact]"""

import os

import torch
from noisy_data import EPOCHS, SAVE_EVERY, make_loader, make_model, start

from twinrun.checkpoint import Checkpoints

args = start()
loader, model = make_loader(args.workers), make_model()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.95)

if args.exact:
    checkpoints = Checkpoints(
        "checkpoints", every=SAVE_EVERY, keep=2, hparams=args,
        model=model, optimizer=optimizer, scheduler=scheduler, loader=loader,
    )  # fmt: skip
    checkpoints.restore()
    step = checkpoints.step
elif os.path.exists("last.pt"):
    saved = torch.load("last.pt")
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    step = saved["step"]
else:
    step = 0

while step < EPOCHS * len(loader):
    for x, y in loader:
        loss = torch.nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        step += 1
        if args.exact:
            checkpoints.save()
        elif step % SAVE_EVERY == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            torch.save(state, "last.pt")
print(float(sum(weight.double().sum().item() for weight in model.parameters())).hex())
