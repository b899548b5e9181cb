"""Running one attack over the records in chunks, and surviving whatever it does."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from adversarium.core.arrays import per_record
from adversarium.core.errors import describe
from adversarium.core.oracle import BudgetSpent, Oracle
from adversarium.core.progress import progress_bar
from adversarium.core.registry import Attack
from adversarium.core.threat import BoundThreat
from adversarium.robustness.judge import ALREADY_WRONG, FAILED, FOOLED, HELD, Judge
from adversarium.robustness.search import smallest_examples

BATCHES_PER_CHUNK = 8  # enough that batches stay full as fooled records drop out


@dataclass
class Arena:
    """What all attacks of one audit share, and the closest that any has come for each record.

    Images are channels first. `goals` holds the true classes, or the targets.
    """

    logits: Callable[[Tensor], Tensor]
    batch_size: int
    device: torch.device
    judge: Judge
    threat: BoundThreat
    x: Tensor
    goals: Tensor
    seed: int

    def __post_init__(self) -> None:
        predictions, probabilities = self.judge.predict(self.x.to(self.device))
        self.predictions, self.probabilities = predictions.cpu(), probabilities.cpu()
        self.attempts, self.attempt_probabilities = self.x.clone(), self.probabilities.clone()
        self._closest = torch.full((len(self.x),), torch.inf, dtype=torch.float64)

    def run(self, attack: Attack, correct: np.ndarray) -> pd.DataFrame:
        """Attack the correctly classified records. One row a record."""
        size = len(self.x)
        outcome = {
            "status": np.where(correct, FAILED, ALREADY_WRONG).astype(object),
            "distance": np.where(correct, np.nan, 0.0),
            "queries": np.zeros(size, np.int64),
            "attacked_prediction": self.predictions.numpy().copy(),
            "reason": np.full(size, None, object),
        }
        rng = torch.Generator(self.device).manual_seed(self.seed % 2**63)
        todo, step = np.flatnonzero(correct), BATCHES_PER_CHUNK * self.batch_size
        with progress_bar(len(todo), attack.name) as bar:
            for start in range(0, len(todo), step):
                rows = todo[start : start + step]
                for column, values in self._run_chunk(attack, torch.from_numpy(rows), rng).items():
                    outcome[column][rows] = values
                bar.update(len(rows))
        return pd.DataFrame(outcome)

    def _run_chunk(self, attack: Attack, rows: Tensor, rng: torch.Generator) -> dict[str, object]:
        x, y = self.x[rows].to(self.device), self.goals[rows].to(self.device)
        oracle = Oracle(
            self.logits, x, y, self.threat, access=attack.access, batch_size=self.batch_size
        )
        try:
            candidates = _propose(attack, oracle, x, y, self.threat, self.judge, rng)
            ruling = self.judge.rule(candidates, x, y, self.threat, minimal=attack.minimal)
        except Exception as error:
            return {"reason": describe(error), "queries": oracle.queries.cpu().numpy()}
        fooled, faulty = (
            ruling.fooled.cpu(),
            torch.tensor([fault is not None for fault in ruling.faults]),
        )
        distance = ruling.distance.cpu().masked_fill(~fooled, torch.inf)
        closest = self._closest[rows]
        keep = (distance < closest) | (closest.isinf() & ~faulty)
        self._closest[rows] = closest.minimum(distance)
        self.attempts[rows[keep]] = ruling.candidates.cpu()[keep]
        self.attempt_probabilities[rows[keep]] = ruling.probabilities.cpu()[keep]
        faults = np.array(ruling.faults, object)
        faults[(~fooled & ~faulty & oracle._blinded.cpu()).numpy()] = (
            "the model's answer or gradient was NaN"
        )
        return {
            "status": np.where(fooled, FOOLED, np.where(pd.isna(faults), HELD, FAILED)),
            "distance": np.where(fooled, distance, np.nan),
            "queries": oracle.queries.cpu().numpy(),
            "attacked_prediction": ruling.predictions.cpu().numpy(),
            "reason": faults,
        }


def _propose(
    attack: Attack,
    oracle: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    judge: Judge,
    rng: torch.Generator,
) -> Tensor:
    def at_given_eps(model: Oracle, x: Tensor, y: Tensor, threat: BoundThreat) -> Tensor:
        # Copies, so that no attack can move the records or bounds by which it is judged.
        own = replace(threat, bounds=(threat.bounds[0].clone(), threat.bounds[1].clone()))
        with torch.enable_grad():
            answer = attack(model, x.clone(), y.clone(), own, rng=rng)
        if not isinstance(answer, Tensor | np.ndarray) or answer.shape != x.shape:
            found = (
                f"shape {tuple(answer.shape)}"
                if hasattr(answer, "shape")
                else f"a {type(answer).__name__}"
            )
            raise ValueError(f"the attack returned {found}, not a tensor of shape {tuple(x.shape)}")
        return torch.as_tensor(answer).detach().to(x)

    try:
        if threat.eps is None and not attack.minimal:
            candidates = smallest_examples(at_given_eps, oracle, x, y, threat)
        else:
            candidates = at_given_eps(oracle, x, y, threat)
    except BudgetSpent:
        if not oracle.queries.any():
            raise RuntimeError(
                f"the budget of {threat.queries} queries is too small to start"
            ) from None
        candidates = x
    # A query known to fool the model stands, unless the attack hands in a closer point that does.
    best, best_distance = oracle.best()
    usable = (
        best_distance.isfinite() if threat.eps is None else best_distance <= threat.eps * (1 + 1e-5)
    )
    if usable.any():
        closer = threat.distance(candidates, x) < best_distance
        usable &= ~(closer & threat.fooled(judge.predict(candidates)[0], y))
    return torch.where(per_record(usable, x), best, candidates)
