"""The standard evaluation: attacks that fail in different ways, run where they can still pay."""

from dataclasses import replace
from functools import partial

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from adversarium import register
from adversarium.core.evasion.oracle import Oracle
from adversarium.core.evasion.search import smallest_examples
from adversarium.core.threat import BoundThreat
from adversarium.robustness.query.decision_based.cgba import cgba
from adversarium.robustness.query.decision_based.rays import rays
from adversarium.robustness.standard.progress import Progress
from adversarium.robustness.standard.with_gradients import attack_with_gradients
from adversarium.robustness.standard.with_scores import attack_with_scores
from adversarium.robustness.whitebox.apgd import apgd
from adversarium.robustness.whitebox.ddn import ddn
from adversarium.robustness.whitebox.fmn import fmn
from adversarium.robustness.whitebox.steps import BestOfRuns, closer

_EOT_DRAWS = 20
_EOT_TARGETS = 2  # each costs _EOT_DRAWS times as much
_MAX_DECISION_QUERIES = 1000


@register.attack("standard", minimal=True)
def standard(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    *,
    rng: torch.Generator,
    starts: Tensor,
    steps: PositiveInt = 100,
    targets: NonNegativeInt = 9,
    queries: NonNegativeInt = 5000,
) -> Tensor:
    """PGD, APGD, FMN and Square in rounds, after AutoAttack, each where it can still pay.

    Every record gets a short untargeted run of PGD, one for each wrong class, and a short search by
    Square. Longer runs go only to the records and classes that came near the decision boundary, and
    the long search to those on which the gradients seem to mislead.

    On a random model, every record gets APGD and targeted APGD with averaged gradients, and nothing
    else. Without an eps, it keeps the closest example from FMN, DDN (in L2), the gradient rounds at
    ever smaller eps, and a decision-based attack (CGBA in L2, RayS in Linf).

    Paper: Croce and Hein 2020, "Reliable evaluation of adversarial robustness with an ensemble of
    diverse parameter-free attacks", https://arxiv.org/abs/2003.01690

    Args:
        steps: The most gradient steps in one run. At one eps, a record gets at most so many times
            1 + `targets` in all, or in L2 times 2 + `targets`.
        targets: How many of the likeliest wrong classes get runs of their own.
        queries: The most queries without gradients for each record, of which a decision-based
            attack uses at most 1,000. 0 skips those attacks.

    Differences from the paper:
        AutoAttack gives every run in full to every record that is not yet fooled. FMN takes the
        place of FAB, and the log-odds that of the cross-entropy. Square also starts from the
        gradients' best points, and SignHunter replaces it on records that are not images.
    """
    if threat.eps == 0:
        return x
    if model.is_random:
        attack = partial(_with_eot, rng=rng, steps=steps, targets=min(targets, _EOT_TARGETS))
    else:
        searches = 0 if threat.eps is None else queries
        attack = partial(_within_eps, rng=rng, steps=steps, targets=targets, queries=searches)
    if threat.eps is not None:
        return attack(model, x, y, threat)

    if model.is_random:
        return smallest_examples(attack, model, x, y, threat)
    best = fmn(model, x, y, threat, rng=rng, steps=steps)
    if threat.norm == "2":
        best = closer(ddn(model, x, y, threat, steps=steps), best, x, threat)
    best = smallest_examples(attack, model, x, y, threat, best)
    if queries:
        search = cgba if threat.norm == "2" else rays
        budget = min(queries, _MAX_DECISION_QUERIES)
        labels_only, limited = model.restricted("labels", budget), replace(threat, queries=budget)
        best = closer(search(labels_only, x, y, limited, rng=rng, starts=starts), best, x, threat)
    return best


def _within_eps(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    *,
    rng: torch.Generator,
    steps: int,
    targets: int,
    queries: int,
) -> Tensor:
    allowance = steps * (1 + targets + (threat.norm == "2"))
    progress = Progress(model, x, y, threat, targets, allowance)
    attack_with_gradients(progress, rng, steps)
    if queries:
        attack_with_scores(progress, rng, queries)
    return progress.best


def _with_eot(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    *,
    rng: torch.Generator,
    steps: int,
    targets: int,
) -> Tensor:
    """A random model's margins are too noisy to choose by, so every record gets every run."""
    runs, attack = BestOfRuns(model, x, y, threat, _EOT_DRAWS), partial(apgd, rng=rng, steps=steps)
    for loss in ("log_odds", "dlr") if targets else ("log_odds",):
        rows = runs.remaining()
        if len(rows):
            found = attack(*runs.subset(rows), loss=loss, targets=targets, eot=_EOT_DRAWS)
            runs.update(rows, threat.project(found, x[rows]))
    return runs.best
