"""The model as an attack sees it: only what its access allows, with every query counted."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from adversarium.core.arrays import upload
from adversarium.core.bound_model import BoundModel
from adversarium.core.threat import BoundThreat

Loss = Callable[[Tensor, Tensor], Tensor]  # some of a call's logits, and their positions in it
Rows = Tensor | np.ndarray  # positions, or a mask
_FULL_CALL = 128


class BudgetSpent(Exception):  # noqa: N818 - it ends an attack; nothing went wrong
    """Raised in place of an answer once no record may ask any more."""


class Reason(NamedTuple):
    """Why a record's outcome is in doubt: a code for programs, and a text for people."""

    code: str
    text: str


class ContractError(RuntimeError):
    """An attack did what docs/extending.md does not allow."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.reason = Reason(code, text)


class QueryLog:
    """What the queries for some records have shown. An oracle and its views share one.

    Only `best` is on the model's device. The rest is in NumPy, so that reading it never makes the
    CPU wait for a GPU.

    Attributes:
        best, closest: Each record's closest query that fooled the model, and its distance.
        faults: By record, a failure of the model that makes the attack's failure prove nothing.
        history: The record, queries and distance of each new `best`.
    """

    def __init__(self, x: Tensor) -> None:
        self.queries = np.zeros(len(x), np.int64)
        self.best, self.closest = x.clone(), np.full(len(x), np.inf)
        self.had_gradient, self.had_zero_gradient = np.zeros((2, len(x)), bool)
        self.faults: dict[int, Reason] = {}
        self.history: list[tuple[int, int, float]] = []

    def note_gradients(self, gradient: Tensor, owners: np.ndarray) -> None:
        sizes = gradient.flatten(1).abs().amax(1).double().cpu().numpy()
        self.had_gradient[owners[sizes > 0]] = True
        self.had_zero_gradient[owners[sizes == 0]] = True
        for owner in owners[np.isnan(sizes)].tolist():
            self.faults[owner] = Reason("nan-gradient", "the model's gradient was NaN")

    def note_successes(
        self, points: Tensor, owners: np.ndarray, numbers: np.ndarray, distances: np.ndarray
    ) -> None:
        """Keep each record's closest of these queries. `numbers` counts them for their `owners`."""
        closer = distances < self.closest[owners]
        np.minimum.at(self.closest, owners[closer], distances[closer])
        new = np.flatnonzero(closer & (distances == self.closest[owners]))
        # The last of a record's ties, since two writes to one row could mix them.
        new = new[::-1][np.unique(owners[new[::-1]], return_index=True)[1]]
        if len(new):
            self.best[upload(owners[new], points.device)] = points[upload(new, points.device)]
            steps = (each[new].tolist() for each in (owners, numbers, distances))
            self.history += zip(*steps, strict=True)


