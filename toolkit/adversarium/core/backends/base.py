"""What an adapter offers, and the bridge that brings outside gradients into autograd."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from adversarium.core.arrays import to_tensor
from adversarium.core.coding import Coding
from adversarium.core.devices import CPU, device_name
from adversarium.core.diagnostics import Diagnostic
from adversarium.core.errors import InputError
from adversarium.core.outputs import to_logits
from adversarium.core.siblings import current_siblings, using
from adversarium.core.wrappers import several_outputs


class Backend(ABC):
    """Runs one batch through a model. The attributes say what the model itself reveals."""

    framework: str
    differentiable = False
    takes_frames = False
    metered = False  # whether its queries are counted, so that no optional check may spend them
    channels_first: bool | None = None  # the framework's habit, for shapes that don't tell
    input_shape: tuple[int, ...] | None = None
    columns: list[Any] | None = None  # the names of a table's columns, if the model knows them
    coding: Coding | None = None  # the table that its inputs stand for, if they are encoded
    has_embedding = False  # whether it looks whole numbers up, as a model of tokens does
    classes: np.ndarray | None = None  # the label of each output column, if not 0, 1, ...
    outputs: str | None = None  # what the model's structure shows, known after a call
    unsquashed = False  # whether it returns what went into the model's final softmax or sigmoid
    diagnostics: tuple[Diagnostic, ...] = ()  # for any audit of this model
    borrowed: tuple[Any, ...] = ()  # the user's objects that a call may change; see `preserved`
    is_stateless = False  # whether a call has been seen to leave those as they were
    device: torch.device | None = None  # where its batches must be, once `on` has placed it

    @property
    def own_device(self) -> torch.device:
        """Where the model runs now."""
        return CPU

    def on(self, device: torch.device) -> "Backend":
        """This backend on `device`, with a copy of the model if that is elsewhere."""
        return self

    def device_name(self) -> str:
        """Where the model runs, for results to state."""
        return device_name(self.own_device)

    def access(self, outputs: str | None) -> str:
        """The most that the model offers, if it returns this kind of `outputs`."""
        if "labels" in (outputs, self.outputs):
            return "labels"
        return "gradients" if self.differentiable else "scores"

    def to_logits(self, raw: Tensor, outputs: str, n_classes: int | None) -> Tensor:
        """What a call returned, as logits, if the model itself returns this kind of `outputs`."""
        logits = to_logits(raw, "logits" if self.unsquashed else outputs, n_classes)
        if n_classes not in (None, logits.shape[1]):
            raise InputError(
                f"model scores {logits.shape[1]} classes, but n_classes or class_names says "
                f"{n_classes}. Correct it."
            )
        return logits

    def arrange(self, x: pd.DataFrame) -> pd.DataFrame:
        """The columns that the model takes, in its order."""
        return x

    @abstractmethod
    def __call__(self, x: Any) -> Tensor:
        """The outputs for a tensor (or, with `takes_frames`, a DataFrame), which is left as is."""


def main_output(output: Any, framework: str) -> Any:
    """The class scores in what a model returned. In PyTorch, they come first in a tuple."""
    if framework == "pytorch" and isinstance(output, tuple | list) and output:
        return getattr(output, "logits", output[0])
    if isinstance(output, Mapping):
        output = [output["logits"]] if "logits" in output else list(output.values())
    elif hasattr(output, "logits"):
        return output.logits
    if isinstance(output, tuple | list):
        if len(output) != 1:
            raise several_outputs(len(output), framework)
        return output[0]
    return output


class Bridge(torch.autograd.Function):
    """Differentiates a NumPy function, given its vector-Jacobian product."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        outputs: Callable[[np.ndarray], np.ndarray],
        pullback: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> Tensor:
        ctx.x, ctx.pullback = x.detach().cpu().numpy().copy(), pullback
        ctx.siblings = current_siblings()  # the pullback runs the model again
        return to_tensor(outputs(ctx.x)).to(x.device)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        # ART's PyTorch estimators use autograd themselves.
        with torch.enable_grad(), using(ctx.siblings):
            gradient = ctx.pullback(ctx.x, upstream[0].cpu().numpy())
        return to_tensor(gradient).to(upstream[0].device), None, None
