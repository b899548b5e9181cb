"""What white-box attacks share: losses, the step direction, and dropping the fooled records.

A loss takes the logits of some records and those records' positions in the batch, and returns one
value for each record.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from adversarium.core.arrays import per_record
from adversarium.core.evasion.oracle import Loss, Oracle
from adversarium.core.threat import BoundThreat


def log_odds(threat: BoundThreat, y: Tensor) -> Loss:
    """log((1 - p) / p) for the true class's probability p: a cross-entropy that never saturates."""
    return lambda logits, rows: threat.loss(logits, y[rows])


def cross_entropy(threat: BoundThreat, y: Tensor) -> Loss:
    """The textbook loss. On a very confident model, it and its gradient round to 0."""
    sign = -1 if threat.targeted else 1
    return lambda logits, rows: sign * F.cross_entropy(logits, y[rows], reduction="none")


def margin(threat: BoundThreat, y: Tensor) -> Loss:
    """The highest wrong logit minus the true one, or the target's minus the highest other."""
    return lambda logits, rows: threat.margin(logits, y[rows])


def logit_difference(y: Tensor, targets: Tensor) -> Loss:
    """The logit of each record's target class minus that of its true class."""
    pairs = torch.stack([y, targets], 1)
    return lambda logits, rows: logits.gather(1, pairs[rows]).diff()[:, 0]


LOSSES = {"log_odds": log_odds, "ce": cross_entropy, "margin": margin}


def ascent_direction(gradient: Tensor, current: Tensor, threat: BoundThreat) -> Tensor:
    """The steepest step of norm 1: the gradient's sign in Linf, and its direction in L2.

    In L2, it leaves out the features that are at a bound and point beyond it, since clipping would
    undo their part of the step.
    """
    if threat.norm == "2":
        low, high = threat.bounds
        blocked = torch.where(gradient > 0, current >= high, current <= low)
        gradient = gradient.masked_fill(blocked, 0)
    return threat.steepest(gradient)


def closer(new: Tensor, old: Tensor, x: Tensor, threat: BoundThreat) -> Tensor:
    """The closer of each record's two examples. An attack that failed returns the record itself."""
    new_distance, old_distance = threat.length(new - x), threat.length(old - x)
    better = (new_distance > 0) & ((new_distance < old_distance) | (old_distance == 0))
    return torch.where(per_record(better, x), new, old)


def keep_last(best: Tensor, rows: Tensor, candidates: Tensor, is_kept: Tensor) -> None:
    """Write each record's last kept candidate into `best`. Two writes to a row could mix."""
    kept = torch.nonzero(is_kept)[:, 0]
    chosen = rows.new_full((len(best),), -1).scatter_reduce_(0, rows[kept], kept, "amax")
    best[chosen >= 0] = candidates[chosen[chosen >= 0]]


class ActiveRecords:
    """The records that one run is still attacking: their `x`, `y` and `rows` in the batch."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.x, self.y, self.rows = x, y, torch.arange(len(x), device=x.device)
        self._results = x.clone()

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, loss: Loss) -> Loss:
        """A loss of the whole batch, as a loss of the active records."""
        return lambda logits, positions: loss(logits, self.rows[positions])

    def drop(self, done: Tensor, points: Tensor, *state: Tensor) -> list[Tensor]:
        """End the `done` records at their `points`. Returns `points` and `state` without them."""
        if not done.any():
            return [points, *state]
        self._results[self.rows[done]] = points[done]
        self.x, self.y, self.rows = self.x[~done], self.y[~done], self.rows[~done]
        return [each[~done] for each in (points, *state)]

    def result(self, points: Tensor) -> Tensor:
        """A point for every record of the batch, given the `points` of those still active."""
        self._results[self.rows] = points
        return self._results


class BestOfRuns:
    """Each record's `best` candidate over several runs, such as restarts or a cascade's stages.

    A record needs no further run once its candidate fools the model in each of `draws` passes.
    """

    def __init__(
        self, model: Oracle, x: Tensor, y: Tensor, threat: BoundThreat, draws: int = 1
    ) -> None:
        self.model, self.x, self.y, self.threat, self.draws = model, x, y, threat, draws
        self.best, self._successes = x.clone(), torch.zeros_like(y)

    def remaining(self) -> Tensor:
        """The positions of the records that are not yet fooled."""
        return torch.nonzero(self._successes < self.draws)[:, 0]

    def subset(self, rows: Tensor) -> tuple[Oracle, Tensor, Tensor, BoundThreat]:
        """An attack's arguments `model, x, y, threat` for these records."""
        return self.model.subset(rows), self.x[rows], self.y[rows], self.threat

    @torch.no_grad()
    def update(self, rows: Tensor, candidates: Tensor) -> None:
        """Keep the candidates that succeed at least as often as the best. `rows` may repeat."""
        successes = torch.zeros_like(rows)
        for _ in range(self.draws):
            successes += self.threat.fooled(self.model(candidates, rows), self.y[rows])
        self._successes.scatter_reduce_(0, rows, successes, "amax")
        keep_last(self.best, rows, candidates, successes == self._successes[rows])

    def targeted_runs(self, n_classes: int | None) -> Iterator[tuple[Tensor, Tensor]]:
        """The remaining rows and a wrong class for each, from the likeliest of `n_classes` down.

        When few records remain, each appears with several classes, which keeps the batches full.
        """
        with torch.no_grad():
            logits = torch.stack([self.model(self.x) for _ in range(self.draws)]).mean(0)
        order = logits.argsort(dim=1, descending=True, stable=True)
        ranked = order[order != self.y[:, None]].view(len(order), -1)[:, :n_classes]
        tried, rows = 0, self.remaining()
        while tried < ranked.shape[1] and len(rows):
            at_once = max(1, min(2 * tried, self.model.full_call // len(rows)))
            classes = ranked[rows, tried : tried + at_once]
            yield rows.repeat_interleave(classes.shape[1]), classes.flatten()
            tried, rows = tried + at_once, self.remaining()
