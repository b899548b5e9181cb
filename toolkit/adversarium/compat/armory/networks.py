"""What stands in for Armory's baseline networks and trainer. All take channels last."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn

from adversarium import zoo
from adversarium.core.errors import InputError, unknown
from adversarium.core.frameworks import import_keras, import_tensorflow

_RATE = 0.003
Options = dict[str, Any]


class _ChannelsFirst(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 3, 1, 2)


def pytorch(shape: tuple[int, ...], options: Options, wrapper: Options, weights: Any) -> Any:
    """Two 5x5 convolutions of 4 and 10 filters, and two dense layers."""
    _allow(options)
    layers = OrderedDict(
        layout=_ChannelsFirst(),
        conv1=nn.Conv2d(shape[2], 4, 5),
        pool1=nn.Sequential(nn.ReLU(), nn.MaxPool2d(2)),
        conv2=nn.Conv2d(4, 10, 5),
        pool2=nn.Sequential(nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        fc1=nn.Linear(10 * (shape[0] // 4 - 3) ** 2, 100),
        relu=nn.ReLU(),
        fc2=nn.Linear(100, 10),
        out=nn.LogSoftmax(1),
    )
    network = nn.Sequential(layers)
    if weights:
        network.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    return _torch_estimator(network, shape, wrapper)


def keras(shape: tuple[int, ...], options: Options, wrapper: Options, weights: Any) -> Any:
    """The same network in Keras 3, ending in a softmax."""
    _allow(options)
    library = import_keras()
    library.utils.set_random_seed(torch.initial_seed() % 2**32)
    layers = library.layers
    network = library.Sequential([library.Input(shape)])
    for filters in (4, 10):
        network.add(layers.Conv2D(filters, 5, activation="relu"))
        network.add(layers.MaxPooling2D())
    for layer in (layers.Flatten(), layers.Dense(100, "relu"), layers.Dense(10, "softmax")):
        network.add(layer)
    if weights:
        network.load_weights(weights)
    return _keras_estimator(network, wrapper, from_logits=False)


def from_zoo(name: str, options: Options, wrapper: Options, weights: Any) -> Any:
    _allow(options, "framework")
    if weights:
        raise InputError("a zoo model has its weights. Set weights_file to null.")
    model = zoo.load(name, **options)
    if model.framework == "tensorflow":
        return _keras_estimator(model.model, wrapper, from_logits=True)
    assert model.input_shape is not None
    channels, *sides = model.input_shape
    network = nn.Sequential(_ChannelsFirst(), model.model)
    return _torch_estimator(network, (*sides, channels), wrapper)


def madry_trainer(
    estimator: Any,
    eps: float = 0.03,
    eps_step: float = 0.008,
    max_iter: int = 7,
    ratio: float = 1.0,
    num_random_init: int = 1,
) -> Any:
    """Training on batches of which `ratio` is replaced by PGD's examples."""
    from art.attacks.evasion import ProjectedGradientDescent
    from art.defences.trainer import AdversarialTrainer

    attack = ProjectedGradientDescent(
        estimator, eps=eps, eps_step=eps_step, max_iter=max_iter, num_random_init=num_random_init
    )
    return AdversarialTrainer(estimator, attack, ratio)


def _allow(options: Options, *known: str) -> None:
    for key in options.keys() - known:
        raise unknown("key in model_kwargs:", key, known)


def _torch_estimator(network: nn.Module, shape: tuple[int, ...], wrapper: Options) -> Any:
    from art.estimators.classification import PyTorchClassifier

    optimiser = torch.optim.Adam(network.parameters(), _RATE)
    settings = {"channels_first": False, "clip_values": (0.0, 1.0)} | wrapper
    return PyTorchClassifier(network, nn.CrossEntropyLoss(), shape, 10, optimiser, **settings)


def _keras_estimator(network: Any, wrapper: Options, *, from_logits: bool) -> Any:
    from art.estimators.classification import TensorFlowV2Classifier

    library = import_keras()
    loss = library.losses.SparseCategoricalCrossentropy(from_logits=from_logits)
    network.compile(library.optimizers.Adam(_RATE), loss)
    network.optimizer.build(network.trainable_variables)
    # ART's own step is traced anew on each call of fit, which a trainer makes for every batch.
    step = import_tensorflow().function(lambda model, x, y: model.train_step((x, y)))
    settings = {"clip_values": (0.0, 1.0), "train_step": step} | wrapper
    return TensorFlowV2Classifier(network, 10, network.input_shape[1:], loss, **settings)
