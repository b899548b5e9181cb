"""Asking a model about flipped and shifted copies of each image, as its training may have."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from adversarium.core.bound_model import BoundModel
from adversarium.core.errors import InputError, whole_number
from adversarium.membership.signals import log_odds

_IMAGES_AT_ONCE = 2000


@dataclass(frozen=True)
class Augmentation:
    """Mirror images if `flip`, and shifts by `shift` pixels in eight directions.

    Both together make the 18 queries of Carlini et al. (2022), counting the image itself.
    """

    flip: bool = False
    shift: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.flip, bool):
            raise InputError(f"flip is {self.flip!r}. Give True or False.")
        object.__setattr__(self, "shift", whole_number("shift", self.shift, minimum=0))

    @property
    def copies(self) -> list[tuple[bool, int, int]]:
        """For each copy but the image itself: whether it is flipped, and its two shifts."""
        offsets = (0, -self.shift, self.shift) if self.shift else (0,)
        return list(itertools.product((False, True)[: 1 + self.flip], offsets, offsets))[1:]

    def check(self, shape: tuple[int, ...]) -> None:
        """Refuse records of this shape unless they can be augmented."""
        if self.copies and len(shape) != 3:
            raise InputError(
                f"flip and shift need images with a channel axis, but the records have shape "
                f"{shape}. Leave them out."
            )

    def log_odds(
        self, model: BoundModel, x: np.ndarray | pd.DataFrame, y: np.ndarray
    ) -> np.ndarray:
        """(records, copies): the model's log-odds of the true class for each copy."""
        self.check(x.shape[1:])
        odds = np.empty((len(x), len(self.copies)), np.float32)
        for number, copy in enumerate(self.copies):
            for start in range(0, len(x), _IMAGES_AT_ONCE):
                rows = slice(start, start + _IMAGES_AT_ONCE)
                images = _transformed(np.asarray(x[rows]), model.channels_last, *copy)
                odds[rows, number] = log_odds(model.logits(images), y[rows])
        return odds


def _transformed(
    x: np.ndarray, channels_last: bool, flip: bool, down: int, right: int
) -> np.ndarray:
    """What moves in at an edge is its reflection."""
    images = np.moveaxis(x, -1, 1) if channels_last else x
    (height, width), margin = images.shape[2:], max(abs(down), abs(right))
    images = images[..., ::-1] if flip else images
    padded = np.pad(images, [(0, 0), (0, 0), (margin, margin), (margin, margin)], "reflect")
    images = padded[..., margin - down :, margin - right :][..., :height, :width]
    return np.moveaxis(images, 1, -1) if channels_last else images
