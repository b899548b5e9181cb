"""Steps in front of a model and behind it, and gradients for the steps that have none."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adversarium.core.backends.base import Bridge
from adversarium.core.backends.defended import DefendedBackend, Step
from adversarium.core.classifier import Classifier
from adversarium.core.errors import InputError
from adversarium.core.frameworks import comes_from
from adversarium.core.outputs import PROBABILITY_FLOOR


def defend(
    model: Classifier, before: Any = (), after: Any = (), *, name: str | None = None
) -> Classifier:
    """`model` with defences, each one step or a list of them.

    Args:
        model: A `Classifier`.
        before: ART preprocessors, or functions from a tensor of records to another. They get the
            model's layout, before its `preprocessing`.
        after: ART postprocessors, which get probabilities, or functions from logits to logits.
        name: What results call the defended model.

    A function is differentiated as it is written; see `bpda`. A preprocessor gives ART's estimate
    of its gradient, and a postprocessor passes the gradient through.
    """
    if not isinstance(model, Classifier):
        raise InputError("model must be a Classifier, as in Classifier(network, bounds=(0, 1)).")
    steps = _steps(before, "before", "Preprocessor"), _steps(after, "after", "Postprocessor")
    defended = Classifier(
        DefendedBackend(copy.copy(model), *steps),
        model.bounds,
        outputs="labels" if model.access == "labels" else "logits",
        channels_first=model.space.channels_first,
        n_classes=model.n_classes,
        input_shape=model.required_shape,
        class_names=model.class_names,
        device=model.device,
        batch_size=model.batch_size,
        name=name or f"{model.name}, defended",
    )
    defended.device_notes = model.device_notes
    return defended


def bpda(step: Step, approximation: Step | None = None) -> Step:
    """`step`, with the gradient of `approximation`, or of no change (Athalye et al. 2018).

    The answers stay exactly the same, so an example found this way fools the real model.
    """

    def differentiable(x: Tensor) -> Tensor:
        with torch.no_grad():
            exact = step(x.detach().clone())
        smooth = x if approximation is None else approximation(x)
        if smooth.shape != exact.shape:
            raise InputError(
                f"The step turns shape {tuple(x.shape)} into {tuple(exact.shape)}. Give bpda an "
                "approximation that does the same."
            )
        return exact + (smooth - smooth.detach())

    return differentiable


def _steps(given: Any, argument: str, art_kind: str) -> list[Step]:
    steps: list[Step] = []
    for step in given if isinstance(given, list | tuple) else [given]:
        from_art = comes_from(step, "art")
        if (
            isinstance(step, type)
            or not callable(step)
            or (from_art and art_kind not in (base.__name__ for base in type(step).__mro__))
        ):
            raise InputError(
                f"{argument} holds {step!r}. Give functions, or ART {art_kind} objects."
            )
        if from_art and not step.apply_predict:
            raise InputError(
                f"{type(step).__name__} has apply_predict=False, so it would do nothing. Set it."
            )
        if from_art:
            before = argument == "before"
            step = partial(_preprocessed, step) if before else bpda(partial(_postprocessed, step))
        steps.append(step)
    return steps


def _preprocessed(defence: Any, x: Tensor) -> Tensor:
    def changed(batch: np.ndarray) -> np.ndarray:
        return np.asarray(defence(batch.copy())[0], batch.dtype)  # some answer in float64

    return Bridge.apply(x, changed, defence.estimate_gradient)  # type: ignore[no-any-return, no-untyped-call]


def _postprocessed(defence: Callable[[np.ndarray], np.ndarray], logits: Tensor) -> Tensor:
    shown = torch.tensor(np.asarray(defence(logits.softmax(1).cpu().numpy()))).to(logits)
    return shown.clamp_min(PROBABILITY_FLOOR).log()