class Oracle:
    """The `model` argument of an attack. Images are channels first, whatever the model's layout.

    Without gradients, it enforces `threat.queries` and keeps each record's closest query that
    fooled the model, so that an attack can be stopped at any time and loses nothing.

    Attributes:
        records: The positions in `log` of the records for which this oracle answers.
        budget: How many answers each record in `log` may have.
        full_call: How many queries keep the device busy, for attacks that can choose.
    """

    def __init__(
        self,
        model: BoundModel,
        x: Tensor,
        y: Tensor,
        threat: BoundThreat,
        access: str,
        is_random: bool = False,
    ) -> None:
        self.access, self.is_random, self.n_classes = access, is_random, model.n_classes
        self._model, self._x, self._threat = model, x, threat
        self._goals = y.cpu().numpy()
        self.log, self.records = QueryLog(x), np.arange(len(x))
        budget = np.inf if access == "gradients" else threat.queries or np.inf
        self.budget = np.full(len(x), budget, float)
        self.full_call = _FULL_CALL if x.device.type == "cpu" else max(_FULL_CALL, model.batch_size)

    def __call__(self, x: Tensor, rows: Rows | None = None) -> Tensor:
        """Logits for `x`, or labels if the access is "labels".

        `rows` holds the record that each query is for, as positions or a mask. Without it, every
        record is charged an equal share, rounded up. A query beyond its record's budget is not
        sent, and gets NaN or -1, as does one that the model can't answer.
        """
        owners = self._owners(len(x), rows)
        x = self._as_sent(x, owners)
        if self.access == "gradients":
            self._charge(len(x), owners)
            return self._model(x)
        if owners is None:
            self._charge(len(x), None)
            with torch.no_grad():
                logits = self._model(x)
        else:
            logits = self._answer_within_budget(x.detach().to(self._x), owners).to(x.device)
        if self.access == "scores":
            return logits
        return logits.argmax(1).masked_fill(logits.isnan().any(1), -1)

    def gradient(
        self,
        x: Tensor,
        y: Tensor,
        rows: Rows | None = None,
        *,
        loss: Loss | None = None,
        eot: int = 1,
        unless_fooled: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """Logits, and the gradient of `threat.loss` at `x`, in batches that fit the cache.

        `loss(logits, positions)` takes its place, for the rows of `x` at those positions.
        With `eot`, the gradient is the mean of so many draws of a random model, and the logits are
        those of the least fooled draw. With `unless_fooled`, fooled records may get zeros.
        """
        if self.access != "gradients":
            raise ContractError(
                "no-gradients",
                f"this attack is registered with access={self.access!r}, which has no gradients",
            )
        if not len(x):
            return x.new_empty(0, self.n_classes), torch.zeros_like(x)
        owners = self._owners(len(x), rows)
        x = self._as_sent(x, owners)
        positions = torch.arange(len(x), device=x.device)
        raised = loss or (lambda logits, positions: self._threat.loss(logits, y[positions]))
        skip_fooled = unless_fooled and eot == 1

        def differentiate(batch: slice) -> tuple[Tensor, Tensor]:
            return self._differentiate(x[batch], y[batch], positions[batch], raised, skip_fooled)

        for draw in range(1, max(eot, 1) + 1):
            self._charge(len(x), owners)
            limits, batch_size = self._model.limits, self._model.batch_size
            parts = limits.in_batches("gradients", len(x), batch_size, differentiate)
            drawn_logits, drawn_gradient = map(torch.cat, zip(*parts, strict=True))
            if draw == 1:
                logits, gradient = drawn_logits, drawn_gradient
            else:
                less_fooled = self._threat.margin(drawn_logits, y) < self._threat.margin(logits, y)
                logits = torch.where(less_fooled[:, None], drawn_logits, logits)
                gradient = gradient.lerp(drawn_gradient, 1 / draw)
        if owners is not None:
            self.log.note_gradients(gradient, owners)
        return logits, gradient

    @property
    def queries(self) -> Tensor:
        """How many answers each record has had."""
        return self._beside_x(self.log.queries[self.records])

    @property
    def remaining(self) -> Tensor:
        """How many more answers each record may have; infinity without a budget."""
        return self._beside_x(self.queries_left())

    @property
    def closest(self) -> Tensor:
        """The distance of each record's closest fooling query so far, or infinity."""
        return self._beside_x(self.log.closest[self.records])

    def best(self) -> Tensor:
        """Each record's closest fooling query so far, or else the record."""
        return self.log.best[self._beside_x(self.records)]

    def queries_left(self) -> np.ndarray:
        """`remaining`, as an array on the CPU."""
        return np.asarray(np.maximum((self.budget - self.log.queries)[self.records], 0))

    def subset(self, rows: Rows) -> "Oracle":
        """An oracle for some of the records, which shares this one's counts."""
        view = copy.copy(self)
        view.records = self.records[_on_cpu(rows)]
        return view

    def restricted(self, access: str, queries: int) -> "Oracle":
        """This oracle with less access and so many more queries, for one stage of an attack."""
        view = copy.copy(self)
        view.access, view.budget = access, np.minimum(self.budget, self.log.queries + queries)
        return view

    def _ask(self, x: Tensor, owners: np.ndarray) -> tuple[Tensor, dict[int, str]]:
        """Send queries that the budgets of their `owners` allow, as `BoundModel.safely` does."""
        return self._model.safely(x)

    @torch.enable_grad()
    def _differentiate(
        self, x: Tensor, y: Tensor, positions: Tensor, loss: Loss, unless_fooled: bool
    ) -> tuple[Tensor, Tensor]:
        inputs = x.detach().requires_grad_()
        logits = self._model.forward(inputs)
        # A backward pass costs about a forward one, so starting again pays once most are fooled.
        rest = ~self._threat.fooled(logits.detach(), y) if unless_fooled else None
        if rest is not None and 3 * rest.sum() < len(x):
            gradient = torch.zeros_like(x)
            if rest.any():
                gradient[rest] = self._differentiate(
                    x[rest], y[rest], positions[rest], loss, False
                )[1]
            return logits.detach(), gradient
        if not logits.requires_grad:  # a step such as a comparison has cut the graph
            return logits, torch.zeros_like(x)
        (gradient,) = torch.autograd.grad(
            loss(logits, positions).sum(), inputs, materialize_grads=True
        )
        return logits.detach(), gradient

    def _as_sent(self, x: Tensor, owners: np.ndarray | None) -> Tensor:
        """Queries as a person could make them, where the threat has rules for the columns."""
        if owners is None or self._threat.rules is None:
            return x
        clean = self._x[self._beside_x(owners)]
        return self._threat.with_rules_kept(x.to(clean), clean).to(x.device)

    def _beside_x(self, values: np.ndarray) -> Tensor:
        return upload(values, self._x.device)

    def _owners(self, size: int, rows: Rows | None) -> np.ndarray | None:
        """The record of each of `size` queries, if that is known."""
        owners = self.records if rows is None else self.records[_on_cpu(rows)]
        if rows is not None and len(owners) != size:
            raise ValueError(f"rows names {len(owners)} records for {size} queries")
        return owners if len(owners) == size else None

    def _charge(self, size: int, owners: np.ndarray | None) -> None:
        if owners is not None:
            self.log.queries += np.bincount(owners, minlength=len(self.log.queries))
            return
        share = -(-size // len(self.records))
        if share > self.queries_left().min():
            raise BudgetSpent
        self.log.queries[self.records] += share

    def _answer_within_budget(self, x: Tensor, owners: np.ndarray) -> Tensor:
        numbers = self.log.queries[owners] + _occurrences(owners)
        sent = np.flatnonzero(numbers <= self.budget[owners])
        if len(sent) == len(x):
            return self._answer(x, owners, numbers)
        if not self.queries_left().any():
            raise BudgetSpent
        at = self._beside_x(sent)
        logits = self._answer(x[at], owners[sent], numbers[sent])
        return logits.new_full((len(x), logits.shape[1]), torch.nan).index_copy(0, at, logits)

    def _answer(self, x: Tensor, owners: np.ndarray, numbers: np.ndarray) -> Tensor:
        """It waits for the device once to read the logits, and once more if any query succeeds."""
        self._charge(len(x), owners)
        logits, errors = self._ask(x, owners)
        read, goals = logits.cpu().numpy(), self._goals[owners]
        for row in np.flatnonzero(np.isnan(read).any(1)).tolist():
            fault = Reason("nan-answer", "the model answered NaN")
            if row in errors:
                fault = Reason("model-raised", errors[row])
                self.budget[owners[row]] = 0  # each further error would cost a search of its own
            self.log.faults.setdefault(int(owners[row]), fault)
        if ((read.argmax(1) == goals) != self._threat.targeted).all():  # as most rounds end
            return logits
        hits = np.flatnonzero(self._threat.fooled(*map(torch.from_numpy, (read, goals))).numpy())
        if len(hits):
            points, clean = x[self._beside_x(hits)], self._x[self._beside_x(owners[hits])]
            valid = (points == self._threat.confine(points, clean)).flatten(1).all(1)
            distances = self._threat.length(points - clean).double().masked_fill(~valid, torch.inf)
            self.log.note_successes(points, owners[hits], numbers[hits], distances.cpu().numpy())
        return logits


def _on_cpu(rows: Rows) -> np.ndarray:
    return rows.cpu().numpy() if isinstance(rows, Tensor) else rows


def _occurrences(values: np.ndarray) -> np.ndarray:
    """1 for the first appearance of each value, 2 for the second, and so on."""
    order = values.argsort(kind="stable")
    ordered, ranks = values[order], np.empty_like(values)
    ranks[order] = np.arange(1, len(values) + 1) - ordered.searchsorted(ordered)
    return ranks
