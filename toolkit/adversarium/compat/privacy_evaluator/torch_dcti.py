"""DCTI for PyTorch as privacy-evaluator has it: normalised images in, probabilities out."""

import torch
from torch import Tensor, nn

from adversarium import zoo
from adversarium.compat.privacy_evaluator.cifar10 import MEAN, STD
from adversarium.core.devices import pick_device
from adversarium.zoo.architectures import ARCHITECTURES


class DCTI(nn.Module):
    """Undoes the loaders' normalisation, since the zoo's network takes [0, 1]."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module | None = None) -> None:
        super().__init__()
        self.network = ARCHITECTURES["dcti"].torch() if network is None else network
        self.register_buffer("mean", torch.tensor(MEAN).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(STD).view(3, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.softmax(self.network(x * self.std + self.mean), 1)


def load_dcti(pretrained: bool = True, device: str | torch.device | None = None) -> DCTI:
    """The model, on a CUDA GPU if there is one."""
    model = DCTI(zoo.load("cifar10-dcti").model).eval() if pretrained else DCTI()
    return model.to(pick_device(device))
