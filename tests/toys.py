"""Small models and data with known answers."""

import numpy as np
import pandas as pd
import torch
from torch import nn

import adversarium as adv
from adversarium.core.frameworks import seeded


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def linear(features=12, classes=3, seed=0):
    """A linear model whose classes all occur on inputs in [0, 1]."""
    with seeded(seed):
        layer = nn.Linear(features, classes)
        nn.init.normal_(layer.weight)
    layer.bias.data = -layer.weight.data.sum(1) / 2
    return layer


def conv_net(channels=3, classes=4, seed=0):
    """For 8x8 images, with batch norm statistics that matter, and left in training mode."""
    with seeded(seed):
        net = nn.Sequential(
            nn.Conv2d(channels, 6, 3, padding=1),
            nn.BatchNorm2d(6),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Dropout(0.3),
            nn.Flatten(),
            nn.Linear(96, classes),
        )
        for _ in range(30):
            net(torch.rand(16, channels, 8, 8))
    return net


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def own_labels(model, *shape, seed=0):
    """Random inputs, labelled so that the model is right on all."""
    x = uniform(*shape, seed=seed)
    return x, (model if isinstance(model, adv.Classifier) else adv.Classifier(model)).predict(x)


def exact_distances(layer, x, y, norm):
    """On a linear model without bounds, each boundary lies at margin / dual norm."""
    weights, logits = layer.weight.detach().numpy(), adv.Classifier(layer).logits(x)
    dual = np.linalg.norm(weights[y][:, None] - weights, 1 if norm == "inf" else 2, axis=2)
    margins = logits[np.arange(len(y)), y][:, None] - logits
    return np.where(dual > 0, margins / np.maximum(dual, 1e-30), np.inf).min(1)


def scored(member_scores, other_scores, classes=1):
    """A membership table's input, for one attack named "a"."""
    scores = np.concatenate([member_scores, other_scores])
    return pd.DataFrame(
        {
            "score": scores,
            "member": np.arange(len(scores)) < len(member_scores),
            "label": np.arange(len(scores)) % classes,
            "correct": True,
            "fold": 0,
        }
    )
