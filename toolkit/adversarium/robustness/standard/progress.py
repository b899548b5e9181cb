"""How far attacks have brought each record towards each wrong class, and so where to go on.

A run's progress is the share of the gap between two logits that it closed: 0 at the record, and 1
at the decision boundary. A longer run seldom gains more than half as much again as a short one, so
it is spent only where the short one came close. The idea is that of Liu et al. (2022), "Practical
Evaluation of Adversarial Robustness via Adaptive Auto Attack", https://arxiv.org/abs/2203.05154.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from adversarium.core.arrays import upload
from adversarium.core.evasion.oracle import Loss, Oracle
from adversarium.core.threat import BoundThreat
from adversarium.robustness.whitebox.steps import keep_last

Run = Callable[[Oracle, Tensor, Tensor, BoundThreat, Loss, int], Tensor]  # the last is its steps

SAFETY = 0.75  # of the least progress from which a run has succeeded
_AT_LEAST = 4  # records in each round, so that its bar is always put to the test


class Progress:
    """The state of an evaluation for a batch of records.

    A record has several goals. Goal 0 is the threat's own, and the others are single wrong classes,
    from the likeliest down. In a targeted threat there is one other, the target's margin.

    Attributes:
        best: Each record's adversarial example, or else its point of most progress.
        is_open: The records that are not yet fooled.
        reached: (records, goals), the most progress that any point has made.
    """

    def __init__(
        self,
        model: Oracle,
        x: Tensor,
        y: Tensor,
        threat: BoundThreat,
        n_classes: int,
        allowance: int,
    ) -> None:
        """`allowance` is the most gradient steps that a record may have in all."""
        self._model, self._x, self._y, self.threat = model, x, y, threat
        with torch.no_grad():
            logits = model(x)
        order = logits.argsort(dim=1, descending=True, stable=True)
        n_classes = min(n_classes, 1) if threat.targeted else n_classes
        self._classes = order[order != y[:, None]].view(len(x), -1)[:, :n_classes]
        self._gaps = self._margins(logits, torch.arange(len(x), device=x.device)).clamp_max(-1e-12)
        self.best, self.reached = x.clone(), torch.full_like(self._gaps, -torch.inf)
        self.is_open = ~threat.fooled(logits, y)
        self._steps_left, self._highest_bar = torch.full_like(y, allowance), 1.0

    @property
    def closest(self) -> Tensor:
        """Each record's progress towards the goal that is nearest."""
        return self.reached.amax(1)

    def lacks_gradients(self) -> Tensor:
        """The records for which every gradient so far was zero or NaN."""
        return upload(~self._model.log.had_gradient[self._model.records], self._x.device)

    def remaining(self) -> Tensor:
        """The positions of the records that are not yet fooled."""
        return torch.nonzero(self.is_open)[:, 0]

    def subset(self, rows: Tensor) -> tuple[Oracle, Tensor, Tensor, BoundThreat]:
        """An attack's arguments `model, x, y, threat` for these records."""
        return self._model.subset(rows), self._x[rows], self._y[rows], self.threat

    def try_all(self, run: Run, first_steps: int, other_steps: int) -> None:
        """Run for goal 0, which fools most records that can be fooled, and then for the others."""
        is_first = torch.zeros_like(self.reached, dtype=torch.bool)
        is_first[:, 0] = True
        self._try(run, first_steps, is_first, self._gaps)
        self._try(run, other_steps, ~is_first, self._gaps)

    def try_promising(self, run: Run, steps: int, bar: float, *, each_record: bool = False) -> None:
        """Run for the goals whose progress is at least `bar`, and with `each_record` its nearest.

        A success shows how far a run can leap on this model, so the bar is lowered to well below
        where it started. If that was far below `bar`, the same holds for all later rounds.
        Gradients that mislead thus get more runs, and not fewer.
        """
        before, usual_bar, bar = self.reached.clone(), bar, min(bar, self._highest_bar)
        closest, nearest_goal = before.max(1)
        chosen = (before >= bar) | (closest[:, None] <= 0)  # a plateau tells nothing
        leading = closest.masked_fill(~self.is_open, -torch.inf).argsort(
            descending=True, stable=True
        )
        leading = leading if each_record else leading[:_AT_LEAST]
        chosen[leading, nearest_goal[leading]] = True
        tried = torch.zeros_like(chosen)
        while chosen.any():
            was_open = self.is_open.clone()
            self._try(run, steps, chosen, before)
            tried |= chosen
            if len(starts := closest[was_open & ~self.is_open]):
                bar = min(bar, SAFETY * float(starts.min()))
                if starts.min() < usual_bar * SAFETY:
                    self._highest_bar = min(self._highest_bar, bar)
            chosen = (before >= bar) & ~tried

    @torch.no_grad()
    def update(self, rows: Tensor, candidates: Tensor) -> Tensor:
        """Take note of candidates within eps, and return their progress. `rows` may repeat."""
        logits = self._model(candidates, rows)
        progress = (1 - self._margins(logits, rows) / self._gaps[rows]).nan_to_num(0)
        self.reached.scatter_reduce_(0, rows[:, None].expand_as(progress), progress, "amax")
        fooled = self.threat.fooled(logits, self._y[rows])
        self.is_open[rows[fooled]] = False
        is_best = fooled | (self.is_open[rows] & (progress.amax(1) >= self.closest[rows]))
        keep_last(self.best, rows, candidates, is_best)
        return progress.amax(1)

    def _try(self, run: Run, steps: int, chosen: Tensor, priority: Tensor) -> None:
        """Each record's `chosen` goals in turn, until it is fooled or has had its allowance.

        When few records remain, each appears with several goals, which keeps the batches full.
        """
        steps = min(steps, int((self._steps_left * (self.is_open & chosen.any(1))).max()))
        if not steps:
            return
        order = priority.masked_fill(~chosen, -torch.inf).argsort(
            dim=1, descending=True, stable=True
        )
        counts, done = chosen.sum(1).minimum(self._steps_left // steps), 0
        ranks = torch.arange(chosen.shape[1], device=chosen.device)
        while waiting := int((self.is_open & (counts > done)).sum()):
            stop = done + max(1, self._model.full_call // waiting)
            is_due = (ranks >= done) & (ranks < (self.is_open * counts).clamp_max(stop)[:, None])
            rows, places = torch.nonzero(is_due).T
            found = run(*self.subset(rows), self._loss(rows, order[rows, places]), steps)
            self.update(rows, self.threat.project(found, self._x[rows]))
            self._steps_left -= steps * is_due.sum(1)
            done = stop

    def _loss(self, rows: Tensor, goals: Tensor) -> Loss:
        """The log-odds for goal 0, and the difference of two logits for the others."""

        def loss(logits: Tensor, positions: Tensor) -> Tensor:
            at, goal = rows[positions], goals[positions]
            margin = self._margins(logits, at).gather(1, goal[:, None])[:, 0]
            return torch.where(goal == 0, self.threat.loss(logits, self._y[at]), margin)

        return loss

    def _margins(self, logits: Tensor, rows: Tensor) -> Tensor:
        """(rows, goals): by how much the logits meet each goal."""
        y, classes = self._y[rows], self._classes[rows]
        margin = self.threat.margin(logits, y)[:, None]
        if self.threat.targeted:
            return margin.expand(-1, 1 + classes.shape[1])
        return torch.cat([margin, logits.gather(1, classes) - logits.gather(1, y[:, None])], 1)
