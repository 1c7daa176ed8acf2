# Two ranks that have used NCCL each run one thread on the GPU for half an hour.
# Run: $TORCHRUN $PROGRAM
# State: progressing or unknown
import torch
from gpu_work import join_ranks, work_hard

join_ranks()
work_hard()
torch.cuda._sleep(1800 * 1_900_000_000)
torch.cuda.synchronize()
