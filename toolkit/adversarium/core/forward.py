"""Passing records through a model's backend, and explaining why a model refuses them."""

import contextlib

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from adversarium.core.arrays import to_tensor
from adversarium.core.backends.base import Backend
from adversarium.core.batches import MemoryLimits, is_out_of_memory
from adversarium.core.errors import InputError, describe
from adversarium.core.gaps import describe_gaps, has_gaps, refused_gaps
from adversarium.core.outputs import as_columns
from adversarium.core.preservation import preserved
from adversarium.core.runtime.progress import progress_bar
from adversarium.core.space import InputSpace


def batch_outputs(backend: Backend, space: InputSpace, x: Tensor | pd.DataFrame) -> Tensor:
    """What the model returns for one batch in its own layout, as one row for each record."""
    if isinstance(x, pd.DataFrame):
        if backend.takes_frames and space.preprocessing is None:
            return as_columns(backend(x), len(x))
        x = to_tensor(backend.arrange(x).to_numpy(float, na_value=np.nan))
    # A snapshot can cost more than a pass, so a model that shows no need of one is spared it.
    with preserved(*() if backend.is_stateless else backend.borrowed) as snapshot:
        outputs = backend(space.normalise(x.to(backend.device or x.device)))
    if snapshot is not None:
        backend.is_stateless = not snapshot.changed
    return as_columns(outputs, len(x)).to(x.device)


def all_outputs(
    backend: Backend,
    space: InputSpace,
    x: np.ndarray | pd.DataFrame,
    batch_size: int,
    limits: MemoryLimits,
) -> Tensor:
    """What the model returns for any number of records. A failure is the user's to mend."""

    def answers(rows: np.ndarray | pd.DataFrame) -> bool:
        with contextlib.suppress(InputError):
            _in_batches(backend, space, rows, batch_size, limits)
            return True
        return False

    try:
        return _in_batches(backend, space, x, batch_size, limits)
    except InputError as error:
        refused = refused_gaps(x, answers) if has_gaps(x) else []
        if not refused:
            raise
        raise InputError(
            f"model can't take {describe_gaps(x, refused)}. Fill them in as its training code "
            "did, or drop those records."
        ) from error


def _in_batches(
    backend: Backend,
    space: InputSpace,
    x: np.ndarray | pd.DataFrame,
    batch_size: int,
    limits: MemoryLimits,
) -> Tensor:
    def answer(batch: slice) -> Tensor:
        rows = x[batch]
        given = to_tensor(rows) if isinstance(rows, np.ndarray) else rows
        outputs = batch_outputs(backend, space, given)
        bar.update(len(rows))
        return outputs

    with preserved(*backend.borrowed), torch.no_grad(), progress_bar(len(x), "predicting") as bar:
        try:
            parts = limits.in_batches("answers", len(x), batch_size, answer)
        except InputError:
            raise
        except Exception as error:
            if is_out_of_memory(error):
                raise InputError(
                    f"Not even one record fits in memory ({describe(error)}). Free some."
                ) from error
            raise refusal(backend, x.shape[1:], describe(error)) from error
    outputs = torch.cat(parts)
    broken = int((outputs.isnan() | outputs.isposinf()).any(1).sum())
    if broken:
        raise InputError(
            f"model returned NaN or infinity for {broken} of {len(outputs)} records. "
            "Check its weights and the scale of x."
        )
    return outputs


def refusal(backend: Backend, shape: tuple[int, ...], cause: str) -> InputError:
    """The error for a model that can't take records of this shape."""
    advice = "Check that x has the shape on which the model was trained"
    if len(shape) == 3:
        advice += ", with the channels on the same axis"
    if backend.framework == "function":
        advice += ". A function is given NumPy arrays; pass a PyTorch or Keras model itself"
    return InputError(f"model can't take x with records of shape {shape}. {cause}. {advice}.")
