# DataLoader forks its workers while the cache's lock is held, so their copies stay locked.
# Run: python3 $PROGRAM
# State: stuck
import threading

from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

cache_lock = threading.Lock()


class Tiles(Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        with cache_lock:  # FAULT
            return index


with cache_lock:
    batches = iter(DataLoader(Tiles(), batch_size=4, num_workers=2))
print("READY")
print(sum(batch.sum() for batch in tqdm(batches)))
