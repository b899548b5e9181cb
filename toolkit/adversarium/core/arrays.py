"""Conversions between what users hold, NumPy and torch. Reading a file needs no torch."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from adversarium.core.errors import InputError

if TYPE_CHECKING:
    import torch
    from torch import Tensor


def to_numpy(values: Any, argument: str) -> np.ndarray:
    """An array, tensor, DataFrame or nested list as a NumPy array, without copying if possible."""
    torch = sys.modules.get("torch")  # without it, there is no tensor
    if torch is not None and isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = values.float() if values.dtype == torch.bfloat16 else values
    if hasattr(values, "toarray"):  # a SciPy sparse matrix
        values = values.toarray()
    try:
        return np.asarray(values)
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"{argument}: the records differ in shape. Give them one shape."
        ) from error


def to_tensor(values: np.ndarray) -> "Tensor":
    """A tensor with its own memory, so that nothing done to it reaches the user's array."""
    import torch

    return torch.from_numpy(np.array(values, dtype=values.dtype.newbyteorder("="), order="C"))


def upload(
    values: np.ndarray, device: "torch.device", dtype: "torch.dtype | None" = None
) -> "Tensor":
    """A small array as a tensor on a device, without waiting for that device's queue."""
    import torch

    return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=True)


def exact_float(values: np.ndarray) -> np.ndarray:
    """`values` as float32, or as float64 where float32 would round them."""
    return values.astype(np.result_type(values.dtype, np.float32), copy=False)


def per_record(values: "Tensor", like: "Tensor") -> "Tensor":
    """One value a record, shaped to broadcast against the batch `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))
