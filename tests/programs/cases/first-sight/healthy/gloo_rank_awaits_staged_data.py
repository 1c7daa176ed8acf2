# Rank 0 polls for the marker of a transfer that is still under way, and rank 1 is in a broadcast.
# Run: $TORCHRUN $PROGRAM
# State: idle
import time
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist

dist.init_process_group("gloo", timeout=timedelta(hours=4))
shards = [None]
print("READY", flush=True)
if dist.get_rank() == 0:
    while not Path("staged/_SUCCESS").exists():
        time.sleep(20)
    shards = [sorted(Path("staged").iterdir())]
dist.broadcast_object_list(shards, src=0)
