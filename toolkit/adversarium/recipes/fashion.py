"""The built-in Fashion-MNIST subset, and the small CNN that overfits half of it."""

import gzip
import io
from pathlib import Path

import numpy as np
import torch
from torch import nn

from adversarium import datasets
from adversarium.core.files import write_files
from adversarium.core.frameworks import seeded
from adversarium.recipes.publishing import publish
from adversarium.zoo.architectures import ARCHITECTURES

EPOCHS = 30
BATCH = 64
LEARNING_RATE = 0.003


def build_subset(source: Path, out: Path) -> None:
    """Cut the subset from the four official files in `source`."""
    arrays = {}
    for split, prefix, size in (("train", "train", 10_000), ("test", "t10k", 2_000)):
        images = gzip.decompress((source / f"{prefix}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((source / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())
        arrays[f"x_{split}"] = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 1, 28, 28)[
            :size
        ]
        arrays[f"y_{split}"] = np.frombuffer(labels, np.uint8, offset=8)[:size]
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    write_files({out / "fashion-small.npz": buffer.getvalue()})


def train(x: np.ndarray, y: np.ndarray, seed: int, *, epochs: int = EPOCHS) -> nn.Module:
    """Train the small CNN with nothing to stop it from memorising its records."""
    images, labels = torch.from_numpy(x), torch.from_numpy(y)
    with seeded(seed):
        network = ARCHITECTURES["small-cnn"].torch()
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimiser = torch.optim.Adam(network.parameters(), fused=True)
        steps = epochs * -(-len(x) // BATCH)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=steps)
        for _ in range(epochs):
            for rows in torch.randperm(len(x)).split(BATCH):
                optimiser.zero_grad()
                nn.functional.cross_entropy(network(images[rows]), labels[rows]).backward()
                optimiser.step()
                schedule.step()
    return network.eval()


def member_mask() -> np.ndarray:
    """A random 5,000 of the 10,000 training rows."""
    return np.random.default_rng(0).permutation(10_000) < 5_000


def build_cnn(out: Path) -> None:
    """Train fashion-cnn."""
    members = datasets.load("fashion-small")[member_mask()]
    card = {
        "description": "A small CNN that has overfitted 5,000 Fashion-MNIST images",
        "architecture": "small-cnn",
        "dataset": "fashion-small",
        "training": (
            f"Adam, one cycle up to {LEARNING_RATE}, batches of {BATCH}, {EPOCHS} epochs, seed 0; "
            "no augmentation or regularisation"
        ),
        "use": "Teaching and testing audits. It leaks and is easily fooled, on purpose.",
    }
    publish("fashion-cnn", train(members.x, members.y, seed=0), member_mask(), card, out)
