"""The fast minimum-norm attack."""

import math
from dataclasses import replace

import torch
from pydantic import PositiveInt
from torch import Tensor

from adversarium import register
from adversarium.core.arrays import per_record
from adversarium.core.evasion.oracle import Loss, Oracle
from adversarium.core.evasion.search import diameter
from adversarium.core.threat import BoundThreat
from adversarium.robustness.whitebox.steps import (
    ActiveRecords,
    ascent_direction,
    closer,
    log_odds,
    margin,
)

WIDEST_START, _NEAREST_START = 14, 2  # times the distance at which the boundary is expected
_GAMMA, _LAST_GAMMA = 0.3, 0.002
_LAST_ALPHA = 0.01
_ENOUGH_FOR_TWO_RUNS = 50


@register.attack("fmn", minimal=True)
def fmn(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    *,
    rng: torch.Generator,
    steps: PositiveInt = 100,
) -> Tensor:
    """FMN: gradient steps within a ball that shrinks while they succeed (Pintor et al. 2021).

    After each step, the ball's radius is multiplied by 1 - gamma if the point was adversarial, and
    grows if it was not. Gamma and the step size decay on a cosine.

    Paper: "Fast Minimum-norm Adversarial Attacks through Adaptive Norm Constraints",
    https://arxiv.org/abs/2102.12827

    Args:
        steps: The number of gradient steps.

    Differences from the paper:
        It starts at a random point far from the record and works inwards, which gets past the flat
        regions around a robust model's records. That run raises the log-odds, and in its second
        half the margin. From 50 steps on, half of them go to a run that starts nearby and raises
        only the margin, since the two often find different classes. A step is the steepest in the
        threat's norm, and its size is relative to the radius. The radius grows by only gamma / 3.
    """
    to_any, to_nearest = log_odds(threat, y), margin(threat, y)
    logits, gradient = model.gradient(x, y, loss=to_nearest)
    slope = (gradient * ascent_direction(gradient, x, threat)).flatten(1).sum(1)
    expected = (threat.margin(logits, y).abs() / slope).to(x.dtype).nan_to_num(torch.inf)

    near_steps = steps // 2 if steps >= _ENOUGH_FOR_TWO_RUNS else 0
    far_start, near_start = WIDEST_START * expected, _NEAREST_START * expected
    best = fmn_run(model, x, y, threat, (to_any, to_nearest), far_start, rng, steps - near_steps)
    if near_steps:
        losses = to_nearest, to_nearest
        best = closer(
            fmn_run(model, x, y, threat, losses, near_start, rng, near_steps), best, x, threat
        )
    return best


def fmn_run(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    losses: tuple[Loss, Loss],
    radius: Tensor,
    rng: torch.Generator,
    steps: int,
) -> Tensor:
    """One run from within each record's `radius`, with a loss for each half of the steps.

    A record without an example is returned as it is.
    """
    active, widest = ActiveRecords(x, y), diameter(x, threat)
    radius = radius.clamp(1e-6 * widest, widest)
    current = _within(radius, replace(threat, eps=widest).random_start(x, rng), x, threat)
    best, best_norm = x, torch.full_like(radius, torch.inf)
    for k in range(steps):
        loss = active.select(losses[2 * k >= steps])
        logits, gradient = model.gradient(current, active.y, active.rows, loss=loss)
        norm, fooled = threat.length(current - active.x), threat.fooled(logits, active.y)
        is_best = fooled & (norm < best_norm)
        best = torch.where(per_record(is_best, x), current, best)
        best_norm = torch.where(is_best, norm, best_norm)

        decay = (1 + math.cos(math.pi * k / steps)) / 2
        gamma = _LAST_GAMMA + _GAMMA * decay
        radius = torch.where(fooled, radius.minimum(norm) * (1 - gamma), radius * (1 + gamma / 3))
        radius = radius.clamp_max(widest)
        step = per_record((_LAST_ALPHA + decay) * radius, x)
        moved = threat.confine(
            current + step * ascent_direction(gradient, current, threat), active.x
        )
        current = _within(radius, moved, active.x, threat)

        if threat.eps is not None:
            done = threat.allows(best_norm)
            best, best_norm, current, radius = active.drop(done, best, best_norm, current, radius)
            if not active:
                break
    return active.result(best)


def _within(radius: Tensor, points: Tensor, x: Tensor, threat: BoundThreat) -> Tensor:
    """Each point, projected into its own ball."""
    delta, radius = points - x, per_record(radius, x)
    if threat.norm == "inf":
        return threat.confine(x + delta.clamp(-radius, radius), x)
    length = per_record(threat.length(delta), x).clamp_min(1e-30)
    return threat.confine(x + delta * (radius / length).clamp_max(1), x)
