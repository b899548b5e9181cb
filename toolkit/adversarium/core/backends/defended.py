"""A model with steps in front of it and behind it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from adversarium.core.backends.base import Backend
from adversarium.core.backends.pytorch import copy_on

Step = Callable[[Tensor], Tensor]


@dataclass
class DefendedBackend(Backend):
    """`inner` is a `Classifier`. Steps `before` it change inputs, and those `after` it logits."""

    inner: Any
    before: Sequence[Step]
    after: Sequence[Step]

    def __post_init__(self) -> None:
        own = self.inner.backend
        self.framework, self.differentiable = own.framework, own.differentiable
        self.channels_first, self.classes = own.channels_first, own.classes
        steps = [step for step in (*self.before, *self.after) if isinstance(step, nn.Module)]
        self.borrowed = (*own.borrowed, *steps)

    @property
    def own_device(self) -> torch.device:
        return self.device or self.inner.backend.own_device

    def on(self, device: torch.device) -> "DefendedBackend":
        def placed(steps: Sequence[Step]) -> list[Step]:
            is_there = device == self.own_device
            return [
                copy_on(step, device) if isinstance(step, nn.Module) and not is_there else step
                for step in steps
            ]

        backend = self.around(self.inner.backend.on(device))
        backend.before, backend.after = placed(self.before), placed(self.after)
        backend.device = device
        return backend

    def around(self, inner: Backend) -> "DefendedBackend":
        """The same steps around another backend for the same model."""
        changed = copy.copy(self)
        changed.inner = copy.copy(self.inner)
        changed.inner.backend = inner
        return changed

    def device_name(self) -> str:
        return str(self.inner.backend.device_name())

    def __call__(self, x: Tensor) -> Tensor:
        x = x.clone() if x.is_floating_point() else x.float()  # a step may work in place
        for step in self.before:
            x = step(x)
        logits: Tensor = self.inner(x)
        for step in self.after:
            logits = step(logits)
        self.diagnostics = self.inner.backend.diagnostics
        return logits
