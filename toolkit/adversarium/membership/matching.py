"""Finding the audited records among the references, and refusing references that don't fit."""

from dataclasses import dataclass

import numpy as np

from adversarium.core.errors import InputError
from adversarium.core.records import Records
from adversarium.membership import features
from adversarium.membership.fingerprints import fingerprints, other_roundings
from adversarium.membership.references import References

_ACCURACY_GAP = 0.1
_ENOUGH_RECORDS = 200


@dataclass(frozen=True)
class Matched:
    """The `references` argument of an attack. `rows` places each audited record in `whole`."""

    whole: References
    rows: np.ndarray

    @property
    def log_odds(self) -> np.ndarray:
        """(models, audited records): each reference's log-odds of the true class."""
        return self.whole.log_odds[:, self.rows]

    @property
    def inside(self) -> np.ndarray:
        """(models, audited records): whether the reference was trained on the record."""
        return self.whole.inside[:, self.rows]


def match(
    references: References, sets: dict[str, Records], keys: dict[str, np.ndarray], n_classes: int
) -> Matched:
    """Look up each named set of records by its fingerprints."""
    if not isinstance(references, References):
        raise InputError(
            f"references is a {type(references).__name__}. Give what train_references or "
            "load_references returns."
        )
    if len(references) < 2:
        raise InputError(
            f"references has {len(references)} models, which is too few. Train at least 2."
        )
    if references.n_classes != n_classes:
        raise InputError(
            f"references have {references.n_classes} classes and the model has {n_classes}. Train "
            "them with its recipe."
        )
    found = []
    for name, own in keys.items():
        rows = _look_up(references, own)
        for rounded in other_roundings(sets[name]) if (rows < 0).any() else ():
            rows = np.where(rows < 0, _look_up(references, fingerprints(rounded)), rows)
        if (missing := rows < 0).any():
            raise InputError(
                f"references are stale or for other data: they lack {missing.sum():,} of the "
                f"{len(own):,} {name}, first record "
                f"{missing.argmax()}. Records are matched by their values and label, so give them "
                "as they were, or train new references."
            )
        found.append(rows)
    return Matched(references, np.concatenate(found))


def _look_up(references: References, keys: np.ndarray) -> np.ndarray:
    """The row of each key, or -1."""
    known = references.fingerprints
    rows = np.searchsorted(known, keys).clip(max=len(known) - 1)
    return np.where(known[rows] == keys, rows, -1)


def recipe_warnings(
    matched: Matched, logits: np.ndarray, y: np.ndarray, member: np.ndarray
) -> list[str]:
    """Refuse a reference that is the audited model, and warn of references that are unlike it."""
    own = features.log_odds(logits, y)
    for number, row in enumerate(matched.whole.log_odds, start=1):
        if len(y) >= 10 and features.same_answers(own, row[matched.rows]):
            raise InputError(
                f"Reference {number} answers exactly as the audited model, so it is that model "
                "itself. "
                "Start again without the checkpoint. The training function must build and train "
                "a new one, and leave the audited one alone."
            )
    right, inside = matched.whole.rivals[:, :, 0][:, matched.rows] < 0, matched.inside
    for name, side, seen in (("seen", member, inside), ("unseen", ~member, ~inside)):
        theirs, ours = right[seen].mean(), (logits.argmax(1) == y)[side].mean()
        if side.sum() >= _ENOUGH_RECORDS and abs(theirs - ours) > _ACCURACY_GAP:
            return [
                f"On {name} records the references are right {theirs:.0%} of the time, and the "
                f"model {ours:.0%}. They seem to follow another recipe, which weakens the attacks "
                "that use them."
            ]
    return []
