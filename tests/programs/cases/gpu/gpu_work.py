"""What the cases on a GPU share."""

import datetime
import os
import time

import torch
import torch.distributed as dist

# A case works hard for so long after READY, so that scull sees what its work draws.
HEAVY_S = 13


def join_ranks():
    """Gives this rank's number. NCCL lets ranks share a GPU only if it takes them for two hosts."""
    rank = int(os.environ["RANK"])
    os.environ |= {"NCCL_HOSTID": f"host{rank}", "NCCL_SOCKET_IFNAME": "lo"}
    dist.init_process_group("nccl", timeout=datetime.timedelta(hours=1))
    dist.all_reduce(torch.ones(8, device="cuda"))
    torch.cuda.synchronize()
    return rank


def work_hard():
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    (matrix @ matrix).sum().item()
    print("READY")
    until = time.monotonic() + HEAVY_S
    while time.monotonic() < until:
        (matrix @ matrix).sum().item()
