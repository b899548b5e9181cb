"""The ray searching attack."""

import itertools

import torch
from torch import Tensor

from adversarium import register
from adversarium.core.evasion.oracle import Oracle
from adversarium.core.threat import BoundThreat
from adversarium.robustness.query import steps
from adversarium.robustness.query.loop import QueryLoop


@register.attack("rays", access="labels", minimal=True, norms=("inf",))
def rays(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    *,
    rng: torch.Generator,
    starts: Tensor,
) -> Tensor:
    """RayS: flips blocks of signs wherever that brings the boundary closer (Chen and Gu 2020).

    This is the paper's hierarchical search. One query at the best radius so far (the fast check)
    shows whether a new direction is better, and only then is its radius found by binary search.

    Paper: "RayS: A Ray Searching Method for Hard-label Adversarial Attack",
    https://arxiv.org/abs/2006.12792

    Differences from the paper:
        A binary search has a fixed number of steps instead of a tolerance, and after the first it
        covers only the top fifth of the radius. A targeted attack takes its first signs from a
        starting point; an untargeted one needs none.
    """
    loop = QueryLoop(model, x, y, threat, rng)
    signs = torch.ones_like(x)
    if threat.targeted and len(starts):
        signs = 2 * (starts[0] >= x).to(x.dtype) - 1
    radius, found = loop.full(loop.feature_range()), loop.full(False)
    # The empty block comes first, so that the initial signs are tried as they are.
    blocks = itertools.chain([slice(0)], steps.hierarchical_blocks(x[0].numel()))
    for _ in loop.iterations():
        direction = steps.flip_block(signs, next(blocks))
        candidate = x + radius * direction
        success = loop.is_adversarial(candidate)
        # A record's first boundary point may lie anywhere, and later ones lie close to the last.
        first, later = torch.stack([success & ~found, success & found]).cpu()
        for where, n_steps, low in ((first, 10, 0.0), (later, 5, 0.8)):
            if where.any():
                boundary = steps.boundary_search(loop, candidate, n_steps, where, low)
                searched = where.to(x.device, non_blocking=True)
                radius = torch.where(searched, loop.distance(boundary), radius)
        signs = torch.where(success, direction, signs)
        found |= success
    return loop.result(x)
