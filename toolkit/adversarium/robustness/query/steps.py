"""The steps that several query attacks share: gradient estimation, boundary search and others."""

import itertools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from adversarium.core.arrays import per_record
from adversarium.core.evasion.bisection import bisect
from adversarium.robustness.query.loop import QueryLoop, Sampler, l2_norm

ADAPT_EVERY = 10  # iterations between adjustments of a random walk's step sizes
_NOISE_TRIES = 300


def estimate_gradient(
    loop: QueryLoop,
    centre: Tensor,
    n_probes: int,
    radius: Tensor | float,
    *,
    sample: Sampler | None = None,
    antithetic: bool = False,
    baseline: Tensor | None = None,
) -> Tensor:
    """The Monte Carlo estimate `sum((f(centre + u) - baseline) * u)`, scaled to L2 norm 1.

    `f` is the margin, or ±1 if the model gives only labels. At a point on the decision boundary,
    the result then estimates the boundary's normal.

    Args:
        loop: The attack's query loop.
        centre: The point at which each record's gradient is estimated.
        n_probes: The number of random offsets `u`.
        radius: The L2 norm of each offset.
        sample: Draws the directions of the offsets. By default, they are Gaussian.
        antithetic: Whether to query `-u` as well as `u`.
        baseline: By default, this is the mean of the answers, which reduces the variance.
    """
    weighted_sum, offset_sum = torch.zeros_like(centre), torch.zeros_like(centre)
    answer_sum, n_answers = loop.full(0), loop.full(0)
    groups = loop.probe(centre, n_probes, radius, sample or loop.gaussian, antithetic)
    for rows, offsets, answers in groups:
        answered = ~answers.isnan()
        weights = (answers if baseline is None else answers - baseline[rows]).nan_to_num(0, 0, 0)
        weighted_sum.index_add_(0, rows, (offsets * weights).sum(0))
        offset_sum.index_add_(0, rows, (offsets * answered).sum(0))
        answer_sum[rows] += weights.sum(0)
        n_answers[rows] += answered.sum(0)
    if baseline is None:
        mean = answer_sum / n_answers.clamp_min(1)
        if loop.model.access == "labels":
            mean = mean * (mean.abs() < 1)  # if all labels agree, centring would leave nothing
        weighted_sum -= mean * offset_sum
    # On a plateau, as a forest has, any direction is better than standing still.
    return loop.normalize(torch.where(l2_norm(weighted_sum) > 0, weighted_sum, offset_sum))


def boundary_search(
    loop: QueryLoop, points: Tensor, steps: int, where: Tensor | None = None, low: float = 0
) -> Tensor:
    """Move adversarial `points` towards their records, up to the decision boundary.

    This is a binary search of `steps` queries on the distance, from `low` times the present one.
    """
    points = loop.threat.confine(points, loop.x)
    distance = loop.distance(points)
    where = None if where is None else where.cpu()  # read once, and not at each step

    def is_adversarial(radius: Tensor) -> Tensor:
        return loop.is_adversarial(project_to_radius(loop, points, radius), where)

    if len(loop.rows(where)):
        _, distance = bisect(is_adversarial, low * distance, distance, steps)
    return project_to_radius(loop, points, distance)


def project_to_radius(loop: QueryLoop, points: Tensor, radius: Tensor) -> Tensor:
    """Move `points` to within `radius` of their records: into a box in Linf, along a line in L2."""
    delta = points - loop.x
    if loop.threat.norm == "inf":
        return loop.x + delta.clamp(-radius, radius)
    return loop.x + (radius / l2_norm(delta).clamp_min(1e-30)).clamp_max(1) * delta


def initial_boundary_point(loop: QueryLoop, starts: Tensor, steps: int = 8) -> Tensor:
    """The closest boundary point on the way to any of `starts`, or else on the way to noise.

    A record for which nothing is adversarial is given up. `steps` is for the last binary search.
    """
    points, distance = loop.x, loop.full(torch.inf)
    for start in starts:
        # One query shows whether this start beats the best so far; only then is it searched.
        candidate = project_to_radius(loop, loop.threat.confine(start, loop.x), 0.9 * distance)
        success = loop.is_adversarial(candidate, loop.distance(candidate) > 0)
        points = torch.where(success, boundary_search(loop, candidate, 5, success), points)
        distance = torch.where(success, loop.distance(points), distance)
    found = distance.isfinite()
    for attempt in range(_NOISE_TRIES):
        lacking = (~found).cpu()
        if not len(loop.rows(lacking)):
            break
        noise = _random_points(loop, attempt)
        success = loop.is_adversarial(noise, lacking)
        points = torch.where(success, noise, points)
        found |= success
    loop.give_up(~found)
    return boundary_search(loop, points, steps)


