"""The model as an attack sees it: only what its access allows, with every query counted."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from adversarium.core.threat import BoundThreat


class BudgetSpent(Exception):  # noqa: N818 - it ends an attack; nothing went wrong
    """Raised in place of an answer that would take a record over its query budget."""


class Oracle:
    """The `model` argument of an attack. Images are channels first, whatever the model's layout.

    Without gradients, it enforces `threat.queries` and keeps each record's closest query that
    fooled the model, so that an attack that is cut off loses nothing.
    """

    def __init__(
        self,
        logits: Callable[[Tensor], Tensor],
        x: Tensor,
        y: Tensor,
        threat: BoundThreat,
        *,
        access: str,
        batch_size: int,
    ) -> None:
        self.access = access
        self._logits, self._batch_size = logits, batch_size
        self._x, self._y, self._threat = x, y, threat
        self._budget = None if access == "gradients" else threat.queries
        self._rows = torch.arange(len(x), device=x.device)
        self._queries = torch.zeros_like(self._rows)
        self._blinded = torch.zeros_like(self._rows, dtype=torch.bool)  # got NaN, so proves nothing
        self._best = x.clone()
        self._best_distance = torch.full_like(self._rows, torch.inf, dtype=torch.float64)

    def __call__(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        """Logits for `x`, or labels if the access is "labels" (-1 where the model gave NaN).

        `rows` holds the record that each query is for, as positions or a mask. Without it,
        every record is charged an equal share, rounded up.
        """
        owners = self._charge(len(x), rows)
        if self.access == "gradients":
            return self._answer(x)
        with torch.no_grad():
            logits = self._answer(x)
        if owners is not None:
            self._remember(x.detach().to(self._x.dtype), logits, owners)
        return (
            logits
            if self.access == "scores"
            else logits.argmax(1).masked_fill(logits.isnan().any(1), -1)
        )

    def gradient(self, x: Tensor, y: Tensor, rows: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Logits, and the gradient of `threat.loss` at `x`, in batches that fit the cache."""
        if self.access != "gradients":
            raise RuntimeError(
                f"this attack is registered with access={self.access!r}, which has no gradients"
            )
        owners = self._charge(len(x), rows)
        all_logits, gradients = [], []
        for part, labels in zip(x.split(self._batch_size), y.split(self._batch_size), strict=True):
            with torch.enable_grad():
                inputs = part.detach().requires_grad_()
                logits = self._logits(inputs)
                gradients += torch.autograd.grad(self._threat.loss(logits, labels).sum(), inputs)
            all_logits.append(logits.detach())
        gradient = torch.cat(gradients)
        if owners is not None:
            self._blinded[owners[gradient.flatten(1).sum(1).isnan()]] = True
        return torch.cat(all_logits), gradient

    @property
    def queries(self) -> Tensor:
        """How many answers each record has had."""
        return self._queries[self._rows]

    @property
    def remaining(self) -> Tensor:
        """How many more answers each record may have; infinity without a budget."""
        return (torch.inf if self._budget is None else self._budget) - self.queries.double()

    def subset(self, rows: Tensor) -> "Oracle":
        """An oracle for some of the records, which shares this one's counts."""
        view = copy.copy(self)
        view._rows = self._rows[rows]
        return view

    def best(self) -> tuple[Tensor, Tensor]:
        """Each record's closest fooling query and its distance; else the record and infinity."""
        return self._best[self._rows], self._best_distance[self._rows]

    def _answer(self, x: Tensor) -> Tensor:
        if not len(x):  # many models refuse an empty batch
            return self._logits(self._x[:1])[:0]
        return torch.cat([self._logits(part) for part in x.split(self._batch_size)])

    def _charge(self, size: int, rows: Tensor | None) -> Tensor | None:
        """Count `size` queries, and return the record of each if that is known."""
        owners = self._rows if rows is None else self._rows[rows]
        if rows is not None and len(owners) != size:
            raise ValueError(f"rows names {len(owners)} records for {size} queries")
        share = -(-size // max(len(owners), 1))
        charged = self._queries + share * torch.bincount(owners, minlength=len(self._queries))
        if self._budget is not None and bool((charged > self._budget).any()):
            raise BudgetSpent
        self._queries.copy_(charged)
        return owners if len(owners) == size else None

    def _remember(self, x: Tensor, logits: Tensor, owners: Tensor) -> None:
        threat = self._threat
        self._blinded[owners[logits.isnan().any(1)]] = True
        hits = threat.fooled(logits, self._y[owners]) & (x == x.clamp(*threat.bounds)).flatten(
            1
        ).all(1)
        x, owners = x[hits], owners[hits]
        distances = threat.distance(x, self._x[owners])
        self._best_distance.scatter_reduce_(0, owners, distances, "amin")
        closest = distances == self._best_distance[owners]
        for owner, example in zip(owners[closest].tolist(), x[closest], strict=True):
            self._best[owner] = example
