# Rank 1 has one batch more, so it reduces gradients while rank 0 waits for its score.
# Run: $TORCHRUN $PROGRAM
# State: stuck
# Source: https://github.com/microsoft/PyMarlin/issues/80
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
for batch in range(3 + dist.get_rank()):
    if batch == 2:
        print("READY")
    model(torch.rand(4, 8)).sum().backward()  # FAULT
dist.recv(torch.zeros(1), src=1)
