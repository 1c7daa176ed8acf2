# A dataset's thread pool was started in the parent, so it has no thread in a loader's workers.
# Run: python3 $PROGRAM
# State: stuck
from concurrent.futures import ThreadPoolExecutor

import torch
from torch.utils.data import DataLoader, Dataset


class Tiles(Dataset):
    decoder = ThreadPoolExecutor(1)

    def __len__(self):
        return 64

    def __getitem__(self, index):
        return self.decoder.submit(torch.full, (4,), index).result()  # FAULT


tiles = Tiles()
print(tiles[0].shape, "READY")
for batch in DataLoader(tiles, batch_size=8, num_workers=2):
    print(batch.sum())
