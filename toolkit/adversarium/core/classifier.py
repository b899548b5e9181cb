"""What the user declares about a model, whatever framework it is from."""

import contextlib
import copy
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from adversarium.core import art
from adversarium.core.arrays import to_tensor
from adversarium.core.backends import backend_for
from adversarium.core.backends.base import Backend
from adversarium.core.batches import MemoryLimits, usual_batch_size
from adversarium.core.devices import CPU, is_mps, pick_device
from adversarium.core.diagnostics import Diagnostic
from adversarium.core.errors import InputError, describe, unknown, whole_number
from adversarium.core.forward import all_outputs, batch_outputs, refusal
from adversarium.core.frameworks import comes_from, seeded
from adversarium.core.outputs import KINDS, detect
from adversarium.core.preservation import preserved
from adversarium.core.records import read_inputs
from adversarium.core.siblings import current_siblings, using
from adversarium.core.space import InputSpace, read_pair

_MPS_DECLINED = Diagnostic(
    "device-unused",
    "note",
    "The model ran on the CPU. Apple's MPS lacks float64, in which the results are verified.",
    figures={"device": "mps"},
)


class Classifier:
    """A PyTorch module, Keras or TensorFlow model, scikit-learn or ART estimator, or function.

    Neither the model nor the arrays passed to it are ever changed, and an audit leaves the
    `Classifier` as it is. Its own predictions fill in `outputs`, `n_classes` and `input_shape`.

    Args:
        model: The trained model. A function is given NumPy arrays, or DataFrames if x is one.
        bounds: `(low, high)` of valid inputs, before `preprocessing`. Robustness audits need them.
        preprocessing: `(mean, std)`; the model is given `(x - mean) / std`.
        outputs: "logits", "probabilities", "log_probabilities" or "labels". Detected if left out.
        channels_first: The layout of images. Detected if left out.
        n_classes: Needed only if the model returns labels and the audit's records miss a class.
        input_shape: The shape of one record. Needed only by `to_art` before any prediction.
        class_names: A name for each class, for plots and for labels given as text.
        device: Where a PyTorch model runs, as a copy if it is elsewhere. By default, a CUDA GPU if
            there is one. Calling the `Classifier` on a tensor runs the model where it is.
        batch_size: Records a pass. By default, chosen from their size and the device's memory.
            It is halved if memory runs out.
        name: What results call the model.
    """

    def __init__(
        self,
        model: Any,
        bounds: tuple[Any, Any] | None = None,
        *,
        preprocessing: tuple[Any, Any] | None = None,
        outputs: str | None = None,
        channels_first: bool | None = None,
        n_classes: int | None = None,
        input_shape: Sequence[int] | None = None,
        class_names: Sequence[str] | None = None,
        device: str | torch.device | None = None,
        batch_size: int | None = None,
        name: str | None = None,
    ) -> None:
        if isinstance(model, Classifier):
            raise InputError("model is a Classifier already. Use it as it is, or wrap its .model.")
        if outputs is not None and outputs not in KINDS:
            raise unknown("outputs", outputs, KINDS)
        if comes_from(model, "art"):
            bounds = model.clip_values if bounds is None else bounds
            n_classes, input_shape = n_classes or model.nb_classes, input_shape or model.input_shape
            if channels_first is None:
                channels_first = getattr(model, "channels_first", None)
            if preprocessing is None:
                model, preprocessing = art.unwrap(model)
        self.model = model
        self.name = name or getattr(model, "__name__", type(model).__name__)
        self.siblings = current_siblings()  # the modules of the script that makes it, if any
        self.backend = backend_for(model, outputs)
        self.space = InputSpace(
            read_pair("bounds", bounds),
            read_pair("preprocessing", preprocessing),
            channels_first,
            self.backend.channels_first,
        )
        self.outputs = outputs
        self.class_names = None if class_names is None else [str(each) for each in class_names]
        known = self.class_names if self.backend.classes is None else self.backend.classes
        if n_classes is None and known is not None:
            n_classes = len(known)
        self.n_classes = _optional_count("n_classes", n_classes, minimum=2)
        self.required_shape = (
            tuple(np.ravel(input_shape).tolist()) if input_shape else self.backend.input_shape
        )
        self.input_shape = self.required_shape
        self.device, self.device_notes = _placement(self.backend, device)
        self.batch_size = _optional_count("batch_size", batch_size, minimum=1)

    @classmethod
    def from_art(cls, estimator: Any, **options: Any) -> "Classifier":
        """Wrap an ART classifier, with its clip values, preprocessing and defences."""
        if not comes_from(estimator, "art"):
            raise InputError(f"estimator is a {type(estimator).__name__}, not an ART classifier.")
        return cls(estimator, **options)

    def to_art(self) -> Any:
        """An ART classifier for this model, with gradients if the model has them."""
        if self.input_shape is None:
            raise InputError("ART needs the shape of a record. Pass input_shape= to Classifier.")
        if self.n_classes is None:
            self.logits(np.zeros((1, *self.input_shape), np.float32))
        return art.wrap(self, self.space, self.input_shape)

    @property
    def framework(self) -> str:
        """One of "pytorch", "tensorflow", "scikit-learn", "art" and "function"."""
        return self.backend.framework

    @property
    def bounds(self) -> tuple[Any, Any] | None:
        """The lowest and highest valid input, as numbers or arrays, if they were given."""
        return self.space.bounds

    @property
    def access(self) -> str:
        """The most that the model offers: "gradients", "scores" or "labels".

        A function that returns labels counts as "scores" until its first answer shows it.
        """
        return self.backend.access(self.outputs)

    def logits(self, x: Any) -> np.ndarray:
        """One row of logits for each record, in float64."""
        known, logits = completed(self, read_inputs(x, "x"))
        warn_of_device(known)
        self.outputs, self.input_shape = known.outputs, known.input_shape
        self.n_classes = known.n_classes
        return logits

    def probabilities(self, x: Any) -> np.ndarray:
        """One row of class probabilities for each record."""
        return torch.from_numpy(self.logits(x)).softmax(1).numpy()

    def predict(self, x: Any) -> np.ndarray:
        """The predicted label of each record."""
        known, logits = completed(self, read_inputs(x, "x"), fewest_classes=2)
        warn_of_device(known)
        # Not n_classes: the labels that a model returns here may not be all that it has.
        self.outputs, self.input_shape = known.outputs, known.input_shape
        columns: np.ndarray = logits.argmax(1)
        return columns if self.backend.classes is None else self.backend.classes[columns]

    def __call__(self, x: Tensor) -> Tensor:
        """Logits for one batch as a tensor, differentiable if the model has gradients."""
        batch = x if isinstance(x, Tensor | pd.DataFrame) else to_tensor(np.asarray(x))
        with using(self.siblings):
            raw = batch_outputs(self.backend, self.space, batch)
        self.outputs = self.outputs or detect(raw.detach(), self.backend.outputs)
        logits = self.backend.to_logits(raw, self.outputs, self.n_classes)
        self.n_classes = logits.shape[1]
        return logits

    def __repr__(self) -> str:
        return (
            f"Classifier({self.name!r}, {self.framework}, offers {self.access}, "
            f"bounds={self.bounds})"
        )


