"""The Square Attack."""

import bisect
import functools
import math
from collections.abc import Callable
from types import EllipsisType
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from adversarium import register
from adversarium.core.evasion.oracle import Oracle
from adversarium.core.threat import BoundThreat
from adversarium.robustness.query.loop import QueryLoop, l2_norm

_HALVE_AT = (0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8)  # shares of the budget


@register.attack("square", access="scores", images=True)
def square(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    *,
    rng: torch.Generator,
    area: Annotated[float, Field(gt=0, le=1)] = 0.3,
) -> Tensor:
    """The Square Attack: random search, one square of pixels a step (Andriushchenko et al. 2020).

    Paper: "Square Attack: a query-efficient black-box adversarial attack via random search",
    https://arxiv.org/abs/1912.00049

    Args:
        area: The share of the image that the first squares cover (the paper's p). It is halved on
            the paper's schedule, scaled to the query budget.

    Differences from the paper:
        All records of a batch try their square in the same place, and in L2 its side may be even.
        In Linf, a square that would change nothing gets the opposite signs instead of new random
        ones. Targeted attacks raise the margin too, instead of lowering the cross-entropy.
    """
    assert threat.eps is not None
    loop = QueryLoop(model, x, y, threat, rng)
    stripes = loop.random_signs(*x.shape[:2], 1, x.shape[3])
    initial = stripes if threat.norm == "inf" else _initial_tiling(loop)
    return square_search(loop, threat.project(x + threat.eps * initial, x), area)


def square_search(loop: QueryLoop, start: Tensor, area: float) -> Tensor:
    """The random search from `start`. Each record ends at its first success, or else its best."""
    threat, (height, width) = loop.threat, start.shape[2:]
    assert threat.eps is not None
    sample: Callable[[QueryLoop, Tensor, Tensor, int], Tensor]
    if threat.norm == "inf":
        corners = [threat.project(loop.x + side, loop.x) for side in (threat.eps, -threat.eps)]
        sample, min_side, given = _sample_linf, 1, torch.stack(corners)
    else:
        sample, min_side, given = _sample_l2, 3, loop.x[None]
    best, margin = start.clone(), loop.margin(start)
    # Sampling costs as much as a small model, so the state holds only the active records.
    rows, current = np.arange(len(best)), start
    for i in loop.iterations():
        if len(rows) > loop.active.sum():
            best[loop.index(rows)] = current
            kept, rows = loop.index(np.flatnonzero(loop.active[rows])), loop.rows()
            given, current, margin = given[:, kept], current[kept], margin[kept]
        p = area / 2 ** bisect.bisect(_HALVE_AT, i / loop.budget)
        side = min(max(min_side, round((p * height * width) ** 0.5)), height, width)
        candidate = sample(loop, current.clone(), given, side)
        new_margin = loop.query(candidate, rows).view_as(margin)
        current = torch.where(new_margin > margin, candidate, current)
        margin = margin.fmax(new_margin)
    best[loop.index(rows)] = current
    return loop.result(best)


def _sample_linf(loop: QueryLoop, points: Tensor, corners: Tensor, side: int) -> Tensor:
    """In one window, move each channel to the highest or the lowest of the two `corners`."""
    window = _random_window(loop, side)
    old, (high, low) = points[window], corners[window]
    is_high = loop.uniform(*points.shape[:2], 1, 1) < 0.5
    unchanged = (torch.where(is_high, high, low) == old).all((1, 2, 3), keepdim=True)
    old.copy_(torch.where(is_high ^ unchanged, high, low))
    return points


def _sample_l2(loop: QueryLoop, points: Tensor, records: Tensor, side: int) -> Tensor:
    """Move the perturbation's mass from window w2, and any unused norm, into window w1."""
    (x,), eps = records, loop.threat.eps
    assert eps is not None
    delta = points - x
    w1, w2 = _random_window(loop, side), _random_window(loop, side)
    eta = _eta(side).to(x, non_blocking=True)
    eta = (eta.T if loop.choices(1)[0] < 0.5 else eta) * loop.random_signs(*x.shape[:2], 1, 1)
    update = eta + delta[w1] / _channel_norms(delta[w1])
    unused = (eps**2 - l2_norm(delta) ** 2).clamp_min(0) / x.shape[1]
    before = _channel_norms(delta)
    delta[w2] = delta[w1] = 0
    freed = (before**2 - _channel_norms(delta) ** 2).clamp_min(0)
    delta[w1] = update / _channel_norms(update) * (freed + unused).sqrt()
    return loop.threat.project(x + eps * loop.normalize(delta), x)


def _initial_tiling(loop: QueryLoop) -> Tensor:
    """The first perturbation in L2: a grid of eta patterns with random signs, of norm 1."""
    records, channels, height, width = loop.x.shape
    side = max(1, min(height, width) // 5)
    signs = loop.random_signs(records, channels, math.ceil(height / side), math.ceil(width / side))
    return loop.normalize(torch.kron(signs, _eta(side).to(signs))[..., :height, :width])


@functools.cache
def _eta(side: int) -> Tensor:
    """The paper's pattern: two half-squares of opposite sign, each rising to its centre."""
    weights = 1 / torch.arange(1, side // 2 + 2) ** 2
    level_of_ring = weights.flip(0).cumsum(0).flip(0)
    halves = []
    for height in (side // 2, side - side // 2):
        down, across = ((torch.arange(size) - size // 2).abs() for size in (height, side))
        half = level_of_ring[torch.maximum(down[:, None], across)]
        halves.append(half / half.norm())
    pattern = torch.cat([halves[0], -halves[1]])
    return pattern / pattern.norm()  # type: ignore[no-any-return]


def _random_window(loop: QueryLoop, side: int) -> tuple[EllipsisType, slice, slice]:
    height, width = loop.x.shape[2:]
    down, across = loop.choices(2)
    top, left = int(down * (height - side + 1)), int(across * (width - side + 1))
    return ..., slice(top, top + side), slice(left, left + side)


def _channel_norms(images: Tensor) -> Tensor:
    return images.square().sum((2, 3), keepdim=True).sqrt().clamp_min(1e-12)
