"""A faster private copy of a PyTorch model, used only if it agrees with the original."""

import contextlib
import copy
import itertools
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse
from torch.overrides import TorchFunctionMode

from adversarium.core.arrays import exact_float, to_tensor
from adversarium.core.backends.base import Backend
from adversarium.core.backends.defended import DefendedBackend
from adversarium.core.backends.pytorch import TorchBackend
from adversarium.core.bound_model import BoundModel
from adversarium.core.classifier import Classifier
from adversarium.core.devices import CPU, full_precision, share_of_memory
from adversarium.core.preservation import preserved, private_copy
from adversarium.core.rewrites import pool_before_relu, with_cpu_layers
from adversarium.core.siblings import using

MIN_PASSES = 32  # over all records; below this, making the copy takes longer than it saves
_PROBE_RECORDS = 4
_LARGE_BLOCK_BYTES = 31 * 2**20


def optimized(model: BoundModel, x: np.ndarray | pd.DataFrame, passes: int = 1) -> BoundModel:
    """A model that answers as `model` does on records like `x`, faster where possible.

    `model` itself is returned if no faster copy agrees with it, or if so many `passes` for each
    record are too little work to repay the copy. Either is on `model.device`.
    """
    if len(x) * passes < MIN_PASSES:
        return model
    with (
        preserved(*model.backend.borrowed),  # a copy's closures still call the original's layers
        full_precision(model.device),  # the gradients too, or rounding would pass for a difference
    ):
        found = _faster_backend(_with_backend(model.classifier, model.backend), x)
    if found is None:
        return model
    backend, batch_size = found
    return replace(model, backend=backend, batch_size=model.classifier.batch_size or batch_size)


def in_memory_order_of(fast: BoundModel, model: BoundModel) -> BoundModel:
    """The original `model`, given batches of the size and memory format that suited `fast`."""
    backend = model.backend
    if isinstance(fast.backend, TorchBackend) and fast.backend.channels_last:
        assert isinstance(backend, TorchBackend)
        backend = copy.copy(backend)
        backend.channels_last = True
    return replace(model, backend=backend, batch_size=fast.batch_size)


def _faster_backend(model: Classifier, x: np.ndarray | pd.DataFrame) -> tuple[Backend, int] | None:
    """The fastest copy that agrees with `model`, and the batch size that suits the device."""
    backend = model.backend
    if isinstance(backend, DefendedBackend):
        found = _faster_backend(backend.inner, x)
        return found and (backend.around(found[0]), found[1])
    if not isinstance(backend, TorchBackend):
        return None
    try:
        probe = _probe(x)
        with _LargestActivation() as largest:
            expected = _answers(model, probe)
    except Exception:  # a model that can't be probed still works on the plain path
        return None
    # glibc hands freed activations back to the system, and then faults them in again on each
    # pass, until it has seen a larger block freed. This one is never touched, so it is free.
    np.empty(_LARGE_BLOCK_BYTES, np.uint8)
    device = backend.own_device
    largest_layer = share_of_memory(device, parts=32, on_cpu=6 * 2**20)
    batch_size = int(np.clip(largest_layer // largest.bytes_per_record, 4, 4096))
    memory_formats = (True, False) if probe.ndim == 4 else (False,)
    for channels_last, fold in itertools.product(memory_formats, (True, False)):
        # Tracing fails on control flow, and view() on channels-last tensors.
        with contextlib.suppress(Exception), using(model.siblings):
            module = _faster_copy(backend.module, fold, channels_last)
            if channels_last and device == CPU:
                module = with_cpu_layers(module)
            fast = TorchBackend(
                module, unsquash=backend.unsquash, channels_last=channels_last, private=True
            )
            fast.device = device
            if _agree(_answers(_with_backend(model, fast), probe), expected):
                return fast, batch_size
    return None


def _with_backend(model: Classifier, backend: Backend) -> Classifier:
    changed = copy.copy(model)
    changed.backend = backend
    return changed


def _faster_copy(module: nn.Module, fold: bool, channels_last: bool) -> nn.Module:
    module = private_copy(module).eval()
    if fold:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = pool_before_relu(fuse(module, inplace=True))
    module = module.requires_grad_(False)
    return module.to(memory_format=torch.channels_last) if channels_last else module  # type: ignore[call-overload]


def _probe(x: np.ndarray | pd.DataFrame) -> Tensor:
    rows = to_tensor(
        exact_float(np.asarray(x[:_PROBE_RECORDS])[np.arange(_PROBE_RECORDS) % len(x)])
    )
    # Flat regions tie in max pooling, where two right gradients may differ.
    noise = torch.rand(rows.shape, generator=torch.Generator().manual_seed(0))
    return (
        torch.lerp(rows, rows.min() + noise * (rows.max() - rows.min()), 0.01)
        if rows.ndim == 4
        else rows
    )


def _answers(model: Classifier, probe: Tensor) -> tuple[Tensor, Tensor]:
    """Logits and a gradient: tracing can keep the first and still lose a custom backward pass."""
    with torch.enable_grad():
        x = probe.clone().requires_grad_()
        logits = model(x)
        (gradient,) = torch.autograd.grad(logits[:, -1].sum(), x)
    return logits.detach(), gradient.flatten(1)


def _agree(found: tuple[Tensor, Tensor], expected: tuple[Tensor, Tensor]) -> bool:
    logits_agree = (found[0] - expected[0]).abs().max() <= 1e-4 * expected[0].abs().max()
    error, size = (found[1] - expected[1]).norm(dim=1), expected[1].norm(dim=1)
    return bool(logits_agree and (error <= 0.02 * size).all())


class _LargestActivation(TorchFunctionMode):
    """Measured, not timed, so that the batch size and so the results repeat."""

    bytes_per_record = 1

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, Tensor) and result.grad_fn is not None:
            size = result.numel() * result.element_size() // _PROBE_RECORDS
            self.bytes_per_record = max(self.bytes_per_record, size)
        return result
