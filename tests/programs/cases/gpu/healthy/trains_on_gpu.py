# A residual network trains on random pictures, with a progress bar.
# Run: python3 $PROGRAM
# State: progressing
import torch
import torchvision
from tqdm import trange

model = torchvision.models.resnet18().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in trange(10**7):
    pictures = torch.randn(128, 3, 224, 224, device="cuda")
    labels = torch.randint(1000, (128,), device="cuda")
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(pictures), labels).backward()
    optimizer.step()
    if step == 0:
        print("READY")