@contextlib.contextmanager
def borrowing(*models: Any, seed: int) -> Iterator[None]:
    """Seed all randomness for this block, and then put it and the `models` back as they were.

    Within the block, a model keeps its state from pass to pass, as it would in use. Outside one,
    it is put back after each call.
    """
    declared = (each if isinstance(each, Classifier) else Classifier(each) for each in models)
    borrowed = [part for each in declared for part in each.backend.borrowed]
    with seeded(seed), preserved(*borrowed, generators=True):
        yield


def completed(
    classifier: Classifier, x: np.ndarray | pd.DataFrame, fewest_classes: int | None = None
) -> tuple[Classifier, np.ndarray]:
    """A copy of `classifier` with what its answers for `x` show filled in, and those logits.

    They show the kind of `outputs`, `n_classes` and the `input_shape`. Labels show only a lower
    limit on the classes, which is taken as their number if `fewest_classes` is given.
    The copy's backend is on its `device`, or else `device_notes` says why it can't be.
    """
    backend, shape = classifier.backend, tuple(x.shape[1:])
    by_name = isinstance(x, pd.DataFrame) and backend.framework == "scikit-learn"
    if classifier.required_shape not in (None, shape) and not by_name:
        raise refusal(backend, shape, f"It takes records of shape {classifier.required_shape}")
    known, raw = _placed(classifier, x)
    backend = known.backend
    known.outputs = known.outputs or detect(raw, backend.outputs)
    if known.outputs == "labels" and raw.shape[1] == 1 and fewest_classes and not known.n_classes:
        known.n_classes = max(fewest_classes, int(raw.max()) + 1)
    logits = backend.to_logits(raw.double(), known.outputs, known.n_classes)
    known.n_classes, known.input_shape = logits.shape[1], known.required_shape or shape
    return known, logits.double().numpy()


