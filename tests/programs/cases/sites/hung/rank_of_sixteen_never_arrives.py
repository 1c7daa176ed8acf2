# Rank 11 of 16 deadlocks before a reduction, while every rank polls the store each second.
# Run: export WORLD_SIZE=16 LOCAL_WORLD_SIZE=16; for rank in {0..15}; do
#     RANK=$rank PYTHONPATH=$PROGRAMS/cases/sites python3 $PROGRAM &
#     done; wait
# State: stuck
# Suspect: 11
import threading

import torch
from nccl_threads import join_group
from torch import distributed

rank, lock = join_group(), threading.Lock()
if rank == 11:
    with lock, lock:  # FAULT
        pass
distributed.all_reduce(torch.ones(4))
