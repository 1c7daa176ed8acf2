# A loader's workers have filled their queues and wait, while one long step runs.
# Run: python3 $PROGRAM
# State: progressing
import torch
from torch.utils.data import DataLoader

for batch in DataLoader(torch.randn(4096, 64), batch_size=64, num_workers=2):
    print("READY")
    state = batch
    for _ in range(10**9):
        state = torch.tanh(state @ batch)
