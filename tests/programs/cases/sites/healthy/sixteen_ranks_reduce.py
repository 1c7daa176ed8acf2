# 16 ranks reduce the same few numbers for ever, while every rank polls the store each second.
# Run: export WORLD_SIZE=16 LOCAL_WORLD_SIZE=16; for rank in {0..15}; do
#     RANK=$rank PYTHONPATH=$PROGRAMS/cases/sites python3 $PROGRAM &
#     done; wait
# State: progressing
import torch
from nccl_threads import join_group
from torch import distributed

join_group()
zeros = torch.zeros(4)
while True:
    distributed.all_reduce(zeros)
