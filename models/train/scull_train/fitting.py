"""Gradient descent with early stopping, in one process or in several under torchrun."""

import copy
import logging
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from .samples import Batch, Samples

LEARNING_RATE = 0.003
# The rate has halved after this many batches. A long training needs that to settle rare cases.
HALVING_BATCHES = 6000
# Training ends after this many epochs in a row that don't lower the validation loss.
PATIENCE = 3
STAKE_POWER = 0.25
OLD_TICKS = 120

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit:
    epochs: int
    best_epoch: int
    validation_loss: float


def weights(batch: Batch) -> Tensor:
    """The hours at stake, tempered so that a handful of jobs don't become the whole lesson.

    Hours are heavy-tailed, so their root is taken; and an old step's ticks repeat one another, so
    each counts for less.
    """
    return batch.ticks * batch.stakes**STAKE_POWER / (1 + batch.ages / OLD_TICKS)


def weighted_loss(network: nn.Module, batch: Batch) -> Tensor:
    logits = network(batch.matrices).transpose(1, 2)
    losses = functional.cross_entropy(logits, batch.classes, reduction="none")
    return (losses * weights(batch)).sum()


@torch.no_grad()
def mean_loss(network: nn.Module, samples: Samples, device: torch.device) -> float:
    network.eval()
    rank, processes = place()
    totals = torch.zeros(2, dtype=torch.float64, device=device)
    for indices in samples.batches()[rank::processes]:
        batch = samples.load(indices, device)
        totals += torch.stack([weighted_loss(network, batch), weights(batch).sum()])
    if processes > 1:
        distributed.all_reduce(totals)
    return float(totals[0] / totals[1])


def place() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    if distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def fit(
    network: nn.Module,
    training: Samples,
    validation: Samples,
    most_epochs: int,
    seed: int,
    device: torch.device,
) -> Fit:
    """Leaves the network with the weights of its best epoch."""
    rank, processes = place()
    shared = DistributedDataParallel(network) if processes > 1 else network
    optimiser = torch.optim.AdamW(network.parameters(), lr=LEARNING_RATE)
    # Every process draws the same order, and takes its own share of it.
    shuffle = np.random.default_rng(seed)
    # What is kept is the mean over about half an epoch, which the last few batches can't sway.
    steps = math.ceil(len(training.batches()) / processes)
    averaged = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(1 - 1 / max(steps / 2, 1)))
    batches_done, slowdown = 0, 1
    best, best_weights = Fit(0, 0, float("inf")), None
    for epoch in range(1, most_epochs + 1):
        network.train()
        batches = training.batches(shuffle)
        # All must take the same number of steps, so the last round wraps around.
        for first in range(0, len(batches), processes):
            batch = training.load(batches[(first + rank) % len(batches)], device)
            for group in optimiser.param_groups:
                group["lr"] = LEARNING_RATE / slowdown / (1 + batches_done / HALVING_BATCHES)
            batches_done += 1
            optimiser.zero_grad()
            # Adam needs no scale, and dividing by a batch's own weight would undo the weighting.
            weighted_loss(shared, batch).backward()
            optimiser.step()
            averaged.update_parameters(network)
        loss = mean_loss(averaged, validation, device)
        log.info("epoch %d: validation loss %.4f", epoch, loss)
        if loss < best.validation_loss:
            best, best_weights = (
                Fit(epoch, epoch, loss),
                copy.deepcopy(averaged.module.state_dict()),
            )
        elif epoch - best.best_epoch >= PATIENCE:
            break
        else:
            slowdown *= 3
    if best_weights is None:
        raise ValueError("no epoch gave a finite validation loss")
    network.load_state_dict(best_weights)
    return Fit(epoch, best.best_epoch, best.validation_loss)
