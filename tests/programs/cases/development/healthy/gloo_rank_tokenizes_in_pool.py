# Rank 0 prepares the data in a process pool, while rank 1 waits at a barrier.
# Run: $TORCHRUN $PROGRAM
# State: progressing
import hashlib
from multiprocessing import Pool

import torch.distributed as dist


def tokenize(shard):
    return hashlib.pbkdf2_hmac("sha256", b"text", bytes(shard), 10**9)


dist.init_process_group("gloo")
if dist.get_rank() == 0:
    with Pool(1) as pool:
        print("READY")
        pool.map(tokenize, range(1, 100))
dist.barrier()
