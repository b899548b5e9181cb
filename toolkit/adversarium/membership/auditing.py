"""The membership audit: query the model once, score each record, and measure."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from adversarium.core.arrays import to_numpy
from adversarium.core.errors import InputError, whole_number
from adversarium.core.frameworks import seeded
from adversarium.core.records import Records, as_records
from adversarium.core.registry import MEMBERSHIP, Attack, AttackSpec, require_access
from adversarium.core.slicing import Slicing, read_slicing, with_attributes
from adversarium.core.subject import chance_warnings, examine
from adversarium.core.tuning import tuned
from adversarium.membership import confounds
from adversarium.membership.result import MembershipResult
from adversarium.membership.table import build_table

DEFAULT_ATTACKS = ("rule", "loss", "confidence", "entropy", "modified_entropy")


def audit(
    model: Any,
    members: Any,
    non_members: Any,
    *,
    attacks: AttackSpec | Iterable[AttackSpec] | None = None,
    slicing: Slicing | None = None,
    seed: int = 0,
) -> MembershipResult:
    """Measure how well attacks tell the model's training records from others.

    Args:
        model: A `Classifier`, or anything that it wraps.
        members: Records on which the model was trained: `(x, y)`, `Records`, a data set or loader.
        non_members: Records from the same source on which it was not.
        attacks: Specs or functions. By default, the threshold attacks that the model allows.
        slicing: The groups to report beside "all".
        seed: Fixes the folds on which thresholds are chosen, and any randomness in the model.
    """
    chosen = MEMBERSHIP.resolve(DEFAULT_ATTACKS if attacks is None else attacks)
    seed = whole_number("seed", seed, minimum=0)
    sets = {
        "members": as_records(members, "members"),
        "non_members": as_records(non_members, "non_members"),
    }
    attributes = _shared_attributes(*sets.values())
    slicing = read_slicing(slicing, attributes)
    with seeded(seed):
        classifier, classes = examine(model, **sets)
        y = np.concatenate([classes.columns(records.y, name) for name, records in sets.items()])
        if attacks is None:
            chosen = [attack for attack in chosen if attack.runs_with(classifier.access)]
        require_access(chosen, classifier.access, classifier.framework)
        fast = tuned(classifier, sets["members"].x)
        logits = np.concatenate([fast.logits(records.x) for records in sets.values()])

    sizes = [len(records) for records in sets.values()]
    predictions = logits.argmax(1)
    facts = pd.DataFrame(
        {
            "record": np.concatenate([np.arange(size) for size in sizes]),
            "member": np.repeat([True, False], sizes),
            "label": classes.labels[y],
            "prediction": classes.labels[predictions],
            "correct": predictions == y,
        }
    )
    blocks = [
        facts.assign(attack=attack.name, score=_scores(attack, logits, y, seed))
        for attack in chosen
    ]
    columns = ["attack", "record", "member", "label", "score", "prediction", "correct"]
    records = pd.concat(
        [with_attributes(block[columns], attributes) for block in blocks], ignore_index=True
    )
    names = [attack.name for attack in chosen]
    return MembershipResult(
        records=records,
        table=build_table(records, names, slicing, seed),
        warnings=[
            *chance_warnings(y[: sizes[0]], predictions[: sizes[0]], "members"),
            *confounds.overlap_warnings(*sets.values()),
            *confounds.shift_warnings(sets["members"], sets["non_members"], seed),
        ],
        model_name=classifier.name,
        attacks=names,
        slicing=slicing,
        attribute_names=list(attributes.columns),
        class_names=classes.names_by_label(),
        seed=seed,
    )


def _shared_attributes(members: Records, non_members: Records) -> pd.DataFrame:
    both = pd.concat([members.attributes, non_members.attributes], join="inner", ignore_index=True)
    return both.reindex(pd.RangeIndex(len(members) + len(non_members)))


def _scores(attack: Attack, logits: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    # Shuffled, so that an attack can't learn membership from a record's position.
    order = np.random.default_rng(seed).permutation(len(y))
    answer = to_numpy(
        attack(logits[order], y[order], rng=np.random.default_rng([seed, 1])), attack.name
    )
    if answer.shape not in ((len(y),), (len(y), 1)) or answer.dtype.kind not in "biuf":
        raise InputError(
            f"The attack {attack.name!r} returned {answer.dtype} values of shape {answer.shape}. "
            f"It must return {len(y)} numbers, one a record."
        )
    if np.isnan(answer).any():
        raise InputError(
            f"The attack {attack.name!r} returned NaN for {np.isnan(answer).sum()} records. It "
            "must score all."
        )
    scores = np.empty(len(y))
    scores[order] = np.nan_to_num(answer.ravel().astype(float))
    return scores
