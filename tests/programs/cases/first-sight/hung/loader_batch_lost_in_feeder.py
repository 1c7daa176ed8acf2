# A worker's queue fails to serialise one batch and drops it, and the loader waits for that batch.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/RolnickLab/ami-data-companion/issues/140
import torch
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm


class Images(Dataset):
    def __len__(self):
        return 400

    def __getitem__(self, index):
        boxes = (box for box in range(3)) if index == 50 else []
        return torch.rand(3, 8, 8), boxes


model = torch.nn.Conv2d(3, 4, 3)
loader = DataLoader(Images(), batch_size=4, num_workers=2, collate_fn=list)
print("READY", flush=True)
for batch in tqdm(loader):  # FAULT
    model(torch.stack([image for image, _ in batch])).sum().backward()
