# Rank 0 scores a large test set with the unwrapped model, while rank 1 waits in a barrier.
# Run: $TORCHRUN $PROGRAM 2>&1 | tee train.log
# State: progressing
from datetime import timedelta

import torch
import torch.distributed as dist

dist.init_process_group("gloo", timeout=timedelta(hours=4))
layers = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1))
model = torch.nn.parallel.DistributedDataParallel(layers)
model(torch.randn(16, 64)).mean().backward()
print("READY", flush=True)
if dist.get_rank() == 0:
    with torch.no_grad():
        print(sum(layers(torch.randn(256, 64)).mean().item() for _ in range(10**9)))
dist.barrier()
