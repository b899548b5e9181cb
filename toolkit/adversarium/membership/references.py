"""Reference (shadow) models' answers: storing them, and finding the audited records among them.

docs/formats.md describes the file.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from adversarium import zoo
from adversarium.core.errors import InputError, describe, whole_number
from adversarium.core.files import write_files
from adversarium.core.paths import user_path
from adversarium.core.records import Records, as_records
from adversarium.membership.augmentation import Augmentation
from adversarium.zoo.loading import references_file

_FORMAT = {"format": "adversarium.references", "version": 1}
_ARRAYS = ("fingerprints", "classes", "inside", "log_odds", "rivals")
_FEWEST_TO_COMPARE = 10  # two models may agree on fewer records by chance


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
        n_classes: How many classes the models have.
        seed: The seed that `train_references` was given.
        augmentation: The flipped and shifted copies about which the models were asked too.
        augmented_odds: (models, records, copies), the log-odds for those. None without any.
    """

    fingerprints: np.ndarray
    classes: np.ndarray
    inside: np.ndarray
    log_odds: np.ndarray
    rivals: np.ndarray
    n_classes: int
    seed: int
    augmentation: Augmentation = field(default_factory=Augmentation)
    augmented_odds: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.inside)

    def __repr__(self) -> str:
        return f"References({len(self)} models, {len(self.fingerprints):,} records)"

    def first(self, n: int) -> "References":
        """The first `n` models."""
        if even_count(n) > len(self):
            raise InputError(f"n is {n}, but there are only {len(self)} references. Train more.")
        return truncated(self, int(n))

    def matched(self, members: Any, non_members: Any) -> "Matched":
        """The answers for these records: `log_odds` and `inside`, with the members' columns first.

        It is what an attack is given as `references`, for computing a score outside an audit.
        """
        given = {"members": members, "non_members": non_members}
        sets = {name: as_records(records, name) for name, records in given.items()}
        return match(self, sets, self.n_classes)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. It holds hashes of the records, not the records."""
        header = _FORMAT | {"n_classes": self.n_classes, "seed": self.seed}
        arrays = {name: np.ascontiguousarray(getattr(self, name)) for name in _ARRAYS}
        if self.augmented_odds is not None:
            header["augmentation"] = asdict(self.augmentation)
            arrays["augmented_odds"] = np.ascontiguousarray(self.augmented_odds)
        write_files({user_path(path): save(arrays, {"adversarium": json.dumps(header)})})


class StandIns(References):
    """The answers of generic models, which do not claim to follow the audited model's recipe."""


@dataclass(frozen=True)
class Matched:
    """The `references` argument of an attack.

    Attributes:
        rows: The place of each audited record in `whole`.
        audited_odds: (audited records, copies), the audited model's log-odds for the augmented
            copies, if the references have any.
    """

    whole: References
    rows: np.ndarray
    audited_odds: np.ndarray | None = None

    def of(self, rows: np.ndarray) -> "Matched":
        """The same for some of the audited records."""
        odds = None if self.audited_odds is None else self.audited_odds[rows]
        return Matched(self.whole, self.rows[rows], odds)

    def queries(
        self, log_odds: np.ndarray, augmented: bool
    ) -> Iterator[tuple[np.ndarray, "Matched"]]:
        """The audited model's `log_odds` with the references', and then those for each copy."""
        yield log_odds, self
        theirs = self.whole.augmented_odds
        if augmented and theirs is not None and self.audited_odds is not None:
            for copy, odds in enumerate(self.audited_odds.T):
                whole = replace(self.whole, log_odds=theirs[..., copy])
                yield odds.astype(float), Matched(whole, self.rows)

    @property
    def log_odds(self) -> np.ndarray:
        """(models, audited records): each reference's log-odds of the true class."""
        return self.whole.log_odds[:, self.rows]

    @property
    def inside(self) -> np.ndarray:
        """(models, audited records): whether the reference was trained on the record."""
        return self.whole.inside[:, self.rows]


def load_references(source: str | Path) -> References:
    """The references that ship with a zoo model, or those in a file written by `save`."""
    path = user_path(source)
    if source in zoo.names():
        path = references_file(str(source))
        if not path.is_file():
            raise InputError(f"No references ship with {source}. Use train_references.")
    elif not path.is_file():
        raise InputError(f"There is no file {path}, nor a zoo model of that name. Check the path.")
    found = None
    try:
        with safe_open(path, "np") as file:
            header = json.loads(file.metadata()["adversarium"])
            if {key: header[key] for key in _FORMAT} == _FORMAT:
                arrays = {name: file.get_tensor(name) for name in _ARRAYS}
                found = References(**arrays, n_classes=header["n_classes"], seed=header["seed"])
                if "augmentation" in header:
                    augmentation = Augmentation(**header["augmentation"])
                    odds = file.get_tensor("augmented_odds")
                    found = replace(found, augmentation=augmentation, augmented_odds=odds)
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{path} holds no references, or is damaged ({describe(error)}). Train them again."
        ) from error
    if found is None:
        raise InputError(f"{path} has format version {header['version']!r}. Upgrade Adversarium.")
    shapes = {found.inside.shape, found.log_odds.shape, found.rivals.shape[:2]}
    fits = shapes == {(len(found), len(found.fingerprints))} and np.isfinite(found.log_odds).all()
    if found.augmented_odds is not None:
        shape = (*found.log_odds.shape, len(found.augmentation.copies))
        fits = fits and found.augmented_odds.shape == shape
        fits = fits and np.isfinite(found.augmented_odds).all()
    if not fits:
        raise InputError(f"{path} is damaged: its arrays don't fit together. Train them again.")
    return found


