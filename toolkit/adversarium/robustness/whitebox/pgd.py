"""Projected gradient descent."""

import math

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from adversarium import register
from adversarium.core.attacking.oracle import Oracle
from adversarium.core.threat import BoundThreat


@register.attack("pgd")
def pgd(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    *,
    rng: torch.Generator,
    steps: PositiveInt = 20,
    step_size: PositiveFloat | None = None,
    restarts: PositiveInt = 1,
    random_start: bool = True,
) -> Tensor:
    """Many steps up the gradient, each projected back to within eps (Madry et al. 2018).

    A record is dropped as soon as it is fooled. Without a `step_size`, the steps shrink from
    2 eps, which crosses the whole ball, towards 0.
    """
    assert threat.eps is not None
    sizes = [
        step_size or threat.eps * (1 + math.cos(math.pi * step / steps)) for step in range(steps)
    ]
    found = x.clone()
    rows = torch.arange(len(x), device=x.device)
    for restart in range(restarts):
        current = threat.random_start(x[rows], rng) if random_start or restart else x[rows]
        for size in sizes:
            logits, gradient = model.gradient(current, y[rows], rows, unless_fooled=True)
            if (fooled := threat.fooled(logits, y[rows])).any():
                found[rows[fooled]] = current[fooled]
                rows, current, gradient = rows[~fooled], current[~fooled], gradient[~fooled]
                if not len(rows):
                    return found
            if threat.norm == "2":
                gradient = _usable(gradient, current, threat)
            current = threat.project(current + size * threat.steepest(gradient), x[rows])
        found[rows] = current
        if restart + 1 < restarts:
            with torch.no_grad():
                rows = rows[~threat.fooled(model(current, rows), y[rows])]
            if not len(rows):
                break
    return found


def _usable(gradient: Tensor, current: Tensor, threat: BoundThreat) -> Tensor:
    """Without what points out of the bounds, on which an L2 step would waste its length."""
    low, high = threat.bounds
    return gradient.masked_fill(torch.where(gradient > 0, current >= high, current <= low), 0)
