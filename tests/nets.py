"""Small residual networks, written in the ways that other libraries write them."""

import torch
from torch import nn
from torch.nn import functional as F

from adversarium.core.frameworks import seeded


class Bottleneck(nn.Module):
    """In place, with one ReLU module used throughout, and perhaps a projection as its skip."""

    def __init__(self, width, projected):
        super().__init__()
        self.a, self.b = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.skip = nn.Conv2d(width, width, 1) if projected else nn.Identity()
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.b(self.relu(self.a(x)))
        out += self.skip(x)
        return self.relu(out)


class ResNet(nn.Module):
    """For 3 x 8 x 8 images, of four classes that all occur."""

    def __init__(self):
        super().__init__()
        with seeded(0):
            self.stem = nn.Conv2d(3, 4, 3, padding=1)
            self.one, self.two = Bottleneck(4, False), Bottleneck(4, True)
            self.head = nn.Linear(256, 4)
            with torch.no_grad():
                self.head.weight *= 20
                self.head.bias -= self(torch.rand(64, 3, 8, 8)).mean(0)

    def forward(self, x):
        return self.head(self.two(self.one(F.relu(self.stem(x)))).flatten(1))


class Behind(nn.Module):
    """Answers almost as `network` does, with a faint residual block in front of it."""

    def __init__(self, network, channels):
        super().__init__()
        with seeded(0):
            self.first = nn.Conv2d(channels, channels, 1)
            self.a, self.b, self.c = (nn.Conv2d(channels, channels, 1) for _ in range(3))
        nn.init.dirac_(self.first.weight)
        nn.init.zeros_(self.first.bias)
        self.network = network

    def forward(self, x):
        x = self.first(x)
        return self.network(x + 1e-6 * self.c(F.relu(self.b(F.relu(self.a(x))))))
