"""Running one membership attack."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from adversarium.core.arrays import to_numpy
from adversarium.core.entries import Attack
from adversarium.core.errors import InputError
from adversarium.membership.references import Matched


@dataclass(frozen=True)
class Known:
    """Records whose membership the attacker is told. They are never the ones being scored."""

    logits: np.ndarray
    y: np.ndarray
    member: np.ndarray


def score(
    attack: Attack,
    logits: np.ndarray,
    y: np.ndarray,
    member: np.ndarray,
    units: np.ndarray | None,
    references: Matched | None,
    distances: Callable[[np.ndarray, str, int], np.ndarray],
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each record's score and fold. An attack that takes `known` scores each half in turn."""
    # Shuffled, so that a record's position doesn't give its membership away.
    order = np.random.default_rng(seed).permutation(len(y))
    folds = np.zeros(len(y), np.int8)
    if attack.takes("known"):
        folds = _halves(order, member, units)
        if not np.bincount(2 * folds + member, minlength=4).all():
            raise InputError(
                f"The attack {attack.name!r} learns from half of each set, and the rows of a unit "
                "stay together. Give more units, or leave that attack out."
            )
    scores = np.empty(len(y))
    for fold in np.unique(folds):
        rows, rest = order[folds[order] == fold], order[folds[order] != fold]
        matched = None if references is None else references.of(rows)
        answer = attack(
            logits[rows],
            y[rows],
            rng=np.random.default_rng([seed, 1]),
            distances=functools.partial(distances, rows),
            known=Known(logits[rest], y[rest], member[rest]),
            references=matched,
        )
        scores[rows] = _checked(to_numpy(answer, attack.name), attack.name, len(rows))
    return scores, folds


def _halves(order: np.ndarray, member: np.ndarray, units: np.ndarray | None) -> np.ndarray:
    """0 or 1 for each row, dealt in turn to each set's rows or, if there are any, to its units."""
    if units is None:
        folds = np.zeros(len(order), np.int8)
        for side in (member, ~member):
            folds[order[side[order]][1::2]] = 1
        return folds
    shuffled = pd.unique(units[order])
    share_of_members = np.bincount(units, member)[shuffled] / np.bincount(units)[shuffled]
    return np.isin(units, shuffled[np.argsort(share_of_members, kind="stable")][1::2]).astype(
        np.int8
    )


def check_needs(
    attacks: list[Attack], member: np.ndarray, has_references: bool, has_inputs: bool
) -> None:
    """Refuse the attacks that can't have what they ask for."""
    for attack in attacks:
        if attack.takes("references") and not has_references:
            lack = "needs reference models. Pass references=train_references(...) to audit"
        elif attack.takes("distances") and not has_inputs:
            lack = "queries the model, so it can't use saved predictions"
        elif attack.takes("known") and np.bincount(member).min() < 2:
            lack = "learns from half of each set. Give at least 2 records in each"
        else:
            continue
        raise InputError(f"The attack {attack.name!r} {lack}.")


def _checked(answer: np.ndarray, name: str, size: int) -> np.ndarray:
    if answer.shape not in ((size,), (size, 1)) or answer.dtype.kind not in "biuf":
        raise InputError(
            f"The attack {name!r} returned {answer.dtype} values of shape {answer.shape}. It must "
            f"return {size} numbers, one a record."
        )
    n_nan = np.isnan(answer).sum()
    if n_nan:
        raise InputError(f"The attack {name!r} returned NaN for {n_nan} records. Score them all.")
    return np.asarray(np.nan_to_num(answer.ravel().astype(float)))
