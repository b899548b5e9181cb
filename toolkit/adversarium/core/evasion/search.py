"""Finding each record's smallest eps with an attack that needs an eps to be given."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from adversarium.core.evasion.bisection import bisect
from adversarium.core.evasion.oracle import BudgetSpent, Oracle
from adversarium.core.threat import BoundThreat

Proposer = Callable[[Oracle, Tensor, Tensor, BoundThreat], Tensor]

RATIO = 2 ** (-1 / 8)  # from one eps to the next, so distances are good to about 10%
RUNGS = 8 * 80  # far below rounding, where every record holds
BLIND_RUNGS = range(0, 8 * 10, 8)  # where records without any example yet are tried
BISECTIONS = 7


def smallest_examples(
    attack: Proposer,
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    known: Tensor | None = None,
) -> Tensor:
    """Attack at ever smaller eps, until each record holds once.

    Successes are cheap, since attacks stop early, and each is pulled towards its record along a
    line, which skips most rungs. So a record costs little more than one failed attack.
    `known` holds examples from which to go on, or the record itself where there is none.
    """
    best = (x if known is None else known).clone()
    distance = threat.distance(best, x)
    distance = distance.masked_fill(distance == 0, torch.inf)
    stopped = torch.zeros_like(distance, dtype=torch.bool)
    widest = diameter(x, threat)
    for rung in range(RUNGS):
        eps = widest * RATIO**rung
        due = ~stopped & (model.remaining > 0) & (distance * RATIO**0.5 > eps)
        rows = torch.nonzero(due if rung in BLIND_RUNGS else due & distance.isfinite())[:, 0]
        if rung > BLIND_RUNGS[-1] and (stopped | distance.isinf()).all():
            break
        if not len(rows):
            continue
        stopped[rows] = distance[rows].isfinite()
        try:
            candidates = attack(
                model.subset(rows), x[rows], y[rows], replace(threat, eps=eps)
            ).detach()
            with torch.no_grad():
                hits = threat.fooled(model(candidates, rows), y[rows])
                rows = rows[hits]
                closer = _pull_back(model.subset(rows), candidates[hits], x[rows], y[rows], threat)
        except BudgetSpent:
            continue  # the oracle has kept what was found
        reached = threat.distance(closer, x[rows])
        gained = reached < distance[rows]
        rows = rows[gained]
        best[rows], distance[rows], stopped[rows] = closer[gained], reached[gained], False
    return best


def _pull_back(
    model: Oracle, examples: Tensor, x: Tensor, y: Tensor, threat: BoundThreat
) -> Tensor:
    """Bisect the line from each record to its example for the nearest point that still fools."""
    steps = BISECTIONS if len(x) else 0
    return bisect(lambda points: threat.fooled(model(points), y), x, examples, steps)[1]


def diameter(x: Tensor, threat: BoundThreat) -> float:
    """The largest perturbation within the bounds; without any, far more than the data spans."""
    low, high = threat.bounds
    widths = torch.where((high - low).isfinite(), high - low, 64 * (1 + x.abs().max()))
    return float(threat.length(widths[None]))
