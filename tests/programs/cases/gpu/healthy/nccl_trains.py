# Two ranks train one model, and NCCL sums their gradients.
# Run: $TORCHRUN $PROGRAM
# State: progressing
import torch
from gpu_work import join_ranks

join_ranks()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2048, 2048).cuda())
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
for step in range(10**8):
    optimizer.zero_grad()
    model(torch.randn(512, 2048, device="cuda")).square().mean().backward()
    optimizer.step()
    if step == 0:
        print("READY")
