"""Two query attacks that send many points in each call, which suits slow models of tables."""

import itertools

import numpy as np
import torch
from torch import Tensor

from adversarium.core.evasion.oracle import Oracle
from adversarium.core.threat import BoundThreat
from adversarium.robustness.query.loop import QueryLoop

_MOST_STEPS = 10
_VALUES_PER_CALL = 2**21
_POPULATION = 50


def finite_differences(
    model: Oracle, x: Tensor, y: Tensor, threat: BoundThreat, *, rng: torch.Generator
) -> Tensor:
    """PGD on a gradient that is measured with one query for each feature (after Chen et al. 2017).

    Its first step finds the worst case of a linear model with two classes, in either norm. The
    probes are nearly as long as eps, so that they reach across small plateaus.

    Paper: "ZOO: Zeroth Order Optimization based Black-box Attacks to Deep Neural Networks without
    Training Substitute Models", https://arxiv.org/abs/1708.03999
    """
    assert threat.eps is not None
    loop, current = QueryLoop(model, x, y, threat, rng), x
    length = threat.eps if threat.norm == "inf" else threat.eps / 4
    for t in itertools.islice(loop.iterations(start=1), _MOST_STEPS):
        # Each probe leads back towards the record, or else away from the upper bound.
        downwards = (current > x) | (current + length > threat.bounds[1])
        probes = threat.confine(torch.where(downwards, current - length, current + length), x)
        gradient = _slopes(loop, current, probes)
        current = threat.project(current + 2 * threat.eps / t * threat.steepest(gradient), x)
        loop.is_adversarial(current)
    return loop.result(current)


def _slopes(loop: QueryLoop, centre: Tensor, probes: Tensor) -> Tensor:
    """The margin's slope along each feature, when that feature alone takes its probe's value."""
    margin, start, end = loop.margin(centre).flatten(), centre.flatten(1), probes.flatten(1)
    rises = torch.zeros_like(start)
    features = torch.nonzero((start != end).any(0))[:, 0]
    for block in features.split(max(1, _VALUES_PER_CALL // centre.numel())):
        owners = loop.rows().repeat(len(block))
        rows, moved = loop.index(owners), block.repeat(len(owners) // len(block))
        points = start[rows].scatter(1, moved[:, None], end[rows, moved, None])
        rises[rows, moved] = (
            loop.query(points.unflatten(1, centre.shape[1:]), owners) - margin[rows]
        )
    return (rises / (end - start)).nan_to_num(0, 0, 0).view(centre.shape)


def random_search(
    model: Oracle, x: Tensor, y: Tensor, threat: BoundThreat, *, rng: torch.Generator
) -> Tensor:
    """A (1 + 50) evolution strategy within eps, for records with few features.

    It tries the inside of the ball as well as its corners, since a tree's leaf may lie wholly
    within it. With labels alone all offspring tie, and it becomes a random walk.
    """
    assert threat.eps is not None
    loop, current = QueryLoop(model, x, y, threat, rng), x.clone()
    margin = loop.margin(x).flatten()
    for _ in loop.iterations():
        rows, asking = loop.index(loop.rows()), np.tile(loop.rows(), _POPULATION)
        owners = loop.index(asking)
        shape = (len(owners), *x.shape[1:])
        rate = loop.uniform(len(owners), *[1] * (x.ndim - 1)) ** 2
        # Half of the new values are corners, a quarter lie inside, and a quarter are no change.
        offsets = loop.random_signs(*shape) * (4 * loop.uniform(*shape) - 1).clamp(0, 1)
        mutated = torch.where(
            loop.uniform(*shape) < rate + 1 / x[0].numel(),
            x[owners] + threat.eps * offsets,
            current[owners],
        )
        offspring = threat.project(mutated, x[owners])
        margins = loop.query(offspring, asking).nan_to_num(-torch.inf).view(_POPULATION, -1)
        best, winner = margins.max(0)
        winners = offspring[winner * len(rows) + torch.arange(len(rows), device=x.device)]
        kept = best >= margin[rows]
        current[rows[kept]], margin[rows[kept]] = winners[kept], best[kept]
    return loop.result(current)
