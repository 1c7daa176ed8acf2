# Two pipeline stages disagree on the number of microbatches, so each waits for the other's tensor.
# Run: python3 $PROGRAM
# State: stuck
import os

import torch
import torch.distributed as dist


def stage(rank):
    address = f"tcp://127.0.0.1:{os.environ['PORT']}"
    dist.init_process_group("gloo", init_method=address, rank=rank, world_size=2)
    tensor = torch.ones(64)
    if rank == 0:
        for _ in range(3):
            dist.send(tensor, 1)
        print("READY")
        dist.recv(tensor, 1)  # FAULT
    else:
        for _ in range(4):
            dist.recv(tensor, 0)  # FAULT
        dist.send(tensor, 0)


if __name__ == "__main__":
    torch.multiprocessing.spawn(stage, nprocs=2)
