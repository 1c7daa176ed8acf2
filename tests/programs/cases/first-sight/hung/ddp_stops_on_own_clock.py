# Each rank ends the warm-up by its own clock, so one takes a step that the other does not.
# Run: $TORCHRUN $PROGRAM 2>&1 | tee train.log
# State: stuck
# Source: https://github.com/pytorch/pytorch/issues/22834
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def step():
    optimizer.zero_grad()
    model(torch.randn(16, 32)).square().mean().backward()  # FAULT
    optimizer.step()


for _ in range(3):
    step()
if dist.get_rank() == 1:
    # This rank is slower to load its data, so its clock starts later.
    time.sleep(8)
started = time.monotonic()
step()
print("READY", flush=True)
while time.monotonic() - started < 4:
    step()
dist.barrier()
