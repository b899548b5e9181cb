"""The generic models that serve as stand-ins, and what each costs to train.

A cost is counted from the sizes of the data and of the model, and never measured, so that results
repeat. Its unit is about a second on one core of a server.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from scipy import special
from torch import nn
from torch.nn import functional as F

from adversarium.core.devices import CPU

_LOSS_TOLERANCE, _ACCURACY_TOLERANCE = 0.01, 0.005
_BATCH, _LEARNING_RATE = 64, 0.003
_WIDE, _HIDDEN = 256, 128  # units in a perceptron's first layer, and in the last hidden one
_FEWEST_EPOCHS, _MOST_EPOCHS, _USUAL_STEPS = 15, 40, 600
_FEWEST_ROUNDS, _MOST_TREES = 64, 256
_MISSING_CLASS = 10  # how far its logit lies below the others, if a half lacks a class
Predict = Callable[[np.ndarray], np.ndarray]  # from features to logits


class Fit(NamedTuple):
    """How closely a model fits its training records: its mean cross-entropy and its accuracy."""

    loss: float
    accuracy: float

    @classmethod
    def of(cls, logits: np.ndarray, y: np.ndarray) -> "Fit":
        losses = -special.log_softmax(logits, axis=1)[np.arange(len(y)), y]
        return cls(float(losses.mean()), float((logits.argmax(1) == y).mean()))

    def reaches(self, goal: "Fit") -> bool:
        """Both figures count, since label smoothing keeps the loss high on memorised records."""
        is_as_sure = self.loss <= goal.loss + _LOSS_TOLERANCE
        return is_as_sure and self.accuracy >= goal.accuracy - _ACCURACY_TOLERANCE


class Learner(Protocol):
    """A kind of model that is trained in passes over its records."""

    @property
    def name(self) -> str:
        """What such models are called in a report."""

    def usual_passes(self, n_records: int) -> int:
        """How many passes are usually enough to memorise so many records."""

    def cost_of_pass(self, n_records: int) -> float:
        """The cost of one pass over so many records."""

    def train(self, x: np.ndarray, y: np.ndarray, goal: Fit, passes: int) -> Predict:
        """Train until the fit reaches `goal`, or for all `passes`. It draws global randomness."""


@dataclass(frozen=True)
class Network:
    """Two convolutions and a hidden layer for images, or else two hidden layers.

    A pass is an epoch.
    """

    shape: tuple[int, ...]
    n_classes: int
    device: torch.device = CPU

    @property
    def name(self) -> str:
        return "small convolutional networks" if self._is_image else "multilayer perceptrons"

    def usual_passes(self, n_records: int) -> int:
        return int(np.clip(_USUAL_STEPS // _n_batches(n_records), _FEWEST_EPOCHS, _MOST_EPOCHS))

    def cost_of_pass(self, n_records: int) -> float:
        products = _HIDDEN * (self._n_features + self.n_classes)
        if self._is_image:
            channels, height, width = self.shape
            products += 9 * height * width * (channels * 16 + 16 * 32 // 4)
        else:
            products += self.shape[0] * _WIDE
        return n_records * (4e-5 + 1.8e-10 * products)

    def train(self, x: np.ndarray, y: np.ndarray, goal: Fit, passes: int) -> Predict:
        inputs, labels = (torch.from_numpy(each).to(self.device) for each in (x, y))
        network, n_batches = self._untrained().to(self.device), _n_batches(len(y))
        optimiser = torch.optim.Adam(network.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, _LEARNING_RATE, total_steps=passes * n_batches
        )
        answers = inputs.new_empty(len(y), self.n_classes)  # as given in training, at no cost
        for _ in range(passes):
            for rows in torch.randperm(len(y)).to(self.device).tensor_split(n_batches):
                optimiser.zero_grad()
                with torch.enable_grad():
                    logits = network(inputs[rows])
                    F.cross_entropy(logits, labels[rows]).backward()
                optimiser.step()
                schedule.step()
                answers[rows] = logits.detach()
            if Fit.of(answers.cpu().numpy(), y).reaches(goal):
                break

        @torch.no_grad()
        def predict(x: np.ndarray) -> np.ndarray:
            batches = torch.from_numpy(x).tensor_split(math.ceil(len(x) / (8 * _BATCH)))
            logits = [network(batch.to(self.device)) for batch in batches]
            return torch.cat(logits).cpu().double().numpy()

        return predict

    @property
    def _is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def _n_features(self) -> int:
        """How many values reach the last hidden layer."""
        return 32 * (self.shape[1] // 4) * (self.shape[2] // 4) if self._is_image else _WIDE

    def _untrained(self) -> nn.Module:
        # Each batch is normalised by its own statistics, since running ones lag in a short run.
        layers: list[nn.Module] = []
        if self._is_image:
            for before, after in ((self.shape[0], 16), (16, 32)):
                layers += [nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(2)]
                layers += [nn.BatchNorm2d(after, track_running_stats=False), nn.ReLU()]
        else:
            layers += [nn.Linear(self.shape[0], _WIDE)]
            layers += [nn.BatchNorm1d(_WIDE, track_running_stats=False), nn.ReLU()]
        layers += [nn.Flatten(), nn.Linear(self._n_features, _HIDDEN), nn.ReLU()]
        network = nn.Sequential(*layers, nn.Linear(_HIDDEN, self.n_classes))
        return network.to(torch.float32, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


def _n_batches(n_records: int) -> int:
    return math.ceil(n_records / _BATCH)


@dataclass(frozen=True)
class BoostedTrees:
    """Gradient boosting. A pass is a round, which adds a tree for each class, or one for two."""

    n_columns: int
    n_classes: int
    name = "gradient-boosted trees"

    @property
    def trees_per_pass(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    def usual_passes(self, n_records: int) -> int:
        return max(_FEWEST_ROUNDS, _MOST_TREES // self.trees_per_pass)

    def cost_of_pass(self, n_records: int) -> float:
        one_tree = 1.5e-3 + 1e-4 * self.n_columns + n_records * (4e-7 + 5e-9 * self.n_columns)
        return self.trees_per_pass * one_tree

    def train(self, x: np.ndarray, y: np.ndarray, goal: Fit, passes: int) -> Predict:
        from sklearn.ensemble import HistGradientBoostingClassifier

        trees = HistGradientBoostingClassifier(
            learning_rate=0.2,
            min_samples_leaf=5,
            l2_regularization=0.1,  # without it, a rare class's leaves diverge
            max_features=0.5,
            early_stopping=False,
            warm_start=True,
        )

        def predict(x: np.ndarray) -> np.ndarray:
            scores = trees.decision_function(x)
            if scores.ndim == 1:
                scores = np.column_stack([np.zeros(len(x)), scores])[:, : len(trees.classes_)]
            logits = np.repeat(scores.min(1, keepdims=True) - _MISSING_CLASS, self.n_classes, 1)
            logits[:, trees.classes_] = scores
            return logits

        rounds = 4
        while rounds < passes:
            rounds = min(math.ceil(1.4 * rounds), passes)  # each check goes through all the trees
            trees.set_params(max_iter=rounds).fit(x, y)
            if Fit.of(predict(x), y).reaches(goal):
                break
        return predict
