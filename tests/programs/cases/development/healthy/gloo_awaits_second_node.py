# Rank 0 waits at the rendezvous for a rank that another job will start.
# Run: python3 $PROGRAM
# State: idle
import os
from datetime import timedelta

import torch.distributed as dist

address = f"tcp://127.0.0.1:{os.environ['PORT']}"
print("READY")
dist.init_process_group("gloo", address, timedelta(hours=2), world_size=2, rank=0)
