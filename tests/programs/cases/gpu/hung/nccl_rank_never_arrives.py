# Rank 1 waits for a batch that nothing will put in its queue, so rank 0's sum never ends.
# Run: $TORCHRUN $PROGRAM
# State: stuck
# Suspect: 1
import queue

import torch
import torch.distributed as dist
from gpu_work import join_ranks, work_hard

rank = join_ranks()
loss = torch.ones(8, device="cuda")
work_hard()
if rank == 1:
    queue.Queue().get()  # FAULT
dist.all_reduce(loss)
print(loss.sum().item())