def even_count(n: int) -> int:
    """`n`, if that many models can give each record equal counts inside and outside."""
    if whole_number("n, the number of references,", n, minimum=2) % 2:
        raise InputError(f"n is {n}. Use an even number of references, as they come in pairs.")
    return int(n)


def truncated(whole: References, n: int) -> References:
    """The first `n` models. Unlike for `References.first`, `n` may be odd or 0."""
    return replace(whole, **{name: array[:n] for name, array in by_model(whole).items()})


def by_model(references: References) -> dict[str, Any]:
    """The arrays that have a row for each model."""
    names = ("inside", "log_odds", "rivals", "augmented_odds")
    arrays = {name: getattr(references, name) for name in names}
    return {name: array for name, array in arrays.items() if array is not None}


def match(references: References, sets: dict[str, Records], n_classes: int) -> Matched:
    """Find each named set of records among the references."""
    if not isinstance(references, References):
        raise InputError(
            f"references is a {type(references).__name__}. Give what train_references or "
            "load_references returns."
        )
    if len(references) < 2:
        raise InputError(f"references has too few models ({len(references)}). Train at least 2.")
    if references.n_classes != n_classes:
        raise InputError(
            f"references have {references.n_classes} classes and the model has {n_classes}. Train "
            "them with its recipe."
        )
    found = []
    for name, records in sets.items():
        rows = _look_up(references, fingerprints(records))
        if (rows < 0).any():
            for form in _other_forms(records):
                rows = np.where(rows < 0, _look_up(references, fingerprints(form)), rows)
        missing = np.flatnonzero(rows < 0)
        if len(missing):
            raise InputError(
                f"references are stale or for other data: they lack {len(missing):,} of the "
                f"{len(rows):,} {name}, first record {missing[0]}. Records are matched by their "
                "values and label, so give them as they were, or train new references."
            )
        found.append(rows)
    return Matched(references, np.concatenate(found))


def refuse_audited_model(references: Matched, log_odds: np.ndarray) -> None:
    """Refuse the references if one of them is the audited model, which gave these `log_odds`."""
    if isinstance(references.whole, StandIns):  # on very simple data, one may answer alike
        return
    for number, row in enumerate(references.whole.log_odds, start=1):
        if len(log_odds) >= _FEWEST_TO_COMPARE and same_answers(log_odds, row[references.rows]):
            raise InputError(
                f"Reference {number} answers exactly as the audited model, so it is that model "
                "itself. Start again without the checkpoint. The training function must build and "
                "train a new one, and leave the audited one alone."
            )


def same_answers(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two rows of log-odds come from one model, up to rounding."""
    return bool(np.abs(a - b).max() <= 1e-4 * np.abs(a).max())


def _look_up(references: References, keys: np.ndarray) -> np.ndarray:
    """The row of each key, or -1."""
    known = references.fingerprints
    rows = np.searchsorted(known, keys).clip(max=len(known) - 1)
    return np.where(known[rows] == keys, rows, -1)


def fingerprints(records: Records) -> np.ndarray:
    """A 64-bit hash of each record's values and label, whatever the dtype or channel layout."""
    # Saved references need these hashes to stay as they are.
    digests = (
        hashlib.blake2b(values + str(label).encode(), digest_size=8).digest()
        for values, label in zip(_row_bytes(records.x), records.y, strict=True)
    )
    return np.frombuffer(b"".join(digests), "<u8")


def _other_forms(records: Records) -> Iterator[Records]:
    """The same records as the references may have seen them: rounded otherwise, or with names."""
    yield from _other_roundings(records)
    names = records.class_names
    if names and np.isin(records.y, range(len(names))).all():
        named = Records(records.x, np.array(names)[records.y])
        yield named
        yield from _other_roundings(named)


def _other_roundings(records: Records) -> Iterator[Records]:
    """Images that were made from bytes, as x / 255 and as x * (1 / 255) round them."""
    if isinstance(records.x, np.ndarray) and records.x.dtype.kind == "f":
        levels = np.round(records.x * 255).astype(np.float32)
        if np.abs(records.x * 255 - levels).max() < 1e-3:
            yield Records(levels / np.float32(255), records.y)
            yield Records(levels * np.float32(1 / 255), records.y)


def _row_bytes(x: np.ndarray | pd.DataFrame) -> Iterator[bytes]:
    if isinstance(x, pd.DataFrame):
        numbers = _row_bytes(x.select_dtypes(["number", "bool"]).astype(float).to_numpy())
        text = x.select_dtypes(exclude=["number", "bool"]).to_numpy(object)
        text = np.where(pd.isna(text), np.nan, text)  # None, NA and NaN are the same gap
        rows = zip(numbers, text, strict=True)
        return (values + "\0".join(map(str, words)).encode() for values, words in rows)
    # The model's layout plays no part: a record must have one hash for every model that sees it.
    if x.ndim == 4 and x.shape[3] < x.shape[1]:
        x = np.moveaxis(x, 3, 1)
    # Adding 0 turns -0.0 into 0.0. NaN has several bit patterns too.
    values = (row.astype("<f4") + np.float32(0) for row in x)
    return (np.where(np.isnan(row), np.float32("nan"), row).tobytes() for row in values)
