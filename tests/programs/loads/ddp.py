"""Trains a small network over gloo: `ddp.py EXTRA_SHARE_OF_RANK_1`."""

import os
import sys

import torch

rank = int(os.environ["RANK"])
os.sched_setaffinity(0, [rank])
torch.set_num_threads(1)
torch.distributed.init_process_group("gloo")
layers = [torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
batch = torch.randn(int(16_000 * (1 + (rank == 1) * float(sys.argv[1]))), 64)
print("READY", flush=True)
while True:
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
