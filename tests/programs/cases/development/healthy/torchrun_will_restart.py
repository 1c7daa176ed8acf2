# The ranks deadlock, but gloo will time out in 30 minutes and torchrun will start them again.
# Run: $TORCHRUN --max_restarts=3 $PROGRAM
# State: idle
import os

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
print("READY")
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    dist.recv(torch.zeros(1), src=1 - dist.get_rank())
