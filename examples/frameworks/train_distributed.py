"""twinrun resume -- torchrun --nproc-per-node 2 train_distributed.py [--fsdp]"""

from typing import Any

import torch
import torch.distributed as dist
from noisy_data import EPOCHS, SAVE_EVERY, NoisyPoints, make_model, start
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, DistributedSampler

from twinrun.checkpoint import Checkpoints

args = start()
dist.init_process_group("gloo")
points = NoisyPoints(64 * dist.get_world_size())
sampler: DistributedSampler[object] = DistributedSampler(points)
loader = DataLoader(points, batch_size=8, sampler=sampler, num_workers=args.workers)
model = make_model()
if args.fsdp:
    fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
else:
    model = torch.nn.parallel.DistributedDataParallel(model)
torch.manual_seed(dist.get_rank())
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

checkpoints = Checkpoints(
    "checkpoints", every=SAVE_EVERY, model=model, optimizer=optimizer, loader=loader
)
checkpoints.restore()
for epoch in range(checkpoints.epoch, EPOCHS):
    sampler.set_epoch(epoch)
    for x, y in loader:
        loss = torch.nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        checkpoints.save()
total: Any = sum(weight.double().sum() for weight in model.parameters())
total = total.full_tensor() if args.fsdp else total
if dist.get_rank() == 0:
    print(total.item().hex())
dist.destroy_process_group()
