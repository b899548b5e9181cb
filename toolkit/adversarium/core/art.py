"""Conversion to and from the Adversarial Robustness Toolbox, which is imported only when used."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor, nn

from adversarium.core.space import InputSpace, Pair

_PLAIN_WRAPPERS = ("PyTorchClassifier", "TensorFlowV2Classifier", "KerasClassifier")


def unwrap(estimator: Any) -> tuple[Any, Pair | None]:
    """The model inside an estimator and its preprocessing, or the estimator if it adds more."""
    standardise = estimator.preprocessing
    name = type(estimator).__name__
    if (
        estimator.preprocessing_defences
        or estimator.postprocessing_defences
        or not (name in _PLAIN_WRAPPERS or name.startswith("Scikitlearn"))
        or not (
            standardise is None or type(standardise).__name__.startswith("StandardisationMeanStd")
        )
    ):
        return estimator, None
    if standardise is None or (np.all(standardise.mean == 0) and np.all(standardise.std == 1)):
        return estimator.model, None
    return estimator.model, (standardise.mean, standardise.std)


def wrap(classifier: Any, space: InputSpace, shape: tuple[int, ...]) -> Any:
    """An ART estimator that answers through `classifier`."""
    from art.estimators.classification import BlackBoxClassifierNeuralNetwork, PyTorchClassifier

    clip_values = space.bounds
    if clip_values is not None and any(np.ndim(side) for side in clip_values):
        clip_values = tuple(space.spread("bounds", clip_values, shape))  # type: ignore[assignment]
    shared = {
        "input_shape": shape,
        "nb_classes": classifier.n_classes,
        "clip_values": clip_values,
        "channels_first": not space.is_channels_last(shape),
    }
    if classifier.access != "gradients":
        return BlackBoxClassifierNeuralNetwork(classifier.probabilities, **shared)
    return PyTorchClassifier(Logits(classifier), nn.CrossEntropyLoss(), device_type="cpu", **shared)


class Logits(nn.Module):
    """Hides the user's module from ART, which would move it and change its mode."""

    def __init__(self, logits: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._logits = logits

    def forward(self, x: Tensor) -> Tensor:
        return self._logits(x).float()