def _random_points(loop: QueryLoop, attempt: int) -> Tensor:
    """Uniform noise mostly gets one and the same class, so every other attempt is different."""
    x, (low, high) = loop.x, loop.threat.bounds
    noise = loop.uniform(*x.shape)
    if attempt % 4 == 1:
        noise = noise.round()
    elif attempt % 4 == 3:
        brightness = per_record(loop.uniform(len(x)), x)
        contrast = per_record(loop.uniform(len(x)), x)
        noise = brightness + contrast * (noise - brightness)
    bounded = low + noise * (high - low)
    unbounded = x + (noise - 0.5) * loop.feature_range() * 1.1 ** min(attempt, 100)
    return loop.threat.confine(torch.where((high - low).isfinite(), bounded, unbounded), x)


def line_search(
    loop: QueryLoop, boundary: Tensor, descent: Tensor, step_size: Tensor
) -> tuple[Tensor, Tensor]:
    """OPT's line search, which turns the ray from each record to its `boundary` point.

    The ray turns towards the unit direction `descent`. The step size doubles while the boundary
    gets closer, and is quartered until it first does. Returns the new points and step sizes.
    """
    best, length = boundary, l2_norm(boundary - loop.x)
    searching, improved = loop.full(True), loop.full(False)
    for _ in range(6):
        turned = boundary + step_size * length * descent
        candidate = project_to_radius(loop, turned, loop.distance(best))
        success = loop.is_adversarial(candidate, searching)
        best = torch.where(success, boundary_search(loop, candidate, 6, success, low=0.6), best)
        factor = torch.where(success, 2, torch.where(improved, 0.5, 0.25))
        step_size = torch.where(searching, step_size * factor, step_size)
        searching &= success | ~improved
        improved |= success
    return best, step_size.clamp(0.01, 2)


def orthogonal_direction(loop: QueryLoop, vector: Tensor, axis: Tensor) -> Tensor:
    """The part of `vector` that is orthogonal to the unit vector `axis`, scaled to L2 norm 1."""
    along = per_record((vector * axis).flatten(1).sum(1), axis)
    return loop.normalize(vector - along * axis)


def adjustment(success_rate: Tensor, low: float, high: float) -> Tensor:
    """+1 where a step succeeds too often and should grow, -1 where it should shrink, else 0."""
    return (success_rate > high).to(success_rate) - (success_rate < low).to(success_rate)


def dct_basis(size: int, like: Tensor) -> Tensor:
    """The orthonormal DCT-II basis, one vector a row, from the lowest frequency to the highest."""
    indices = torch.arange(size, dtype=like.dtype, device=like.device)
    basis = torch.cos(math.pi / size * indices[:, None] * (indices + 0.5))
    return basis / l2_norm(basis)


def low_frequency_sampler(loop: QueryLoop, modes: int) -> Sampler:
    """Gaussian noise in an image's lowest `modes` x `modes` DCT frequencies; in a table, in all."""
    if loop.x.ndim != 4:
        return loop.gaussian
    channels, height, width = loop.x.shape[1:]
    down, across = dct_basis(height, loop.x)[:modes], dct_basis(width, loop.x)[:modes]
    return lambda count: down.T @ (loop.gaussian(count, channels, len(down), len(across)) @ across)


def vertex(loop: QueryLoop, signs: Tensor) -> Tensor:
    """The point at distance eps that moves every feature equally far, in the way of its sign."""
    threat = loop.threat
    assert threat.eps is not None
    return threat.project(loop.x + threat.eps * threat.steepest(signs), loop.x)


def hierarchical_blocks(size: int) -> Iterator[slice]:
    """All of `size` features, then each half, each quarter, ... each feature, and so on again."""
    for level in itertools.cycle(range(math.ceil(math.log2(size)) + 1)):
        length = math.ceil(size / 2**level)
        yield from (slice(start, start + length) for start in range(0, size, length))


def flip_block(signs: Tensor, block: slice) -> Tensor:
    """A copy of `signs` in which one block of each record's flattened features is negated."""
    flipped = signs.contiguous().clone()
    flipped.flatten(1)[:, block] *= -1
    return flipped
