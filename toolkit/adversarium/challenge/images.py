"""Which images are public, and which are attacked."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from adversarium.challenge import layout
from adversarium.challenge.rules import TARGETED, Rules
from adversarium.core.errors import InputError, unknown
from adversarium.core.records import sampled_rows
from adversarium.datasets.catalogue import CATALOGUE

PUBLIC_IMAGES = 500
Labelled = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Images:
    """The images under attack, with a label and a target each, and those that everyone has."""

    x: np.ndarray
    y: np.ndarray
    targets: np.ndarray
    class_names: list[str]
    public: Labelled

    @property
    def names(self) -> list[str]:
        return [f"{number}.npy" for number in range(len(self.x))]

    def goals(self, track: str) -> np.ndarray:
        return self.targets if track == TARGETED else self.y


def choose_images(rules: Rules, *, rehearsal: bool = False) -> Images:
    """A `rehearsal` attacks public images, so that it gives none of the others away."""
    public, hidden, class_names = split(rules.dataset)
    x, y = public if rehearsal else hidden
    if rules.size > len(x):
        raise InputError(
            f"size is {rules.size:,}, but {rules.dataset} has only {len(x):,} images to attack."
        )
    rows, classes = sampled_rows(len(x), rules.size, rules.seed), np.unique(public[1])
    rng = np.random.default_rng(rules.seed)
    # Only classes with a public image are targets, since a targeted attack needs one to start at.
    targets = np.array([rng.choice(classes[classes != label]) for label in y[rows]])
    return Images(x[rows], y[rows], targets, class_names, public)


def split(dataset: str) -> tuple[Labelled, Labelled, list[str]]:
    """The public images, the others, and the names of the classes."""
    if dataset in CATALOGUE:
        x, y = CATALOGUE[dataset].read("test")
        x, class_names = np.moveaxis(x, 1, -1), list(CATALOGUE[dataset].class_names)
    elif (folder := Path(dataset).expanduser()).is_dir():
        _, x, y = layout.read_folder(folder / layout.LABELS, folder)
        class_names = [str(label) for label in range(y.max() + 1)]
        mixed = np.random.default_rng(0).permutation(len(x))  # listings are often sorted by class
        x, y = x[mixed], y[mixed]
    else:
        raise InputError(f"{unknown('data set', dataset, CATALOGUE)} Or give a folder's path.")
    count, y = min(PUBLIC_IMAGES, len(x) // 2), y.astype(np.int64)
    if len(set(y[:count])) < 2:
        raise InputError(f"The public half of {dataset} has fewer than two classes. Add images.")
    return (x[:count], y[:count]), (x[count:], y[count:]), class_names
