"""The data sets that load by name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from adversarium.core.errors import unknown
from adversarium.core.records import Records

EMBEDDED = Path(__file__).parent / "embedded" / "fashion-small.npz"
FASHION_CLASSES = (
    "T-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle boot",
)


@dataclass(frozen=True)
class DataSet:
    description: str
    class_names: tuple[str, ...]
    read: Callable[[str], tuple[np.ndarray, np.ndarray]]  # split -> bytes (n, c, h, w), labels


def _read_embedded(split: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(EMBEDDED) as arrays:
        return arrays[f"x_{split}"], arrays[f"y_{split}"]


CATALOGUE = {
    "fashion-small": DataSet(
        "Fashion-MNIST's first 10,000 training and 2,000 test images (Zalando Research, MIT); "
        "built in",
        FASHION_CLASSES,
        _read_embedded,
    ),
}


def names() -> list[str]:
    """The names that `load` takes."""
    return list(CATALOGUE)


def load(name: str, split: str = "train", *, channels_first: bool = True) -> Records:
    """The "train" or "test" split of a data set, as float32 images in [0, 1]."""
    return load_rows(name, split, slice(None), channels_first)


def load_rows(name: str, split: str, rows: np.ndarray | slice, channels_first: bool) -> Records:
    """Some rows of a split. Choosing them before the conversion to floats saves memory."""
    if name not in CATALOGUE:
        raise unknown("data set", name, CATALOGUE)
    if split not in ("train", "test"):
        raise unknown("split", split, ("train", "test"))
    images, labels = CATALOGUE[name].read(split)
    x = (images[rows] if channels_first else np.moveaxis(images[rows], 1, -1)).astype(
        np.float32, order="C"
    )
    x /= 255
    return Records(x, labels[rows], class_names=CATALOGUE[name].class_names)
