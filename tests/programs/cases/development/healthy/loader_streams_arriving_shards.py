# A loader's workers wait for another job to publish the next shard.
# Run: python3 $PROGRAM
# State: idle
import time
from pathlib import Path

from torch.utils.data import DataLoader, IterableDataset


class Shards(IterableDataset):
    def __iter__(self):
        while not (shards := list(Path().glob("*.shard"))):
            time.sleep(20)
        yield from map(str, shards)


print("READY")
for batch in DataLoader(Shards(), num_workers=2):
    print(batch)
