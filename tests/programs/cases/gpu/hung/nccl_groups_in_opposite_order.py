# Each rank begins with the sum of another group, so both GPUs' kernels wait for each other.
# Run: $TORCHRUN $PROGRAM
# State: stuck
import torch
import torch.distributed as dist
from gpu_work import join_ranks, work_hard

rank = join_ranks()
groups = [dist.new_group([0, 1]), dist.new_group([0, 1])]
loss = torch.ones(8, device="cuda")
for group in groups:
    dist.all_reduce(loss, group=group)
    loss.sum().item()
work_hard()
dist.all_reduce(loss, group=groups[rank])
print(loss.sum().item())  # FAULT
