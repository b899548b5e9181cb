"""The standard evaluation's gradient attacks: short runs for all, and long ones for a few."""

from functools import partial

import torch
from torch import Tensor

from adversarium.core.evasion.oracle import Loss, Oracle
from adversarium.core.evasion.search import diameter
from adversarium.core.threat import BoundThreat
from adversarium.robustness.standard.progress import Progress
from adversarium.robustness.whitebox.apgd import apgd_run, dlr
from adversarium.robustness.whitebox.fmn import WIDEST_START, fmn_run
from adversarium.robustness.whitebox.pgd import narrowing_start, pgd_run

_SHORTEST_RUN = 10


def attack_with_gradients(progress: Progress, rng: torch.Generator, steps: int) -> None:
    """Each round is longer than the last, or another attack, and asks for more progress."""
    short = min(steps, max(_SHORTEST_RUN, steps // 10))
    first, medium = max(short, steps // 5), min(steps, max(2 * short, 3 * steps // 10))
    pgd, apgd, fmn = (partial(run, rng) for run in (_pgd, _apgd, _fmn))
    progress.try_all(pgd, first, short)
    second = fmn if progress.threat.norm == "2" else pgd
    # A longer run for each record shows if short ones say little about this model.
    progress.try_promising(second, medium, bar=0.45, each_record=medium < steps)
    for run, bar in ((apgd, 0.65), (fmn, 0.8), (pgd, 0.85), (apgd, 0.9)):
        progress.try_promising(run, steps, bar)


def _pgd(
    rng: torch.Generator,
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    loss: Loss,
    steps: int,
) -> Tensor:
    """In L2, half of the steps go to finding a start. In Linf, that gains nothing."""
    assert threat.eps is not None
    if threat.norm == "inf" or steps < 2:
        return pgd_run(model, x, y, threat, threat.random_start(x, rng), loss, steps, None, 1)
    widest = min(diameter(x, threat), WIDEST_START * threat.eps)
    start = narrowing_start(model, x, y, threat, loss, rng, steps // 2, widest)
    return pgd_run(model, x, y, threat, start, loss, steps - steps // 2, None, 1)


def _apgd(
    rng: torch.Generator,
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    loss: Loss,
    steps: int,
) -> Tensor:
    return apgd_run(model, x, y, threat, dlr(loss), rng, steps, 1)


def _fmn(
    rng: torch.Generator,
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    loss: Loss,
    steps: int,
) -> Tensor:
    assert threat.eps is not None
    radius = x.new_full((len(x),), WIDEST_START * threat.eps)
    return fmn_run(model, x, y, threat, (loss, loss), radius, rng, steps)
