# Only the rank that evaluates creates the evaluation group, though every rank must take part.
# Run: export MASTER_ADDR=127.0.0.1 MASTER_PORT=$PORT WORLD_SIZE=2;
#   RANK=0 python3 $PROGRAM & RANK=1 python3 $PROGRAM & wait
# State: stuck
# Source: https://github.com/pytorch/pytorch/pull/124268
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
dist.all_reduce(torch.ones(10))
evaluators = [1]
print("READY", flush=True)
if dist.get_rank() in evaluators:
    group = dist.new_group(evaluators)  # FAULT
dist.all_reduce(torch.ones(10))
