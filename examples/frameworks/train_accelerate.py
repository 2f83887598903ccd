"""twinrun resume -- accelerate launch train_accelerate.py [--exact]"""

import glob

import torch
from accelerate import Accelerator
from noisy_data import EPOCHS, SAVE_EVERY, make_loader, make_model, start

from twinrun.checkpoint.accelerate import ExactResume

args = start()
accelerator = Accelerator(cpu=not torch.cuda.is_available(), mixed_precision="bf16")
loader, model = make_loader(args.workers, accelerator.num_processes), make_model()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
if args.exact:
    ExactResume(accelerator)

step = 0
if saved := sorted(glob.glob("step-*")):
    accelerator.load_state(saved[-1])
    step = int(saved[-1].removeprefix("step-"))

for _ in range(step // len(loader), EPOCHS):
    done = step % len(loader)
    for x, y in accelerator.skip_first_batches(loader, done) if done else loader:
        loss = torch.nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        step += 1
        if step % SAVE_EVERY == 0:
            accelerator.save_state(f"step-{step:04}")
accelerator.print(sum(weight.double().sum().item() for weight in model.parameters()).hex())
accelerator.end_training()
