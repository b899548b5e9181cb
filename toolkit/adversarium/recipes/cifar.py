"""Models trained on all of CIFAR-10's training images. On two cores, DCTI takes about an hour."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from adversarium import datasets
from adversarium.core.frameworks import seeded
from adversarium.recipes import muon
from adversarium.recipes.publishing import publish
from adversarium.zoo.architectures import ARCHITECTURES

EPOCHS = 5


class Recipe(NamedTuple):
    description: str
    architecture: str
    remark: str
    use: str


RECIPES = {
    "cifar10-dcti": Recipe(
        "DCTI, a CNN of ten blocks, trained on all 50,000 CIFAR-10 training images",
        "dcti",
        ". So short a run needs none of the published design's dropout",
        "Teaching and testing audits on a model that generalises well.",
    ),
    "cifar10-cnn": Recipe(
        "A small, fast CNN trained on all 50,000 CIFAR-10 training images",
        "colour-cnn",
        "",
        "Teaching and benchmarking attacks that need many queries.",
    ),
}


def build_model(name: str, out: Path) -> None:
    """Train a model, resuming from a checkpoint in `out` if there is one."""
    recipe, data = RECIPES[name], datasets.load("cifar10")
    with seeded(0):
        network = ARCHITECTURES[recipe.architecture].torch()
    out.mkdir(parents=True, exist_ok=True)
    x, y = torch.from_numpy(data.x), torch.from_numpy(data.y)
    muon.train(network, x, y, epochs=EPOCHS, seed=0, checkpoint=out / f"{name}.checkpoint")
    card = {
        "description": recipe.description,
        "architecture": recipe.architecture,
        "dataset": "cifar10",
        "training": (
            f"{EPOCHS} epochs of Muon and Adam, batches of {muon.BATCH}, label smoothing "
            f"{muon.LABEL_SMOOTHING}, flips and shifts, seed 0{recipe.remark}"
        ),
        "use": recipe.use,
    }
    publish(name, network, np.ones(len(data), bool), card, out)
