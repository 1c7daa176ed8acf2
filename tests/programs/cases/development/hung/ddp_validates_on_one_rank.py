# Rank 0 validates through the wrapper, which broadcasts buffers, while rank 1 is at a barrier.
# Run: $TORCHRUN $PROGRAM
# State: stuck
# Source: https://github.com/pytorch/pytorch/issues/54059
import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
control = dist.new_group()
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)))
for _ in range(3):
    model(torch.randn(16, 8)).sum().backward()
if dist.get_rank() == 0:
    print("READY")
    model.eval()
    with torch.no_grad():
        model(torch.randn(16, 8))  # FAULT
dist.barrier(control)