def _placed(classifier: Classifier, x: np.ndarray | pd.DataFrame) -> tuple[Classifier, Tensor]:
    """A copy that runs on its device, or else where the model is, and its outputs for `x`."""

    def on(device: torch.device) -> tuple[Classifier, Tensor]:
        placed = copy.copy(classifier)
        batch_size = placed.batch_size or usual_batch_size(x.shape[1:], device)
        with using(placed.siblings):
            placed.device, placed.backend = device, classifier.backend.on(device)
            return placed, all_outputs(placed.backend, placed.space, x, batch_size, MemoryLimits())

    wanted, own = classifier.device, classifier.backend.own_device
    try:
        return on(wanted)
    except Exception as error:
        if wanted == own or is_mps(own):
            raise
        cause = describe(error.__cause__ or error)
    placed, raw = on(own)  # if this fails too, the device was not at fault
    message = f"The model ran on {own}, because a copy of it failed on {wanted} ({cause})."
    advice = f"Move the model to {wanted} yourself, with every tensor that it uses."
    figures = {"device": str(wanted), "error": cause}
    placed.device_notes += (Diagnostic("device-unused", "note", message, advice, figures),)
    return placed, raw


def _placement(
    backend: Backend, device: str | torch.device | None
) -> tuple[torch.device, tuple[Diagnostic, ...]]:
    """The device for a model, and a note if it is not the one that the user would expect."""
    chosen = pick_device(device, backend.own_device)
    if backend.framework == "pytorch":
        wants_mps = is_mps(backend.own_device if device is None else device)
        return chosen, (_MPS_DECLINED,) if wants_mps and chosen == CPU else ()
    if device is None or (chosen == CPU and not is_mps(device)):
        return CPU, ()
    message = f"The device {device} was not used, because only PyTorch models can be moved."
    return CPU, (Diagnostic("device-unused", "note", message, figures={"device": str(device)}),)


def warn_of_device(classifier: Classifier) -> None:
    """Issue the `device_notes` as warnings, where there is no result that could hold them."""
    for note in classifier.device_notes:
        warnings.warn(f"{classifier.name}: {note}", stacklevel=3)


def running_with(
    classifier: Classifier, device: str | torch.device | None, batch_size: int | None
) -> Classifier:
    """A copy with another device or batch size. None leaves one as it is."""
    changed = copy.copy(classifier)
    if device is not None:
        changed.device, changed.device_notes = _placement(classifier.backend, device)
    changed.batch_size = batch_size or classifier.batch_size
    return changed


def adjusted(classifier: Classifier, **space: Any) -> Classifier:
    """A copy with other bounds, preprocessing or channels_first. None leaves one as it is."""
    given: dict[str, Any] = {
        name: value if name == "channels_first" else read_pair(name, value)
        for name, value in space.items()
        if value is not None
    }
    changed = copy.copy(classifier)
    changed.space = replace(classifier.space, **given)
    return changed


def _optional_count(argument: str, value: int | None, minimum: int) -> int | None:
    return None if value is None else whole_number(argument, value, minimum=minimum)
