"""Matching the labels in a file with a model's classes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from adversarium.datasets.readers.cells import TRUTH


def match_labels(labels: np.ndarray, classes: Sequence[object]) -> np.ndarray:
    """The position of each label among `classes`, or -1.

    Letter case may differ, and yes and no stand for 1 and 0, unless that makes two classes alike.
    """
    codes, values = pd.factorize(labels)
    positions = np.full(len(values), -1)
    for spelling in (str, _folded, _truth)[: 3 if len(classes) == 2 else 2]:
        spelled = [spelling(each) for each in classes]
        counts = Counter(spelled)
        known = {name: place for place, name in enumerate(spelled) if counts[name] == 1}
        found = [known.get(spelling(value), -1) for value in values]
        positions = np.where(positions < 0, found, positions)
    return np.asarray(positions[codes])


def _folded(label: object) -> str:
    return " ".join(str(label).casefold().replace("_", " ").split())


def _truth(label: object) -> str:
    return str(TRUTH.get(_folded(label), label))
