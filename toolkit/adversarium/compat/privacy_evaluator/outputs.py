"""privacy-evaluator's result objects."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from adversarium.core.files import plain


@dataclass
class UserOutputInferenceAttack:
    target_model_train_accuracy: float
    target_model_test_accuracy: float
    target_model_train_to_test_accuracy_gap: float
    target_model_train_to_test_accuracy_ratio: float
    attack_model_accuracy: float

    def to_dict(self, filter: Sequence[str] | None = None) -> dict[str, float]:  # noqa: A002
        return {
            key: value for key, value in asdict(self).items() if filter is None or key in filter
        }

    def to_json(self, filter: Sequence[str] | None = None) -> str:  # noqa: A002
        return json.dumps(plain(self.to_dict(filter)))

    def __str__(self) -> str:
        return self.to_json()


@dataclass
class Slice:
    indices: np.ndarray
    desc: str

    def __str__(self) -> str:
        indices = np.array2string(self.indices, threshold=10, edgeitems=2)
        return f"Slice(\n  indices: {indices} ({len(self.indices)} items)\n  desc: {self.desc}\n)"


@dataclass
class UserOutputInferenceAttackAnalysis:
    slice: Slice
    advantage: float
    accuracy: float

    def to_json(self, include_indices: bool = False) -> str:
        described: dict[str, Any] = {"desc": self.slice.desc} | (
            {"indices": self.slice.indices} if include_indices else {}
        )
        return json.dumps(
            plain({"slice": described, "advantage": self.advantage, "accuracy": self.accuracy})
        )

    def __str__(self) -> str:
        lines = [
            *str(self.slice).splitlines(),
            f"advantage: {self.advantage:.3f}",
            f"accuracy: {self.accuracy:.3f}",
        ]
        return "\n  ".join([f"{type(self).__name__}(", *lines]) + "\n)"
