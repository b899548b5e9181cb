"""What reference models said about each record. The file format is in docs/formats.md."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from adversarium import zoo
from adversarium.core.errors import InputError, describe, whole_number
from adversarium.core.files import write_files
from adversarium.zoo.loading import references_file

FORMAT = "adversarium.references"
FORMAT_VERSION = 1
_ARRAYS = ("fingerprints", "classes", "inside", "log_odds", "rivals")


@dataclass(frozen=True, eq=False, repr=False)
class References:
    """The answers of models that were each trained on a known half of the records.

    Models come in pairs that split the records between them, so with an even number of models,
    every record is inside as many as it is outside. `len` gives the number of models.

    Attributes:
        fingerprints: A hash of each record's content, by which audits find it. They ascend.
        classes: The output column of each record's true class.
        inside: (models, records), whether the model was trained on the record.
        log_odds: (models, records), log(p / (1 - p)) of the true class.
        rivals: (models, records, 3), the three highest other logits minus the true class's.
    """

    fingerprints: np.ndarray
    classes: np.ndarray
    inside: np.ndarray
    log_odds: np.ndarray
    rivals: np.ndarray
    n_classes: int
    seed: int

    def __len__(self) -> int:
        return len(self.inside)

    def __repr__(self) -> str:
        return f"References({len(self)} models, {len(self.fingerprints):,} records)"

    def first(self, n: int) -> "References":
        """The first `n` models."""
        if even_count(n) > len(self):
            raise InputError(f"n is {n}, but there are only {len(self)} references. Train more.")
        return self._without_from(int(n))

    def _without_from(self, n: int) -> "References":
        return replace(
            self, inside=self.inside[:n], log_odds=self.log_odds[:n], rivals=self.rivals[:n]
        )

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. It holds hashes of the records, not the records."""
        header = {
            "format": FORMAT,
            "version": FORMAT_VERSION,
            "n_classes": self.n_classes,
            "seed": self.seed,
        }
        arrays = {name: np.ascontiguousarray(getattr(self, name)) for name in _ARRAYS}
        write_files({Path(path): save(arrays, {"adversarium": json.dumps(header)})})


def load_references(source: str | Path) -> References:
    """The references that ship with a zoo model, or those in a file written by `save`."""
    path = Path(source)
    if source in zoo.names():
        path = references_file(str(source))
        if not path.is_file():
            raise InputError(f"No references ship with {source}. Use train_references.")
    elif not path.is_file():
        raise InputError(f"There is no file {path}, nor a zoo model of that name. Check the path.")
    try:
        with safe_open(path, "np") as file:
            header = json.loads(file.metadata()["adversarium"])
            known = (header["format"], header["version"]) == (FORMAT, FORMAT_VERSION)
            arrays = {name: file.get_tensor(name) for name in _ARRAYS if known}
        found = (
            References(**arrays, n_classes=header["n_classes"], seed=header["seed"])
            if known
            else None
        )
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} holds no references, or is damaged ({describe(error)}). Train them again."
        ) from error
    if found is None:
        raise InputError(f"{path} has format version {header['version']!r}. Upgrade Adversarium.")
    shapes = {found.inside.shape, found.log_odds.shape, found.rivals.shape[:2]}
    if shapes != {(len(found), len(found.fingerprints))} or not np.isfinite(found.log_odds).all():
        raise InputError(f"{path} is damaged: its arrays don't fit together. Train them again.")
    return found


def even_count(n: int) -> int:
    """`n`, if that many models can give each record equal counts inside and outside."""
    if whole_number("n, the number of references,", n, minimum=2) % 2:
        raise InputError(
            f"n is {n}. Use an even number of references, so that half see each record."
        )
    return int(n)
