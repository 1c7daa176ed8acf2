# Only rank 0 finds a checkpoint on its local disk, so only rank 0 enters the broadcast of it.
# Run: mkdir node0 node1; echo 12 >node0/epoch; $TORCHRUN $PROGRAM
# State: stuck
# Source: https://github.com/KempnerInstitute/KempnerForge/pull/50
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
checkpoint = Path(f"node{dist.get_rank()}/epoch")
state = [{"epoch": 0}]
print("READY", flush=True)
if checkpoint.exists():
    state = [{"epoch": int(checkpoint.read_text())}]
    dist.broadcast_object_list(state, src=0)  # FAULT
for _ in range(state[0]["epoch"], 100):
    dist.all_reduce(torch.randn(1000))
