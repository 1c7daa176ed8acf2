# A DataLoader's workers inherit a lock that is held, so the GPU never gets its first batch.
# Run: python3 $PROGRAM
# State: stuck
import threading

import torch
from gpu_work import work_hard

cache_lock = threading.Lock()


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 1000

    def __getitem__(self, index):
        with cache_lock:  # FAULT
            return torch.zeros(16)


model = torch.nn.Linear(16, 1).cuda()
model(torch.zeros(16, device="cuda")).sum().backward()
work_hard()
with cache_lock:
    batches = iter(torch.utils.data.DataLoader(Samples(), num_workers=2, pin_memory=True))
for batch in batches:
    model(batch.cuda()).sum().backward()
