"""The batching and the query budget, which every query attack leaves to a `QueryLoop`."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from adversarium.core.arrays import per_record, upload
from adversarium.core.evasion.oracle import Oracle
from adversarium.core.threat import BoundThreat

DEFAULT_QUERIES = 1000
Sampler = Callable[[int], Tensor]  # draws that many random directions, each shaped like a record
_MAX_IDLE_ITERATIONS = 50


class QueryLoop:
    """Runs an attack that is written as if for one record on a whole batch.

    The attack holds one point for every record, and only those of the active records are sent to
    the model. A record is active until it is fooled within eps, or has no queries left.

    A number or truth value for each record has the shape (records, 1, ...), so it broadcasts
    against the points: write `distance * direction` and `torch.where(success, new, old)`.

    Which records are active is kept on the CPU. A round then waits for a GPU at most three times:
    for a mask `where`, for the answers, and for the distances of those that succeed.
    """

    def __init__(
        self, model: Oracle, x: Tensor, y: Tensor, threat: BoundThreat, rng: torch.Generator
    ) -> None:
        self.model, self.x, self.y, self.threat, self.rng = model, x, y, threat, rng
        self.budget = threat.queries or DEFAULT_QUERIES
        self.active = np.ones(len(x), bool)
        self._last_query = model.log.queries[model.records] + self.budget
        self._cpu_rng = rng
        if rng.device.type != "cpu":
            seed = int(torch.randint(2**62, (), generator=rng, device=rng.device))
            self._cpu_rng = torch.Generator().manual_seed(seed)
        self._update_active()

    def iterations(self, start: int = 0) -> Iterator[int]:
        """Count from `start` while any record is active and the attack still sends queries."""
        t, idle = start, 0
        while idle < _MAX_IDLE_ITERATIONS and self.active.any():
            before = self.model.log.queries.sum()
            yield t
            t += 1
            idle = 0 if self.model.log.queries.sum() > before else idle + 1

    def rows(self, where: Tensor | None = None) -> np.ndarray:
        """The positions of the active records, or of those among them that `where` marks."""
        return np.flatnonzero(self.active if where is None else self.active & _flags(where))

    def index(self, rows: np.ndarray) -> Tensor:
        """`rows` on the device, to index its tensors."""
        return upload(rows, self.x.device)

    def give_up(self, where: Tensor) -> None:
        """Send no more queries for these records."""
        self.active &= ~_flags(where)

    def margin(self, points: Tensor, where: Tensor | None = None) -> Tensor:
        """Query each record's point, clipped to the bounds. A positive margin is a success.

        Records that are not queried, or get no answer, have a margin of minus infinity.
        """
        rows = self.rows(where)
        if len(rows) == len(points):
            margins = self.query(self.threat.confine(points, self.x), rows)
        else:
            at, margins = self.index(rows), self.full(-torch.inf).flatten()
            margins[at] = self.query(self.threat.confine(points[at], self.x[at]), rows)
        return per_record(margins.nan_to_num(-torch.inf, neginf=-torch.inf), points)

    def is_adversarial(self, points: Tensor, where: Tensor | None = None) -> Tensor:
        """Query each record's point, clipped to the bounds. Without an answer, it is false."""
        return self.margin(points, where) > 0

    def query(self, points: Tensor, rows: np.ndarray) -> Tensor:
        """A flat tensor with each point's margin, or ±1 from a label, or NaN without an answer.

        The points must be within the bounds. `rows` holds the active record that each is for.
        """
        if not len(rows):
            return points.new_empty(0)
        answers, y = self.model(points, rows), self.y[self.index(rows)]
        self._update_active()
        if answers.ndim == 2:
            return self.threat.margin(answers, y).to(points.dtype)
        signs = 2 * self.threat.fooled(answers, y).to(points.dtype) - 1
        return signs.masked_fill(answers < 0, torch.nan)

    def probe(
        self, centre: Tensor, count: int, radius: Tensor | float, sample: Sampler, antithetic: bool
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Query `count` random points at the L2 distance `radius` from each centre, in groups.

        Each group has the rows that were queried, the probes' offsets from their centres after
        clipping, and their answers. The last two have the shape (probes, rows, ...).
        """
        radii = self.full(1) * radius
        while count > 0 and self.active.any():
            rows = self.rows()
            at, left = self.index(rows), int(self._queries_left()[rows].min())
            room = min(self.model.full_call // len(rows), left) // (2 if antithetic else 1)
            size = max(1, min(count, room))
            noise = self.normalize(sample(size * len(rows))).unflatten(0, (size, -1))
            noise *= radii[at]
            if antithetic and left > 1:
                noise = torch.cat([noise, -noise])
            centres = centre[at]
            points = self.threat.confine(noise.add_(centres), self.x[at])
            answers = self.query(points.flatten(0, 1), np.tile(rows, len(points)))
            yield at, points.sub_(centres), answers.view(len(points), -1, *radii.shape[1:])
            count -= size

    def result(self, current: Tensor) -> Tensor:
        """The closest adversarial query within eps, or `current` for the records without one."""
        found = per_record(self.threat.allows(self.model.closest), current)
        return torch.where(found, self.model.best(), current)

    def full(self, value: float) -> Tensor:
        """The same number or truth value for each record."""
        dtype = torch.bool if isinstance(value, bool) else self.x.dtype
        return self.x.new_full((len(self.x), *[1] * (self.x.ndim - 1)), value, dtype=dtype)

    def distance(self, points: Tensor) -> Tensor:
        """Each point's distance from its record, in the threat's norm."""
        return per_record(self.threat.length(points - self.x), points)

    def normalize(self, directions: Tensor) -> Tensor:
        """`directions` without the frozen features, scaled to L2 norm 1 unless they are zero."""
        if self.threat.free is not None:
            directions = directions * self.threat.free
        return directions / l2_norm(directions).clamp_min(1e-30)

    def feature_range(self) -> float:
        """The mean width of the features' bounds, which is 1 for pixels from 0 to 1."""
        widths = self.threat.bounds[1] - self.threat.bounds[0]
        return float(torch.where(widths.isfinite(), widths, 2 * (1 + self.x.abs().max())).mean())

    def gaussian(self, count: int, *shape: int) -> Tensor:
        """`count` standard normal arrays, shaped like a record unless `shape` is given."""
        size = (count, *(shape or self.x.shape[1:]))
        return torch.randn(size, generator=self.rng, dtype=self.x.dtype, device=self.x.device)

    def uniform(self, *shape: int) -> Tensor:
        """Random numbers between 0 and 1."""
        return torch.rand(shape, generator=self.rng, dtype=self.x.dtype, device=self.x.device)

    def random_signs(self, *shape: int) -> Tensor:
        """Random values of +1 or -1."""
        return 2 * (self.uniform(*shape) < 0.5).to(self.x.dtype) - 1

    def choices(self, count: int) -> list[float]:
        """Random numbers between 0 and 1 by which Python decides, and so drawn on the CPU."""
        return torch.rand(count, generator=self._cpu_rng, dtype=self.x.dtype).tolist()

    def _queries_left(self) -> np.ndarray:
        spent = self.model.log.queries[self.model.records]
        return np.asarray(np.minimum(self.model.queries_left(), self._last_query - spent))

    def _update_active(self) -> None:
        self.active &= self._queries_left() > 0
        closest = self.model.log.closest[self.model.records]
        if self.threat.eps is not None and np.isfinite(closest[self.active]).any():
            self.active &= ~self.threat.allows(torch.from_numpy(closest)).numpy()


def _flags(where: Tensor) -> np.ndarray:
    return where.cpu().numpy().ravel()


def l2_norm(batch: Tensor) -> Tensor:
    """The Euclidean norm of each record, shaped to broadcast against the batch."""
    return per_record(torch.linalg.vector_norm(batch.flatten(1), dim=1), batch)
