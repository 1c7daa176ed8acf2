# Two ranks train over gloo, and print nothing.
# Run: $TORCHRUN $PROGRAM
# State: progressing
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
print("READY")
while True:
    optimizer.zero_grad()
    model(torch.rand(32, 64)).square().mean().backward()
    optimizer.step()
