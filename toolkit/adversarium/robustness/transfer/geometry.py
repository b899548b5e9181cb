"""Why examples transfer: gradients, saliency, frequencies and the decision surface."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor

from adversarium.core.arrays import exact_float, to_numpy, to_tensor
from adversarium.core.bound_model import BoundModel
from adversarium.core.classifier import Classifier, borrowing, warn_of_device
from adversarium.core.errors import InputError, whole_number
from adversarium.core.evasion.binding import bind_threat
from adversarium.core.records import Records, as_records, numeric
from adversarium.core.stats import ALPHA
from adversarium.core.threat import BoundThreat, Threat
from adversarium.robustness.transfer.models import (
    bind_beside,
    bind_first,
    has_channels_last,
    named,
    require_gradients,
    with_channels_first,
)

_UNTARGETED = BoundThreat(bounds=(torch.empty(0), torch.empty(0)))
_RINGS = 12


@dataclass(frozen=True)
class Saliency:
    """The `images`, their saliency `maps` and the model's `answers`, before and after an attack.

    `images` has the shape (2, records, rows, columns, channels).
    """

    images: np.ndarray
    maps: np.ndarray
    answers: np.ndarray


@dataclass(frozen=True)
class Spectrum:
    """A perturbation's `power` by frequency (zero in the middle) and by `rings`. Each sums to 1."""

    power: np.ndarray
    rings: pd.DataFrame


@dataclass(frozen=True)
class Surface:
    """By model, the true class's margin at each point of a plane, shaped (across, along).

    The record is at (0, 0) and its example at (1, 0). The other axis is a random direction of
    the same length, at right angles.
    """

    along: np.ndarray
    across: np.ndarray
    margins: dict[str, np.ndarray]


def alignment(models: Any, records: Any) -> pd.DataFrame:
    """For each pair of models, the mean cosine between their loss gradients, with a t interval.

    A record on which either gradient is zero is not counted.
    """
    bound, x, y = _bind_all(named(models, "models"), as_records(records, "records"))
    directions = {
        model.name: Threat("2").steepest(_gradient(model, x, y)).flatten(1) for model in bound
    }
    rows = []
    for (first, a), (second, b) in itertools.product(directions.items(), repeat=2):
        cosines = (a * b).sum(1)[a.any(1) & b.any(1)].double().clamp(-1, 1).numpy()
        size = len(cosines)
        mean = cosines.mean() if size else np.nan
        reach = np.inf
        if size > 1:
            reach = special.stdtrit(size - 1, 1 - ALPHA / 2) * (cosines.std(ddof=1) / size**0.5)
        ends = np.fmax(mean - reach, -1), np.fmin(mean + reach, 1)
        rows.append((first, second, size, mean, *ends))
    columns = ["model", "other", "n_records", "cosine", "cosine_low", "cosine_high"]
    return pd.DataFrame(rows, columns=columns)


def saliency(model: Any, records: Any, examples: Any) -> Saliency:
    """How much each pixel moves the true class's log-odds, on the records and on their examples."""
    listed, data = named([model], "model"), as_records(records, "records")
    (bound,), x, y = _bind_all(listed, data)
    _require_images(x.shape)
    both = x, _read_examples(examples, data, listed[0]).to(x.dtype)
    with borrowing(*listed, seed=0), torch.no_grad():
        columns = torch.stack([bound(each).argmax(1) for each in both])
    return Saliency(
        images=torch.stack(both).movedim(2, -1).numpy(),
        maps=torch.stack([_gradient(bound, each, y).abs().amax(1) for each in both]).numpy(),
        answers=np.array(bound.classes.names)[columns.numpy()],
    )


