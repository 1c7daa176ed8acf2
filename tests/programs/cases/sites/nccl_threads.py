"""Stands in for the threads that PyTorch keeps for NCCL, which need a GPU. The store is real."""

import ctypes
import os
import threading
import time

from torch import distributed

PR_SET_NAME = 15


def repeat(name, period_s, action):
    def run():
        ctypes.CDLL(None).prctl(PR_SET_NAME, name.encode(), 0, 0, 0)
        while True:
            action()
            time.sleep(period_s)

    threading.Thread(target=run, daemon=True).start()


def join_group():
    """Rank 0 hosts the store, as it does under srun. Gives this process's rank."""
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    store = distributed.TCPStore("127.0.0.1", int(os.environ["PORT"]), size, rank == 0)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
    beats = [0]
    repeat("pt_nccl_watchdg", 0.1, lambda: beats.append(beats.pop() + 1))
    repeat("pt_nccl_heartbt", 1, lambda: store.add("dump_signal", 0))
    repeat("NCCL RAS", 1, time.monotonic)
    distributed.barrier()
    if rank == 0:
        print("READY")
    return rank
