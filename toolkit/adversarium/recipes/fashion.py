"""The Fashion-MNIST models, with and without defences, and their references."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from opacus import PrivacyEngine
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from adversarium import datasets
from adversarium.core.frameworks import seeded
from adversarium.membership import train_references
from adversarium.recipes.publishing import publish
from adversarium.zoo.architectures import ARCHITECTURES
from adversarium.zoo.loading import references_file

EPOCHS = 30
BATCH = 64
LEARNING_RATE = 0.003
PRIVATE_EPOCHS = 12
PRIVATE_BATCH = 250
PRIVATE_LEARNING_RATE = 0.01
DELTA = 1e-5


def train(
    x: np.ndarray, y: np.ndarray, seed: int, *, epochs: int = EPOCHS, weight_decay: float = 0.0
) -> nn.Module:
    """Train the small CNN; by default, with nothing to stop it from memorising its records."""
    images, labels = torch.from_numpy(x), torch.from_numpy(y)
    with seeded(seed):
        network = ARCHITECTURES["small-cnn"].torch()
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimiser = torch.optim.Adam(network.parameters(), weight_decay=weight_decay, fused=True)
        steps = epochs * -(-len(x) // BATCH)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=steps)
        for _ in range(epochs):
            for rows in torch.randperm(len(x)).split(BATCH):
                optimiser.zero_grad()
                nn.functional.cross_entropy(network(images[rows]), labels[rows]).backward()
                optimiser.step()
                schedule.step()
    return network.eval()


def train_privately(x: np.ndarray, y: np.ndarray, seed: int, *, epsilon: float) -> nn.Module:
    """Train the tiny CNN with DP-SGD, spending `epsilon` at DELTA."""
    data = TensorDataset(torch.from_numpy(x), torch.from_numpy(y))
    with seeded(seed), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of seeded noise, which a recipe needs in order to repeat
        network = ARCHITECTURES["tiny-cnn"].torch()
        private, optimiser, loader, *_ = PrivacyEngine().make_private_with_epsilon(
            module=network,
            optimizer=torch.optim.Adam(network.parameters(), PRIVATE_LEARNING_RATE),
            data_loader=DataLoader(data, batch_size=PRIVATE_BATCH),
            target_epsilon=epsilon,
            target_delta=DELTA,
            epochs=PRIVATE_EPOCHS,
            max_grad_norm=1.0,
        )
        for _ in range(PRIVATE_EPOCHS):
            for images, labels in loader:
                optimiser.zero_grad()
                nn.functional.cross_entropy(private(images), labels).backward()
                optimiser.step()
        private.remove_hooks()
    return network.eval()


@dataclass(frozen=True)
class Recipe:
    description: str
    architecture: str
    training: str
    train: Callable[[np.ndarray, np.ndarray, int], nn.Module]
    n_references: int = 8
    privacy: dict[str, float] | None = None


def _adam(epochs: int, extra: str) -> str:
    return (
        f"Adam, one cycle up to {LEARNING_RATE}, batches of {BATCH}, {epochs} epochs, seed 0; "
        f"{extra}"
    )


def _private(epsilon: float) -> Recipe:
    return Recipe(
        f"A tiny CNN on the same images, trained with DP-SGD at epsilon {epsilon}",
        "tiny-cnn",
        f"Opacus, Adam at {PRIVATE_LEARNING_RATE}, Poisson batches of {PRIVATE_BATCH}, "
        f"{PRIVATE_EPOCHS} epochs, gradients clipped to 1, seed 0. The noise is seeded, so the "
        "promise is for teaching only",
        partial(train_privately, epsilon=epsilon),
        privacy={"epsilon": epsilon, "delta": DELTA},
    )


RECIPES = {
    "fashion-cnn": Recipe(
        "A small CNN that has overfitted 5,000 Fashion-MNIST images",
        "small-cnn",
        _adam(EPOCHS, "no augmentation or regularisation"),
        train,
        n_references=16,
    ),
    "fashion-cnn-early": Recipe(
        "fashion-cnn, stopped early",
        "small-cnn",
        _adam(3, "nothing else"),
        partial(train, epochs=3),
    ),
    "fashion-cnn-decay": Recipe(
        "fashion-cnn with strong weight decay",
        "small-cnn",
        _adam(EPOCHS, "weight decay 0.05"),
        partial(train, weight_decay=0.05),
    ),
    "fashion-dp-8": _private(8),
    "fashion-dp-1": _private(1),
}


def build_model(name: str, out: Path) -> None:
    """Train a model on a random 5,000 of the 10,000 training rows, and then its references."""
    recipe, data = RECIPES[name], datasets.load("fashion-small")
    seen = np.random.default_rng(0).permutation(len(data)) < 5_000
    card = {
        "description": recipe.description,
        "architecture": recipe.architecture,
        "dataset": "fashion-small",
        "training": recipe.training,
        "use": "Teaching and testing audits. It leaks and is easily fooled, on purpose."
        if name == "fashion-cnn"
        else "Teaching: comparing defences against membership inference.",
        **({"privacy": recipe.privacy} if recipe.privacy else {}),
    }
    publish(name, recipe.train(data.x[seen], data.y[seen], 0), seen, card, out)
    checkpoint = out / references_file(name).name
    train_references(
        recipe.train, data[seen], data[~seen], recipe.n_references, checkpoint=checkpoint
    )