def spectrum(records: Any, examples: Any) -> Spectrum:
    """At which spatial frequencies, in cycles a pixel, the examples differ from their records."""
    clean = np.asarray(as_records(records, "records").x, float)
    attacked = to_numpy(examples, "examples")
    _require_images(clean.shape)
    if attacked.shape != clean.shape or np.array_equal(attacked, clean):
        raise InputError("examples must be shaped like the records, and differ from them.")
    change = attacked - clean
    change = np.moveaxis(change, -1, 1) if has_channels_last(clean.shape) else change
    power = (np.abs(np.fft.fft2(change)) ** 2).sum((0, 1))
    power /= power.sum()
    radius = np.hypot(np.fft.fftfreq(power.shape[0])[:, None], np.fft.fftfreq(power.shape[1]))
    edges = np.linspace(0, 0.5**0.5 + 1e-9, _RINGS + 1)
    rings = {
        "frequency": (edges[1:] + edges[:-1]) / 2,
        "share": np.histogram(radius, edges, weights=power)[0],
        "share_of_noise": np.histogram(radius, edges)[0] / radius.size,
    }
    return Spectrum(np.fft.fftshift(power), pd.DataFrame(rings))


def surface(
    models: Any, records: Any, examples: Any, record: int = 0, *, size: int = 25, seed: int = 0
) -> Surface:
    """A slice of each model's decision surface through one record and its example.

    Points are clipped to the first model's bounds.
    """
    listed, size = named(models, "models"), whole_number("size", size, minimum=2)
    data = as_records(records, "records")
    bound, all_x, all_y = _bind_all(listed, data)
    if whole_number("record", record, minimum=0) >= len(data):
        raise InputError(f"record is {record}, but there are {len(data)}. Count from 0.")
    x, y = all_x[record], all_y[record].expand(size)
    change = _read_examples(examples, data, listed[0])[record].to(x.dtype) - x
    if not change.any():
        raise InputError(f"The example of record {record} is the record itself. Choose another.")
    along, across = torch.linspace(-1, 2, size), torch.linspace(-1.5, 1.5, size)
    low, high = torch.tensor(-torch.inf), torch.tensor(torch.inf)
    if bound[0].bounds:
        low, high = bind_threat(Threat(), bound[0], bound[0].to_array(all_x)).bounds
    margins = {}
    with borrowing(*listed, seed=whole_number("seed", seed, minimum=0)), torch.no_grad():
        side = torch.randn_like(x)
        side -= change * (side * change).sum() / change.square().sum()
        side = (side * change.norm() / side.norm()).nan_to_num()
        line = torch.stack([x + step * change for step in along])
        for model in bound:
            rows = ((line + step * side).clamp(low.cpu(), high.cpu()) for step in across)
            margins[model.name] = np.stack([-_UNTARGETED.margin(model(row), y) for row in rows])
    return Surface(along.numpy(), across.numpy(), margins)


def _bind_all(models: list[Classifier], data: Records) -> tuple[list[BoundModel], Tensor, Tensor]:
    """The bound models, the records with their channels first, and their classes."""
    with borrowing(*models, seed=0):
        first, data = bind_first(models[0], data)
        x = first.to_tensor(exact_float(numeric(data, "records")))
        y = to_tensor(first.classes.columns(data.y, "records"))
        bound = [first, *(bind_beside(model, first, x, y) for model in models[1:])]
    for each in bound:
        warn_of_device(each.classifier)
    return bound, x, y


def _read_examples(examples: Any, data: Records, first: Classifier) -> Tensor:
    values = to_numpy(examples, "examples")
    if values.shape != data.x.shape:
        raise InputError(f"examples has shape {values.shape}. Match the records' {data.x.shape}.")
    return with_channels_first(values, has_channels_last(values.shape, first))


@torch.enable_grad()
def _gradient(model: BoundModel, x: Tensor, y: Tensor) -> Tensor:
    """The gradient of the log-odds against the true class."""
    require_gradients(model)

    def differentiate(rows: slice) -> Tensor:
        inputs = x[rows].detach().requires_grad_()
        loss = _UNTARGETED.loss(model.forward(inputs), y[rows]).sum()
        if not loss.requires_grad:
            return torch.zeros_like(inputs)
        return torch.autograd.grad(loss, inputs, materialize_grads=True)[0]

    with borrowing(model.classifier, seed=0):
        parts = model.limits.in_batches("gradients", len(x), model.batch_size, differentiate)
    return torch.cat(parts).nan_to_num(0.0)


def _require_images(shape: tuple[int, ...]) -> None:
    if len(shape) != 4:
        raise InputError(f"A record has shape {tuple(shape[1:])}. Give images with a channel axis.")
