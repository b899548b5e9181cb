"""A model of tables as attacks see it: one that takes the numbers of a `Coding`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from adversarium.core.arrays import to_numpy
from adversarium.core.backends.base import Backend
from adversarium.core.bound_model import BoundModel
from adversarium.core.classifier import Classifier
from adversarium.core.coding import Coding
from adversarium.core.space import InputSpace


class CodedBackend(Backend):
    """Decodes each batch, so that the model gets its own categories, gaps and units."""

    def __init__(self, inner: BoundModel, coding: Coding) -> None:
        own = inner.backend
        self.framework, self.differentiable = own.framework, own.differentiable
        self.classes, self.outputs = own.classes, "labels" if inner.access == "labels" else "logits"
        self.coding, self.metered, self._inner = coding, own.metered, inner

    def device_name(self) -> str:
        return self._inner.backend.device_name()

    def __call__(self, x: Tensor) -> Tensor:
        inner, coding, x = self._inner, self.coding, x.double()
        assert coding is not None
        batch: Tensor | pd.DataFrame
        if self.differentiable:
            batch = x * x.new_tensor(coding.unit) + x.new_tensor(coding.origin)
            batch = batch.masked_fill(x == x.new_tensor(coding.gaps), torch.nan)
        elif inner.columns is not None:
            batch = coding.decode(to_numpy(x, "x"))
        else:
            batch = torch.from_numpy(coding.numbers(to_numpy(x, "x")))
        logits = inner.batch_logits(batch).to(x.device)
        self.diagnostics = inner.diagnostics
        return logits.argmax(1) if self.outputs == "labels" else logits


def coding_for(model: BoundModel, x: np.ndarray | pd.DataFrame, *, scaled: bool = False) -> Coding:
    """The coding of the records `x`, within the model's bounds if it has any."""
    bounds = None if model.bounds is None else model.space.box(x, "records")
    return Coding(pd.DataFrame(x), bounds, scaled)


def coded_classifier(model: BoundModel, coding: Coding) -> Classifier:
    """`model` for records that have been encoded."""
    backend = CodedBackend(model, coding)
    return Classifier(
        backend,
        _bounds(coding),
        outputs=backend.outputs,
        n_classes=model.n_classes,
        device=model.device,
        name=model.name,
    )


def coded(model: BoundModel, coding: Coding) -> BoundModel:
    """As `coded_classifier`, and bound already."""
    backend, space = CodedBackend(model, coding), InputSpace(_bounds(coding), None, None, None)
    assert backend.outputs is not None
    return replace(model, backend=backend, space=space, outputs=backend.outputs, columns=None)


def _bounds(coding: Coding) -> tuple[np.ndarray, np.ndarray]:
    low, high = coding.box
    # Bounds must leave some room. A column with only one value is never attacked in any case.
    return low, high + (low == high).all()
