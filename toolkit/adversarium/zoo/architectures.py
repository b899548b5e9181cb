"""Plain convolutional networks, described once and built for PyTorch or Keras."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from adversarium.core.frameworks import import_keras


@dataclass(frozen=True)
class ConvNet:
    """Stages of 3x3 convolution, batch norm and ReLU, then dense layers that end in logits.

    Each stage ends in a 2x2 max pool; with `global_pool`, the last one averages instead.
    """

    input_shape: tuple[int, int, int]
    stages: tuple[tuple[int, ...], ...]
    hidden: tuple[int, ...] = ()
    n_classes: int = 10
    global_pool: bool = False
    batch_norm: bool = True

    def torch(self) -> nn.Sequential:
        """An untrained PyTorch network that takes channels first."""
        channels, side, _ = self.input_shape
        layers: list[nn.Module] = []
        for number, stage in enumerate(self.stages, start=1):
            for width in stage:
                layers.append(nn.Conv2d(channels, width, 3, padding=1, bias=not self.batch_norm))
                layers += [nn.BatchNorm2d(width), nn.ReLU()] if self.batch_norm else [nn.ReLU()]
                channels = width
            averages = self.global_pool and number == len(self.stages)
            layers.append(nn.AdaptiveAvgPool2d(1) if averages else nn.MaxPool2d(2))
            side = 1 if averages else side // 2
        layers.append(nn.Flatten())
        features = channels * side * side
        for width in self.hidden:
            layers += [nn.Linear(features, width), nn.ReLU()]
            features = width
        return nn.Sequential(*layers, nn.Linear(features, self.n_classes))

    def keras(self, trained: nn.Sequential) -> Any:
        """A Keras network that takes channels last and answers as `trained` does."""
        keras = import_keras()
        channels, height, width = self.input_shape
        network = keras.Sequential([keras.Input((height, width, channels))])
        for layer in trained:
            twin, weights = _keras_twin(keras, layer)
            network.add(twin)
            twin.set_weights([weight.detach().numpy() for weight in weights])
        return network


def _keras_twin(keras: Any, layer: nn.Module) -> tuple[Any, list[Any]]:
    layers = keras.layers
    match layer:
        case nn.Conv2d():
            bias = [] if layer.bias is None else [layer.bias]
            twin = layers.Conv2D(layer.out_channels, 3, padding="same", use_bias=bool(bias))
            return twin, [layer.weight.permute(2, 3, 1, 0), *bias]
        case nn.BatchNorm2d():
            twin = layers.BatchNormalization(epsilon=layer.eps)
            return twin, [layer.weight, layer.bias, layer.running_mean, layer.running_var]
        case nn.Linear():
            return layers.Dense(layer.out_features), [layer.weight.T, layer.bias]
        case nn.ReLU():
            return layers.ReLU(), []
        case nn.MaxPool2d():
            return layers.MaxPooling2D(), []
        case nn.AdaptiveAvgPool2d():
            return layers.GlobalAveragePooling2D(keepdims=True), []
        case nn.Flatten():  # in PyTorch's order, so that the dense weights carry over
            return keras.Sequential([layers.Permute((3, 1, 2)), layers.Flatten()]), []
    raise TypeError(f"no Keras twin for {layer}")


ARCHITECTURES = {
    "small-cnn": ConvNet((1, 28, 28), ((16,), (32,)), hidden=(128,)),
    # DP-SGD can't clip each record's gradient through batch norm, and adds noise to every weight.
    "tiny-cnn": ConvNet((1, 28, 28), ((8,), (16,)), batch_norm=False),
    "colour-cnn": ConvNet((3, 32, 32), ((16,), (32,), (64,))),
    "dcti": ConvNet(
        (3, 32, 32), ((64, 64), (128, 128), (256, 256, 256), (512, 512), (512,)), global_pool=True
    ),
}
