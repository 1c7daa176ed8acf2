# DataLoader's workers wait for a remote store, and the training loop waits for them.
# Outside: python3 $OUTSIDE/slow_service.py
# Run: python3 $PROGRAM
# State: idle
import os
import socket

from torch.utils.data import DataLoader, IterableDataset
from tqdm import tqdm


class Shards(IterableDataset):
    def __iter__(self):
        with socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))) as store:
            print("READY")
            yield len(store.recv(100))


print(sum(tqdm(DataLoader(Shards(), num_workers=2))))
