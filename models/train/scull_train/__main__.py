"""python -m scull_train FOLDER: turns order.json and samples into model.onnx and report.json.

The same command runs under torchrun, with a GPU for each process if there are enough.
"""

import argparse
import json
import logging
import os
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn

from .calibration import calibrate
from .export import export
from .fitting import fit, place
from .networks import CausalNetwork, PaperNetwork
from .samples import Samples

CPU = torch.device("cpu")
# The samples from which a network learns the range of its inputs.
EXAMPLES = 20_000


def choose_device() -> torch.device:
    if torch.cuda.device_count() < int(os.environ.get("LOCAL_WORLD_SIZE", 1)):
        return CPU
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    torch.cuda.set_device(device)
    return device


def build(name: str, training: Samples, seed: int) -> nn.Module:
    torch.manual_seed(seed)
    if name == "causal":
        examples = np.random.default_rng(seed).permutation(len(training))[:EXAMPLES]
        return CausalNetwork(training.load(examples, CPU).matrices)
    return PaperNetwork()


def train(folder: Path, device: torch.device) -> None:
    order = json.loads((folder / "order.json").read_text())
    training, validation = Samples(folder, "fit"), Samples(folder, "validate")
    network = build(order["network"], training, order["seed"]).to(device)
    fitted = fit(network, training, validation, order["epochs"], order["seed"], device)
    rank, processes = place()
    if rank > 0:
        return
    calibrated = calibrate(network, validation, device)
    export(calibrated, order["contract"], folder / "model.onnx")
    # scull runs the exported file on the same samples, and refuses it if they disagree.
    with torch.no_grad():
        checks = (validation.load(np.array([index]), CPU) for index in range(order["checks"]))
        expected = [calibrated(batch.matrices).tolist() for batch in checks]
    facts = {
        "network": order["network"],
        "parameters": sum(weights.numel() for weights in network.parameters()),
        "seed": order["seed"],
        **asdict(fitted),
        "device": device.type,
        "processes": processes,
        "torch": torch.__version__,
    }
    (folder / "report.json").write_text(json.dumps({"training": facts, "expected": expected}))


def leave_without_shutdown() -> None:
    """Ends a rank whose work is done, and skips the interpreter's shutdown.

    Gloo's threads outlive their process group. One that frees its last tensor during the shutdown
    aborts the rank, and torchrun then ends the rank that is still writing the model.
    """
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    device = choose_device()
    under_torchrun = "RANK" in os.environ
    if under_torchrun:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("scull_train").setLevel(logging.INFO if place()[0] == 0 else logging.WARNING)
    try:
        train(folder, device)
    finally:
        if under_torchrun:
            distributed.destroy_process_group()
    if under_torchrun:
        leave_without_shutdown()


if __name__ == "__main__":
    main()
