# Rank 0 waits for a remote store to confirm its checkpoint, and rank 1 is in a barrier.
# Outside: python3 $OUTSIDE/slow_service.py
# Run: RANK=0 python3 $PROGRAM & RANK=1 python3 $PROGRAM & wait
# State: idle
import os
import socket
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist

rank, meeting_place = int(os.environ["RANK"]), Path("ranks").resolve().as_uri()
dist.init_process_group("gloo", meeting_place, timedelta(hours=2), world_size=2, rank=rank)
if rank == 0:
    with socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))) as store:
        store.sendall(b"weights")
        print("READY")
        store.recv(100)
dist.barrier()
