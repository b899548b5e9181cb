"""The challenge's images: 8 bits a value, channels last. Its distance is taken on these."""

import warnings
from typing import Any

import numpy as np

from adversarium.core.arrays import to_numpy
from adversarium.core.errors import InputError


def as_pixels(image: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """An image of numbers from 0 to 255, rounded to uint8."""
    values = to_numpy(image, "image")
    if values.dtype.kind not in "iuf":
        raise InputError(f"image holds {values.dtype} values. Give numbers from 0 to 255.")
    if shape is not None and values.shape != shape:
        raise InputError(
            f"image has shape {values.shape}, not {shape}. Give one image, with its channels last."
        )
    if values.dtype == np.uint8:
        return values
    if not np.isfinite(values).all():
        raise InputError("image holds NaN or infinity. Give numbers from 0 to 255.")
    low, high = values.min(initial=0), values.max(initial=0)
    if low >= 0 and high <= 1 and (values != values.round()).any():
        raise InputError(
            "image lies between 0 and 1, which would round to black. Multiply it by 255."
        )
    if low < -0.5 or high > 255.5:
        warnings.warn("image leaves 0 to 255, and was clipped.", stacklevel=3)
    return np.asarray(values.clip(0, 255).round(), np.uint8)


def distance(a: np.ndarray, b: np.ndarray) -> float:
    """The L2 distance of two 8-bit images, with their pixels scaled to [0, 1]."""
    return float(np.linalg.norm((a.astype(float) - b).ravel()) / 255)


def worst_case(image: np.ndarray) -> float:
    """What a missing or failed example counts: the distance to the farthest image there is."""
    return distance(image, np.where(image < 128, 255, 0))
