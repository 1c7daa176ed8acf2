# Two pipeline stages take turns, so each spends about half of its time in a receive.
# Run: export MASTER_ADDR=127.0.0.1 MASTER_PORT=$PORT WORLD_SIZE=2 OMP_NUM_THREADS=1;
#   RANK=0 python3 $PROGRAM & RANK=1 python3 $PROGRAM & wait
# State: progressing
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
peer = 1 - dist.get_rank()
stage = torch.nn.Sequential(torch.nn.Linear(128, 128), torch.nn.Tanh()).requires_grad_(False)
activations = torch.randn(64, 128)
print("READY", flush=True)
if peer == 1:
    dist.send(activations, peer)
for _ in range(10**9):
    dist.recv(activations, peer)
    for _ in range(50):
        activations = stage(activations + 0.1 * torch.randn(64, 128))
    dist.send(activations, peer)
