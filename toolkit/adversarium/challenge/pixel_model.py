"""Any model as the server sees it: 8-bit images in, class numbers out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from adversarium.challenge.protocol import ModelInfo
from adversarium.core.arrays import to_numpy
from adversarium.core.bound_model import BoundModel, bind_to_inputs
from adversarium.core.classifier import Classifier, adjusted, warn_of_device
from adversarium.core.errors import InputError, describe, whole_number
from adversarium.core.preservation import in_service

ORIGINAL_SHAPE, ORIGINAL_CLASSES = (64, 64, 3), 200
_PROBES = 32  # enough to tell probabilities from logits


@dataclass(frozen=True)
class PixelModel:
    """What /info says of a model, and a function from a batch of 8-bit images to classes."""

    info: ModelInfo
    label: Callable[[np.ndarray], np.ndarray]


def as_pixel_model(model: Any, shape: Sequence[int] | None = None) -> PixelModel:
    """`shape` is that of the images that clients send, if it is not the model's own."""
    if isinstance(model, PixelModel):
        return model
    if shape is not None:
        shape = tuple(whole_number("shape", side, minimum=1) for side in shape)
    if is_foolbox_model(model):
        return _from_foolbox(model, shape or ORIGINAL_SHAPE)
    return _from_classifier(model if isinstance(model, Classifier) else Classifier(model), shape)


def is_foolbox_model(model: Any) -> bool:
    """Whether it has the methods of a Foolbox 1 model."""
    return hasattr(model, "predictions") and hasattr(model, "channel_axis")


def _bind(model: Classifier, shape: tuple[int, ...] | None) -> BoundModel:
    """Bind the model on noise. If it declares no shape, it takes images of the clients' `shape`."""
    bounds = model.bounds
    if bounds is None or not all(np.isfinite(side).all() for side in bounds):
        raise InputError(
            "model needs finite bounds, onto which 0 to 255 are mapped. Pass them, as in "
            "Classifier(model, bounds=(0, 1))."
        )
    own = model.input_shape or shape
    if own is None:
        raise InputError(
            "model does not say what images it takes. Pass input_shape= to Classifier, or give "
            "shape as (height, width, channels)."
        )
    if model.input_shape is None and len(own) == 3:
        if model.space.channels_first is None:
            model = adjusted(model, channels_first=bool(model.backend.channels_first))
        own = (own[2], *own[:2]) if model.space.channels_first else own
    low, high = model.space.spread("bounds", bounds, own)
    noise = low + np.random.default_rng(0).integers(256, size=(_PROBES, *own)) * (high - low) / 255
    # Labels of noise would miss some classes, so a model that gives labels must state how many.
    return bind_to_inputs(model, noise.astype(np.float32), fewest_classes=0)


def _from_classifier(classifier: Classifier, shape: tuple[int, ...] | None) -> PixelModel:
    model = _bind(classifier, shape)
    warn_of_device(model.classifier)
    assert model.bounds is not None
    first = len(model.shape) == 3 and not model.channels_last
    native = (*model.shape[1:], model.shape[0]) if first else model.shape
    shape = shape or native
    resized = shape != native
    if resized and not (len(shape) == len(native) == 3 and {shape[2], native[2]} <= {1, 3}):
        raise InputError(
            f"Images of shape {shape} can't be resized to the model's {native}. Give (height, "
            "width, channels), with 1 or 3 channels."
        )
    low, high = map(torch.from_numpy, model.space.spread("bounds", model.bounds, model.shape))

    @torch.no_grad()
    def label(pixels: np.ndarray) -> np.ndarray:
        x = torch.tensor(pixels, dtype=torch.float64)
        x = _resize(x, native) if resized else x
        x = (low + (x.movedim(-1, 1) if first else x) * (high - low) / 255).float()
        with in_service(*model.backend.borrowed):
            logits = model(x.movedim(-1, 1) if model.channels_last else x)
        if logits.isnan().any():
            raise ValueError("the model answered NaN")
        return to_numpy(logits.argmax(1), "model")

    labels = model.backend.classes
    bounds = [side if np.ndim(side) == 0 else side.tolist() for side in model.bounds]
    info = ModelInfo(
        name=model.name,
        shape=shape,
        n_classes=model.n_classes,
        class_names=classifier.class_names or (None if labels is None else list(map(str, labels))),
        bounds=(0.0, 255.0) if resized else (bounds[0], bounds[1]),
        channels_first=first and not resized,
    )
    return PixelModel(info, label)


def _resize(x: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    x = F.interpolate(x.movedim(-1, 1), shape[:2], mode="area").movedim(1, -1)
    return x if x.shape[-1] == shape[2] else x.mean(-1, keepdim=True).expand(-1, *shape)


def _from_foolbox(model: Any, shape: tuple[int, ...]) -> PixelModel:
    """Foolbox 1's interface: one float32 image from 0 to 255 a call."""
    if hasattr(model, "bounds") and tuple(model.bounds()) != (0, 255):
        raise InputError(f"model.bounds() is {model.bounds()}. It must be (0, 255).")
    axis = model.channel_axis()
    if axis not in (1, 3):
        raise InputError(f"model.channel_axis() is {axis!r}. It must be 1 (first) or 3 (last).")

    def answer(pixels: np.ndarray) -> np.ndarray:
        image = np.moveaxis(pixels, -1, 0) if axis == 1 else pixels
        return to_numpy(model.predictions(image.astype(np.float32, order="C")), "model").ravel()

    try:
        width = answer(np.full(shape, 128)).size
    except Exception as error:
        raise InputError(
            f"model can't take an image of shape {shape} ({describe(error)}). Give its shape as "
            "(height, width, channels)."
        ) from error
    stated = model.num_classes() if hasattr(model, "num_classes") else ORIGINAL_CLASSES
    n_classes = width if width > 1 else stated

    def label(pixels: np.ndarray) -> np.ndarray:
        answers = np.stack([answer(image) for image in pixels])
        labels = answers.argmax(1) if answers.shape[1] > 1 else answers[:, 0]
        if np.isnan(answers).any() or not np.isin(labels, range(n_classes)).all():
            raise ValueError(f"the model answered NaN, or no class from 0 to {n_classes - 1}")
        return labels.astype(np.int64)

    return PixelModel(ModelInfo(name=type(model).__name__, shape=shape, n_classes=n_classes), label)
