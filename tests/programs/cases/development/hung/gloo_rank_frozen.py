# Rank 1 of two that the script started itself is stopped, and rank 0 waits in a reduction.
# Run: RANK=0 python3 $PROGRAM & RANK=1 python3 $PROGRAM & wait
# Then: kill -STOP $RANK_1_PID && echo READY
# State: stuck
# Suspect: 1
import os

import torch
import torch.distributed as dist

address = f"tcp://127.0.0.1:{os.environ['PORT']}"
dist.init_process_group("gloo", address, rank=int(os.environ["RANK"]), world_size=2)
dist.barrier()
print("READY")
while True:
    dist.all_reduce(torch.rand(1000))  # FAULT
