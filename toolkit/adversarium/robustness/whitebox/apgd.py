"""Auto-PGD."""

import math
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from adversarium import register
from adversarium.core.arrays import per_record
from adversarium.core.evasion.oracle import Loss, Oracle
from adversarium.core.threat import BoundThreat
from adversarium.robustness.whitebox.steps import (
    LOSSES,
    ActiveRecords,
    BestOfRuns,
    ascent_direction,
    logit_difference,
    margin,
)

_ALPHA = 0.75  # the weight of the new step against the momentum
_RHO = 0.75  # the share of steps that must raise the loss for the step size to be kept


@register.attack("apgd")
def apgd(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    *,
    rng: torch.Generator,
    steps: PositiveInt = 100,
    loss: Literal["log_odds", "ce", "margin", "dlr"] = "log_odds",
    targets: PositiveInt = 9,
    eot: PositiveInt = 1,
) -> Tensor:
    """Auto-PGD: PGD with momentum and a step size that adapts itself (Croce and Hein 2020).

    At each checkpoint, a record whose loss has stalled halves its step size, and goes back to its
    best point so far.

    Paper: "Reliable evaluation of adversarial robustness with an ensemble of diverse parameter-free
    attacks", https://arxiv.org/abs/2003.01690

    Args:
        steps: The number of gradient steps in each run.
        loss: "ce" is the cross-entropy, and "log_odds" a form of it that does not saturate.
            "margin" is the highest wrong logit minus the true one. "dlr" is the targeted
            difference of logits ratio, with one run for each target class.
        targets: How many of the likeliest wrong classes "dlr" tries.
        eot: How many gradients are averaged in each step, for a model that is random.

    Differences from the paper:
        A record stops at its first adversarial point. There are no restarts, and no untargeted DLR
        loss. On a random model, the latest point counts as the best.
    """
    if loss != "dlr":
        return apgd_run(model, x, y, threat, LOSSES[loss](threat, y), rng, steps, eot)
    if threat.targeted:
        return apgd_run(model, x, y, threat, dlr(margin(threat, y)), rng, steps, eot)
    runs = BestOfRuns(model, x, y, threat, eot)
    for rows, classes in runs.targeted_runs(targets):
        objective = dlr(logit_difference(y[rows], classes))
        runs.update(rows, apgd_run(*runs.subset(rows), objective, rng, steps, eot))
    return runs.best


def apgd_run(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    loss: Loss,
    rng: torch.Generator,
    steps: int,
    eot: int,
) -> Tensor:
    """The paper's Algorithm 1. Returns each record's first adversarial point, or else its best."""
    assert threat.eps is not None
    active, periods = ActiveRecords(x, y), checkpoints(steps)
    current = previous = threat.random_start(x, rng)
    progress = _Progress(current, step_size=2 * threat.eps, noisy=model.is_random)
    for k in range(steps + 1):
        logits, gradient = model.gradient(
            current, active.y, active.rows, loss=active.select(loss), eot=eot, unless_fooled=True
        )
        progress.record(active.rows, current, gradient, loss(logits, active.rows).to(x.dtype))
        fooled = threat.fooled(logits, active.y)
        current, previous, gradient = active.drop(fooled, current, previous, gradient)
        if not active or k == steps:
            break
        if k in periods:
            stalled = progress.halve_step_size_if_stalled(periods[k])[active.rows]
            current[stalled] = progress.x_max[active.rows[stalled]]
            gradient[stalled] = progress.gradient_at_max[active.rows[stalled]]
        eta = per_record(progress.step_size[active.rows], x)
        z = threat.project(current + eta * ascent_direction(gradient, current, threat), active.x)
        if k > 0:  # current + alpha * (z - current) + (1 - alpha) * (current - previous)
            z = threat.project(z.lerp(2 * current - previous, 1 - _ALPHA), active.x)
        previous, current = current, z
    return active.result(progress.x_max[active.rows])


class _Progress:
    """Each record's step size, its point of highest loss, and how often its loss has risen."""

    def __init__(self, start: Tensor, step_size: float, noisy: bool) -> None:
        self.x_max, self.gradient_at_max = start.clone(), torch.zeros_like(start)
        self.step_size, self.noisy = start.new_full((len(start),), step_size), noisy
        self.f_max = torch.full_like(self.step_size, -torch.inf)
        self.f_max_at_checkpoint = self.f_max.clone()
        self.f_last, self.n_increases = -self.f_max, torch.zeros_like(self.step_size)

    def record(self, rows: Tensor, points: Tensor, gradient: Tensor, f: Tensor) -> None:
        higher = (f > self.f_max[rows]) | self.noisy  # a noisy maximum is mostly luck
        at = rows[higher]
        self.x_max[at], self.gradient_at_max[at] = points[higher], gradient[higher]
        self.f_max[at] = f[higher]
        self.n_increases[rows] += f > self.f_last[rows]
        self.f_last[rows] = f

    def halve_step_size_if_stalled(self, period: int) -> Tensor:
        """Apply the paper's two conditions to the last `period` steps, and say where one held."""
        stalled = (self.n_increases < _RHO * period) | (self.f_max <= self.f_max_at_checkpoint)
        self.step_size[stalled] /= 2
        # The second condition does not apply at the checkpoint that follows a halving.
        self.f_max_at_checkpoint = self.f_max.masked_fill(stalled, -torch.inf)
        self.n_increases.zero_()
        return stalled


def dlr(difference: Loss) -> Loss:
    """The targeted difference of logits ratio (DLR), which no scaling of the logits changes.

    Its denominator needs four classes. With fewer, the loss is the `difference` alone.
    """

    def ratio(logits: Tensor, rows: Tensor) -> Tensor:
        if logits.shape[1] < 4:
            return difference(logits, rows)
        top = logits.topk(4).values
        return difference(logits, rows) / (top[:, 0] - (top[:, 2] + top[:, 3]) / 2 + 1e-12)

    return ratio


def checkpoints(steps: int) -> dict[int, int]:
    """The paper's checkpoints w_j, each with the number of steps since the one before."""
    periods, last = {}, 0
    percent = gap = 22
    while percent < 100:
        step = math.ceil(percent * steps / 100)
        if last < step < steps:
            periods[step], last = step - last, step
        gap = max(gap - 3, 6)
        percent += gap
    return periods
