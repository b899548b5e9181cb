"""A model's input space: bounds, channel layout and normalisation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from adversarium.core.arrays import to_numpy, upload
from adversarium.core.errors import InputError

Pair = tuple[Any, Any]
_CHANNEL_COUNTS = (1, 2, 3, 4)


@dataclass(frozen=True)
class InputSpace:
    """Bounds and preprocessing each hold numbers, one value a channel, or one a feature."""

    bounds: Pair | None
    preprocessing: Pair | None
    channels_first: bool | None
    usual_channels_first: bool | None

    def __post_init__(self) -> None:
        if self.bounds is not None:
            low, high = self.bounds
            if np.any(low > high) or np.all(low == high):
                raise InputError(f"bounds are ({low}, {high}). Give (low, high), with low < high.")
        if self.preprocessing is not None:
            mean, std = self.preprocessing
            if not (np.all(np.isfinite(mean + std)) and np.all(std > 0)):
                raise InputError(
                    f"preprocessing is ({mean}, {std}). Give (mean, std), with std > 0."
                )

    def is_channels_last(self, shape: tuple[int, ...]) -> bool:
        """Whether records of this shape are images with their channels on the last axis."""
        if len(shape) != 3:
            return False
        if self.channels_first is not None:
            return not self.channels_first
        first, last = shape[0] in _CHANNEL_COUNTS, shape[-1] in _CHANNEL_COUNTS
        if first != last:
            return last
        if self.usual_channels_first is None:
            raise InputError(
                f"Records of shape {shape} could have their channels first or last. "
                "Pass channels_first=True or channels_first=False to Classifier."
            )
        return not self.usual_channels_first

    def normalise(self, x: Tensor) -> Tensor:
        if self.preprocessing is None:
            return x
        x = x if x.is_floating_point() else x.float()
        mean, std = self.spread("preprocessing", self.preprocessing, tuple(x.shape[1:]))
        return (x - upload(mean, x.device, x.dtype)) / upload(std, x.device, x.dtype)

    def box(self, x: np.ndarray | pd.DataFrame, argument: str) -> tuple[np.ndarray, np.ndarray]:
        """The bounds of each feature, after checking that the numbers in `x` lie within them."""
        if self.bounds is None:
            raise InputError(
                "model has no bounds, which an attack must stay within. "
                "Pass them, as in Classifier(model, bounds=(0, 1))."
            )
        low, high = self.spread("bounds", self.bounds, x.shape[1:])
        smallest, largest = extremes(x)
        has_none = np.isnan(smallest)
        smallest, largest = np.where(has_none, low, smallest), np.where(has_none, high, largest)
        if not within(smallest, largest, low, high):
            advice = "Scale x, or correct bounds="
            if smallest.min() < 0 <= low.min():
                advice += (
                    ". If x is normalised already, as a loader's Normalize leaves it, give it as "
                    "it was before, and put that mean and std in preprocessing="
                )
            raise InputError(
                f"{argument}: x runs from {smallest.min():g} to {largest.max():g}, and leaves the "
                f"model's bounds ({low.min():g}, {high.max():g}). {advice}."
            )
        return np.minimum(low, smallest), np.maximum(high, largest)

    def spread(self, argument: str, pair: Pair, shape: tuple[int, ...]) -> list[np.ndarray]:
        spread = []
        for values in map(np.asarray, pair):
            per_channel = values.ndim == 1 and len(shape) == 3 and not self.is_channels_last(shape)
            if values.ndim > len(shape) and len(values) == 1:  # written with a batch axis
                values = values[0]
            try:
                spread.append(
                    np.broadcast_to(values[:, None, None] if per_channel else values, shape).copy()
                )
            except ValueError:
                raise InputError(
                    f"{argument} of shape {values.shape} can't apply to records of shape {shape}. "
                    "Give numbers, one value a channel, or one value a feature."
                ) from None
        return spread


def extremes(x: np.ndarray | pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's lowest and highest number. Both are NaN for text, or if it has only gaps."""
    if isinstance(x, pd.DataFrame):
        numbers = x.set_axis(range(x.shape[1]), axis=1).select_dtypes(["number", "bool"])
        x = numbers.reindex(columns=range(x.shape[1])).to_numpy(float, na_value=np.nan)
    return np.fmin.reduce(x).astype(float), np.fmax.reduce(x).astype(float)


def within(smallest: Any, largest: Any, low: Any, high: Any) -> bool:
    """Whether values from `smallest` to `largest` keep their bounds, up to float32's rounding.

    Undoing a normalisation turns 0 into -3e-8: the error goes by the whole range, not by the value.
    """
    ends = np.abs(np.array(np.broadcast_arrays(smallest, largest, low, high), float))
    rounding = 1e-6 * np.where(np.isfinite(ends), ends, 0).max(0)
    return bool(np.all(smallest >= low - rounding) and np.all(largest <= high + rounding))


def read_pair(argument: str, pair: Any) -> Pair | None:
    """Two floats or two float arrays."""
    if pair is None:
        return None
    try:
        first, second = (to_numpy(values, argument).astype(float) for values in pair)
        valid = not isinstance(pair, str) and not (np.isnan(first) | np.isnan(second)).any()
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise InputError(f"{argument} must be a pair of numbers or of arrays, not {pair!r}.")
    return (first if first.ndim else float(first)), (second if second.ndim else float(second))
