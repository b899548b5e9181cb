"""DCTI on all of CIFAR-10's training images: about an hour on two cores."""

from pathlib import Path

import numpy as np
import torch

from adversarium import datasets
from adversarium.core.frameworks import seeded
from adversarium.recipes import muon
from adversarium.recipes.publishing import publish
from adversarium.zoo.architectures import ARCHITECTURES

NAME = "cifar10-dcti"
EPOCHS = 5
CARD = {
    "description": "DCTI, a CNN of ten blocks, trained on all 50,000 CIFAR-10 training images",
    "architecture": "dcti",
    "dataset": "cifar10",
    "training": (
        f"{EPOCHS} epochs of Muon and Adam, batches of {muon.BATCH}, label smoothing "
        f"{muon.LABEL_SMOOTHING}, flips and shifts, seed 0. So short a run needs none of the "
        "published design's dropout"
    ),
    "use": "Teaching and testing audits on a model that generalises well.",
}


def build(out: Path) -> None:
    """Train the model, resuming from a checkpoint in `out` if there is one."""
    data = datasets.load("cifar10")
    with seeded(0):
        network = ARCHITECTURES["dcti"].torch()
    out.mkdir(parents=True, exist_ok=True)
    x, y = torch.from_numpy(data.x), torch.from_numpy(data.y)
    muon.train(network, x, y, epochs=EPOCHS, seed=0, checkpoint=out / f"{NAME}.checkpoint")
    publish(NAME, network, np.ones(len(data), bool), CARD, out)
