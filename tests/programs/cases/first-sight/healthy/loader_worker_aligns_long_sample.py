# The loader waits for its first batch, which holds a sample that takes hours to align.
# Run: python3 $PROGRAM
# State: progressing
import torch
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm


class Sequences(Dataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        scores = [0] * 500
        for base in range(10**9 if index == 2 else 10):
            for column in range(1, 500):
                match = 1 if (base ^ column) % 4 == 0 else -1
                scores[column] = max(scores[column] + match, scores[column - 1] - 2, 0)
        return torch.tensor(scores)


print("READY", flush=True)
for batch in tqdm(DataLoader(Sequences(), batch_size=4, num_workers=2)):
    batch.float().mean()
