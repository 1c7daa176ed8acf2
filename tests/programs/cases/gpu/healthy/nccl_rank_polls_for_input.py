# Rank 0 waits for a file, while rank 1's GPU spins in the broadcast that will bring its content.
# Run: $TORCHRUN $PROGRAM
# State: idle or progressing or unknown
import time
from pathlib import Path

import torch
import torch.distributed as dist
from gpu_work import join_ranks, work_hard

rank = join_ranks()
content = torch.zeros(8, device="cuda")
work_hard()
while rank == 0 and not Path("next-shard").exists():
    time.sleep(1)
dist.broadcast(content, 0)
print(content.sum().item())
