"""Finding the decision boundary from labels alone."""

import torch
from torch import Tensor

from adversarium.core.arrays import per_record
from adversarium.robustness.query.hunt import Hunt, choose, scaled

_NOISE_TRIES = 300


def radius(hunt: Hunt, points: Tensor) -> Tensor:
    """Each point's distance from its record."""
    return hunt.threat.length(points - hunt.x)


def within(hunt: Hunt, points: Tensor, limit: Tensor) -> Tensor:
    """`points` pulled to within `limit` of their records: along a line, or for Linf into a box."""
    change = points - hunt.x
    if hunt.threat.norm == "inf":
        return hunt.x + change.clamp(-per_record(limit, change), per_record(limit, change))
    return hunt.x + scaled(
        (limit / hunt.threat.length(change).clamp_min(1e-30)).clamp_max(1), change
    )


def bisect(
    hunt: Hunt, points: Tensor, steps: int, among: Tensor | None = None, low: float = 0
) -> Tensor:
    """Pull fooling `points` in to the boundary, sought above `low` times their radius."""
    points = hunt.threat.confine(points, hunt.x)
    far = radius(hunt, points)
    near = low * far
    for _ in range(steps if len(hunt.rows(among)) else 0):
        middle = (near + far) / 2
        hits = hunt.fools(within(hunt, points, middle), among)
        near, far = torch.where(hits, near, middle), torch.where(hits, middle, far)
    return within(hunt, points, far)


def first_boundary(hunt: Hunt, starts: Tensor, steps: int = 8) -> Tensor:
    """A boundary point for each record: the nearest on the way to any of `starts`, else to noise.

    A record for which nothing fools the model is given up.
    """
    points, reach = hunt.x, torch.full_like(hunt.y, torch.inf, dtype=hunt.x.dtype)
    for start in starts:
        # One query shows whether this start beats the best so far; only then is it bisected.
        trial = within(hunt, hunt.threat.confine(start, hunt.x), 0.9 * reach)
        hits = hunt.fools(trial, radius(hunt, trial) > 0)
        points = choose(hits, bisect(hunt, trial, 5, hits), points)
        reach = torch.where(hits, radius(hunt, points), reach)
    found = reach.isfinite()
    for number in range(_NOISE_TRIES):
        if not len(hunt.rows(~found)):
            break
        noise = _noise(hunt, number)
        hits = hunt.fools(noise, ~found)
        points, found = choose(hits, noise, points), found | hits
    hunt.active &= found
    return bisect(hunt, points, steps)


def _noise(hunt: Hunt, number: int) -> Tensor:
    """Uniform noise mostly gets one and the same class, so every other try is of another kind."""
    low, high = hunt.threat.bounds
    shares = hunt.uniform(*hunt.x.shape)
    if number % 4 == 1:
        shares = shares.round()
    elif number % 4 == 3:
        level, grain = (per_record(hunt.uniform(len(shares)), shares) for _ in range(2))
        shares = level + grain * (shares - level)
    unbounded = hunt.x + (shares - 0.5) * hunt.span() * 1.1 ** min(number, 100)
    return hunt.threat.confine(
        torch.where((high - low).isfinite(), low + shares * (high - low), unbounded), hunt.x
    )


def turn(hunt: Hunt, points: Tensor, towards: Tensor, rate: Tensor) -> tuple[Tensor, Tensor]:
    """OPT's line search: tilt each ray `towards` a unit direction, if the boundary gets nearer.

    The tilt doubles while it helps, and is otherwise quartered. Returns the points and the tilts.
    """
    origin, length = points, (points - hunt.x).flatten(1).norm(dim=1)
    going, improved = hunt.active.clone(), torch.zeros_like(hunt.active)
    for _ in range(6):
        trial = within(hunt, origin + scaled(rate * length, towards), radius(hunt, points))
        hits = hunt.fools(trial, going)
        points = choose(hits, bisect(hunt, trial, 6, hits, low=0.6), points)
        rate = torch.where(
            going, rate * torch.where(hits, 2, torch.where(improved, 0.5, 0.25)), rate
        )
        going, improved = going & (hits | ~improved), improved | hits
    return points, rate.clamp(0.01, 2)


def nudge(rate: Tensor, low: float, high: float) -> Tensor:
    """1 where a kind of step succeeds too often and should grow, and -1 where too rarely."""
    return (rate > high).to(rate.dtype) - (rate < low).to(rate.dtype)
