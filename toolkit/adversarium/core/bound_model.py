"""The model as an audit uses it: a classifier bound to records, with nothing left to guess."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from adversarium.core.arrays import to_numpy, to_tensor
from adversarium.core.backends.base import Backend
from adversarium.core.batches import MemoryLimits, is_out_of_memory, usual_batch_size
from adversarium.core.classifier import Classifier, completed
from adversarium.core.diagnostics import Diagnostic
from adversarium.core.errors import InputError, describe
from adversarium.core.forward import all_outputs, batch_outputs
from adversarium.core.gaps import first_gaps
from adversarium.core.records import Records, joined, read_labels, same_shape
from adversarium.core.siblings import using
from adversarium.core.space import InputSpace, Pair

_SAMPLE = 64


@dataclass(frozen=True)
class Classes:
    """For each output column, its label as the records write it, and its name."""

    labels: np.ndarray
    names: list[str]

    def columns(self, labels: np.ndarray, argument: str) -> np.ndarray:
        """The output column of each label."""
        textual = labels.dtype.kind == "U"
        known = self.labels if textual == (self.labels.dtype.kind == "U") else np.array(self.names)
        columns = np.full(len(labels), -1)
        if len(set(known)) == len(known):
            columns = pd.Index(known).get_indexer(pd.Index(labels))
        if (columns < 0).any():
            shown = self.labels.tolist()
            classes = str(shown) if len(shown) <= 12 else f"{shown[0]!r} to {shown[-1]!r}"
            advice = "Correct the labels, or the model"
            if textual:
                advice = "Give class_names= to map text labels"
            elif labels.min() > 0 and np.array_equal(self.labels, np.arange(labels.max())):
                advice = "If the labels count from 1, subtract 1"
            raise InputError(
                f"{argument}: label {labels[columns.argmin()].item()!r} in record "
                f"{columns.argmin()} is out of range; the model's classes are {classes}. {advice}."
            )
        return np.asarray(columns)

    def spelled_like(self, labels: np.ndarray) -> list[str]:
        """Each output column's class, as these `labels` would write it."""
        by_name = labels.dtype.kind == "U" != self.labels.dtype.kind
        return self.names if by_name else [str(label) for label in self.labels]

    def names_by_label(self) -> dict[str, str]:
        return dict(zip(map(str, self.labels), self.names, strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class BoundModel:
    """A model whose layout, classes, kind of output, device and batch size are settled.

    `logits` and `batch_logits` take records as the user holds them. All other methods take tensors
    as attacks see them, which means that images have their channels first.

    Attributes:
        classifier: A private copy of the user's declaration, with what it left out filled in.
        backend: What runs the model. It may hold a faster copy; see `core.optimize`.
        outputs: The kind of output that the model returns, such as "probabilities".
        shape: The shape of one record, in the model's own layout.
        columns: The names of the features, if the records are a DataFrame.
        limits: How far a lack of memory has lowered `batch_size`.
    """

    classifier: Classifier
    name: str
    backend: Backend
    space: InputSpace
    outputs: str
    classes: Classes
    shape: tuple[int, ...]
    columns: pd.Index | None
    device: torch.device
    batch_size: int
    limits: MemoryLimits = field(default_factory=MemoryLimits)

    @property
    def framework(self) -> str:
        return self.backend.framework

    @property
    def access(self) -> str:
        """The most that the model offers: "gradients", "scores" or "labels"."""
        return self.backend.access(self.outputs)

    @property
    def bounds(self) -> Pair | None:
        return self.space.bounds

    @property
    def n_classes(self) -> int:
        return len(self.classes.labels)

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """What the model's answers so far have shown that bears on any audit of it."""
        return (*self.backend.diagnostics, *self.classifier.device_notes, *self.limits.diagnostics)

    @cached_property
    def channels_last(self) -> bool:
        """Whether the records are images with their channels on the last axis.

        An ambiguous shape is refused only here, since most membership attacks need no layout.
        """
        return self.space.is_channels_last(self.shape)

    def to_tensor(self, records: np.ndarray) -> Tensor:
        """Records in the model's layout, as attacks see them."""
        return to_tensor(np.moveaxis(records, -1, -3) if self.channels_last else records)

    def to_array(self, x: Tensor) -> np.ndarray:
        """The inverse of `to_tensor`."""
        return (x.movedim(1, -1) if self.channels_last else x).cpu().contiguous().numpy()

    def logits(self, records: np.ndarray | pd.DataFrame) -> np.ndarray:
        """One row of logits for each record, in float64."""
        with using(self.classifier.siblings):
            raw = all_outputs(self.backend, self.space, records, self.batch_size, self.limits)
        return self.backend.to_logits(raw.double(), self.outputs, self.n_classes).double().numpy()

    def forward(self, x: Tensor) -> Tensor:
        """Logits for one batch, differentiable if the model has gradients."""
        batch: Tensor | pd.DataFrame = x.movedim(1, -1) if self.channels_last else x
        if self.columns is not None and self.backend.takes_frames:
            batch = pd.DataFrame(to_numpy(x, "x"), columns=self.columns)
        return self.batch_logits(batch)

    def batch_logits(self, batch: Tensor | pd.DataFrame) -> Tensor:
        """As `forward`, for a batch that is in the model's own layout already."""
        with using(self.classifier.siblings):
            outputs = batch_outputs(self.backend, self.space, batch)
        return self.backend.to_logits(outputs, self.outputs, self.n_classes)

    def __call__(self, x: Tensor) -> Tensor:
        """As `forward`, for any number of records."""
        if not len(x):  # many models refuse an empty batch
            return x.new_empty(0, self.n_classes)
        kind = "gradients" if x.requires_grad and torch.is_grad_enabled() else "answers"
        parts = self.limits.in_batches(
            kind, len(x), self.batch_size, lambda batch: self.forward(x[batch])
        )
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    @torch.no_grad()
    def safely(self, x: Tensor) -> tuple[Tensor, dict[int, str]]:
        """Logits, with NaN and the error for each row on which the model raises.

        A batch that raises is halved until the rows at fault are alone, so the others go on.
        """
        errors: dict[int, str] = {}

        def answer(batch: slice) -> Tensor:
            rows = x[batch]
            try:
                return self.forward(rows)
            except Exception as error:
                if len(rows) == 1:
                    errors[batch.start] = f"the model raised {describe(error)}"
                    return x.new_full((1, self.n_classes), torch.nan)
                if is_out_of_memory(error):
                    raise
            middle = (batch.start + batch.stop + 1) // 2
            return torch.cat(
                [answer(slice(batch.start, middle)), answer(slice(middle, batch.stop))]
            )

        parts = self.limits.in_batches("answers", len(x), self.batch_size, answer)
        if len(parts) == 1:
            return parts[0], errors
        return torch.cat([x.new_empty(0, self.n_classes), *parts]), errors


def bind(model: Any, sample: int = _SAMPLE, /, **record_sets: Records) -> BoundModel:
    """Check that a model and some sets of records fit together, on a `sample` of each set.

    The keywords are what error messages call the sets. `model` is left as it is.
    """
    classifier = model if isinstance(model, Classifier) else Classifier(model)
    same_shape(**record_sets)
    samples = []
    for name, records in record_sets.items():
        if classifier.bounds is not None:
            classifier.space.box(records.x, name)
        evenly_spaced = np.linspace(0, len(records) - 1, min(sample, len(records))).astype(int)
        samples.append(records[np.union1d(evenly_spaced, first_gaps(records.x))].x)
    sets = record_sets.values()
    names = next((each.class_names for each in sets if each.class_names), None)
    highest_label = max([1, *(int(each.y.max()) for each in sets if each.y.dtype.kind == "i")])
    return bind_to_inputs(classifier, joined(samples), highest_label + 1, names)


def bind_to_inputs(
    classifier: Classifier,
    x: np.ndarray | pd.DataFrame,
    fewest_classes: int = 2,
    class_names: list[str] | None = None,
) -> BoundModel:
    """As `bind`, for inputs without labels, all of which the model is asked about.

    A model that returns only labels, and declares no number of classes, has `fewest_classes`
    unless its answers show more.
    """
    names = class_names or classifier.class_names
    classifier, logits = completed(classifier, x, len(names) if names else fewest_classes)
    n_classes = logits.shape[1]
    if names and len(names) != n_classes:
        raise InputError(
            f"class_names has {len(names)} names, but the model has {n_classes} classes."
        )
    own = classifier.backend.classes
    labels = np.arange(n_classes) if own is None else read_labels(own, "model.classes_")
    assert classifier.outputs is not None
    return BoundModel(
        classifier=classifier,
        name=classifier.name,
        backend=classifier.backend,
        space=classifier.space,
        outputs=classifier.outputs,
        classes=Classes(labels, _class_names(labels, names)),
        shape=tuple(x.shape[1:]),
        columns=x.columns if isinstance(x, pd.DataFrame) else None,
        device=classifier.device,
        batch_size=classifier.batch_size or usual_batch_size(x.shape[1:], classifier.device),
    )


def _class_names(labels: np.ndarray, names: list[str] | None) -> list[str]:
    """A name for each output. Names that are the model's own labels may come in any order."""
    own = [str(label) for label in labels]
    if not names or sorted(names) == sorted(own):
        return own
    spelled = {name.casefold(): name for name in names}
    if sorted(spelled) == sorted(map(str.casefold, own)):
        return [spelled[label.casefold()] for label in own]
    return names
