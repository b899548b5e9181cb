"""What a tournament's host decides."""

import math
import numbers
import os
from dataclasses import dataclass

from adversarium.core.errors import InputError, whole_number

MODEL, UNTARGETED, TARGETED = TRACKS = ("model", "untargeted", "targeted")


@dataclass(frozen=True)
class Rules:
    """The images and limits of a tournament, or of a check before submission.

    Args:
        dataset: A data set's name, or a folder with labels.yml and one .npy file an image.
        size: How many images are attacked.
        queries: An attack's budget for each image.
        seed: Chooses the images and their targets. Keep it from the teams.
        top: How many of the best opponents count towards a score.
        grace_seconds: Time to start in, which each entry has on top of the next two.
        attack_seconds: An attack's time for each image. Waiting for the model is free.
        model_seconds: A model's time for each query.
        memory_gb: The resident memory of an entry with all its child processes.
    """

    dataset: str = "fashion-small"
    size: int = 100
    queries: int = 1000
    seed: int = 0
    top: int = 5
    grace_seconds: float = 100
    attack_seconds: float = 10
    model_seconds: float = 0.04
    memory_gb: float = 4

    def __post_init__(self) -> None:
        if not isinstance(self.dataset, str | os.PathLike):
            raise InputError(f"dataset is {self.dataset!r:.60}. Give a name, or a folder's path.")
        object.__setattr__(self, "dataset", str(self.dataset))
        for name in ("size", "queries", "seed", "top"):
            value = whole_number(name, getattr(self, name), minimum=int(name != "seed"))
            object.__setattr__(self, name, value)
        for name in ("grace_seconds", "attack_seconds", "model_seconds", "memory_gb"):
            limit = getattr(self, name)
            if not (isinstance(limit, numbers.Real) and 0 < float(limit) < math.inf):
                raise InputError(f"{name} is {limit!r}. Give a number above 0.")
            object.__setattr__(self, name, float(limit))
