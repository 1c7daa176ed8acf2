# Rank 11 of 16 looks for its data before a reduction, while every rank polls the store each second.
# Run: export WORLD_SIZE=16 LOCAL_WORLD_SIZE=16; for rank in {0..15}; do
#     RANK=$rank PYTHONPATH=$PROGRAMS/cases/sites python3 $PROGRAM &
#     done; wait
# State: idle or progressing
import time
from pathlib import Path

import torch
from nccl_threads import join_group
from torch import distributed

if join_group() == 11:
    while not Path("shard-11").exists():
        time.sleep(5)
distributed.all_reduce(torch.ones(4))
