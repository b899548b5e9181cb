"""Attacks propose; the judge decides, on the user's original model."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from adversarium.core.arrays import per_record
from adversarium.core.threat import BoundThreat

ALREADY_WRONG, FOOLED, HELD, FAILED = "already wrong", "fooled", "held", "failed"
VOTES = 11


@dataclass(frozen=True)
class Ruling:
    """For each record: its candidate as checked, what is wrong with it, and the model's answer."""

    candidates: Tensor
    faults: list[str | None]
    fooled: Tensor
    distance: Tensor
    predictions: Tensor
    probabilities: Tensor


class Judge:
    """Asks the original model, and a random one by majority vote."""

    def __init__(self, logits: Callable[[Tensor], Tensor], batch_size: int, sample: Tensor) -> None:
        self._logits, self._batch_size = logits, batch_size
        first, second = self._answer(sample), self._answer(sample)
        self.is_random = not torch.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True)

    def predict(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each record's class and class probabilities, which are NaN if the model's answer was."""
        answers = torch.stack([self._answer(x) for _ in range(VOTES if self.is_random else 1)])
        return answers.argmax(2).mode(0).values, answers.softmax(2).mean(0).float()

    def rule(
        self, candidates: Tensor, x: Tensor, y: Tensor, threat: BoundThreat, *, minimal: bool
    ) -> Ruling:
        """Check that each candidate is finite, in bounds, within eps, and meets the goal."""
        finite = candidates.isfinite().flatten(1).all(1)
        candidates = torch.where(per_record(finite, x), candidates, x)
        rounding = 4 * torch.finfo(torch.float32).eps * (x.abs() + (candidates - x).abs())
        valid = _within_threat(candidates, x, threat)
        in_bounds = (
            ((candidates - candidates.clamp(*threat.bounds)).abs() <= rounding).flatten(1).all(1)
        )
        excess = threat.length(((candidates - valid).abs() - rounding).clamp_min(0))
        within_eps = excess <= 1e-5 * (threat.eps or 0)
        checked = torch.where(per_record(in_bounds & within_eps, x), valid, x)

        predictions, probabilities = self.predict(checked)
        checks = {
            "the candidate holds NaN or infinity": finite,
            "the candidate leaves the model's bounds": in_bounds,
            "the candidate is further than eps from its record": within_eps | minimal,
            "the model answers the candidate with NaN": ~probabilities.isnan().any(1),
        }
        passed = torch.stack(list(checks.values()), 1)
        faults = [
            next((fault for fault, ok in zip(checks, row, strict=True) if not ok), None)
            for row in passed.tolist()
        ]
        distance = threat.distance(checked, x)
        fooled = passed.all(1) & threat.fooled(predictions, y) & (distance > 0)
        return Ruling(checked, faults, fooled, distance, predictions, probabilities)

    @torch.no_grad()
    def _answer(self, x: Tensor) -> Tensor:
        return torch.cat([self._logits(part) for part in x.split(self._batch_size)])


def _within_threat(candidates: Tensor, x: Tensor, threat: BoundThreat) -> Tensor:
    """`candidates` projected, and then rounded towards `x` wherever rounding left them outside."""
    valid = threat.project(candidates.double(), x.double()).to(x.dtype)
    if threat.eps is None:
        return valid
    if threat.norm == "inf":
        return torch.where(
            (valid.double() - x.double()).abs() > threat.eps, valid.nextafter(x), valid
        )
    for shrink in (1e-6, 1e-5, 1e-3, 1.0):
        outside = per_record(threat.distance(valid, x) > threat.eps, x)
        if not outside.any():
            break
        valid = torch.where(outside, valid.lerp(x, shrink).nextafter(x), valid)
    return valid
