"""Projected gradient descent."""

import math
from dataclasses import replace
from typing import Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from adversarium import register
from adversarium.core.evasion.oracle import Loss, Oracle
from adversarium.core.threat import BoundThreat
from adversarium.robustness.whitebox.steps import (
    LOSSES,
    ActiveRecords,
    BestOfRuns,
    ascent_direction,
)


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
    loss: Literal["log_odds", "ce"] = "log_odds",
    eot: PositiveInt = 1,
) -> Tensor:
    """Projected gradient descent: many steps, each projected to within eps (Madry et al. 2018).

    Paper: "Towards Deep Learning Models Resistant to Adversarial Attacks",
    https://arxiv.org/abs/1706.06083

    Args:
        steps: The number of gradient steps in each run.
        step_size: A fixed step size. By default, the steps shrink on a cosine from 2 eps, which
            crosses the whole ball, towards 0.
        restarts: The number of runs. Each attacks only the records that are not yet fooled.
        random_start: Whether the first run starts at a random point within eps. The others do.
        loss: "ce" is the cross-entropy. The gradient of "log_odds" points the same way, but does
            not vanish on a confident model.
        eot: How many gradients are averaged in each step (expectation over transformation), for a
            model that is random.

    Differences from the paper:
        The paper has a fixed `step_size` and `loss="ce"`. A record stops at its first adversarial
        point here, so the result is not the point of highest loss.
    """
    runs = BestOfRuns(model, x, y, threat, eot)
    for restart in range(restarts):
        rows = runs.remaining()
        if not len(rows):
            break
        start = threat.random_start(x[rows], rng) if random_start or restart else x[rows]
        objective = LOSSES[loss](threat, y[rows])
        found = pgd_run(*runs.subset(rows), start, objective, steps, step_size, eot)
        if restarts == 1:
            return found  # with nothing to compare, a pass of the model is saved
        runs.update(rows, found)
    return runs.best


def pgd_run(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    start: Tensor,
    loss: Loss,
    steps: int,
    step_size: float | None,
    eot: int,
) -> Tensor:
    """One run from `start`. Returns each record's first adversarial point, or else its last."""
    assert threat.eps is not None
    active, current = ActiveRecords(x, y), start
    for t in range(steps):
        logits, gradient = model.gradient(
            current, active.y, active.rows, loss=active.select(loss), eot=eot, unless_fooled=True
        )
        current, gradient = active.drop(threat.fooled(logits, active.y), current, gradient)
        if not active:
            break
        alpha = step_size or threat.eps * (1 + math.cos(math.pi * t / steps))
        step = alpha * ascent_direction(gradient, current, threat)
        current = threat.project(current + step, active.x)
    return active.result(current)


def narrowing_start(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    loss: Loss,
    rng: torch.Generator,
    steps: int,
    widest: float,
) -> Tensor:
    """A start for PGD, from steps in a ball that shrinks from the radius `widest` to eps.

    Around a robust model's records the loss is often flat, and further out it is not. Croce and
    Hein (2021) shrink the ball in this way for L1, https://arxiv.org/abs/2103.01208.
    """
    assert threat.eps is not None
    current = replace(threat, eps=widest).random_start(x, rng)
    for t in range(1, steps + 1):
        radius = widest * (threat.eps / widest) ** (t / steps)
        _, gradient = model.gradient(current, y, loss=loss)
        step = radius * (2 - t / steps) * ascent_direction(gradient, current, threat)
        current = replace(threat, eps=radius).project(current + step, x)
    return current
