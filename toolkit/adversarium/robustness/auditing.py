"""The robustness audit: check the input, let each attack propose, and have the judge decide."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from adversarium.core.arrays import exact_float, to_numpy, to_tensor
from adversarium.core.classifier import Classifier
from adversarium.core.errors import InputError, whole_number
from adversarium.core.frameworks import seeded
from adversarium.core.records import Records, as_records, read_labels
from adversarium.core.registry import ROBUSTNESS, AttackSpec, require_access
from adversarium.core.slicing import Slicing, read_slicing, with_attributes
from adversarium.core.subject import Classes, chance_warnings, examine, numeric
from adversarium.core.threat import BoundThreat, Threat, check_eps
from adversarium.core.tuning import tuned
from adversarium.robustness.judge import FAILED, VOTES, Judge
from adversarium.robustness.result import RobustnessResult
from adversarium.robustness.running import Arena
from adversarium.robustness.table import build_table

DEFAULT_ATTACKS = ("pgd",)
_RANDOMNESS_SAMPLE = 16


def audit(
    model: Any,
    records: Any,
    threat: Threat,
    attacks: AttackSpec | Iterable[AttackSpec] | None = None,
    *,
    targets: Any = None,
    slicing: Slicing | None = None,
    seed: int = 0,
) -> RobustnessResult:
    """Attack each correctly classified record, and verify every example on the original model.

    Args:
        model: A `Classifier` with bounds.
        records: `(x, y)`, `Records`, a data set or a loader.
        threat: What the attacker may change.
        attacks: Specs or functions; each attacks every record. By default, "pgd".
        targets: A class to reach for each record, or one for all. Without it, any wrong class does.
        slicing: The groups to report beside "all".
        seed: Fixes the attacks' randomness, and the model's.
    """
    chosen = ROBUSTNESS.resolve(DEFAULT_ATTACKS if attacks is None else attacks)
    seed = whole_number("seed", seed, minimum=0)
    if not isinstance(threat, Threat):
        raise InputError(f"threat is {threat!r}. Give a Threat, as in Threat('inf', eps=8 / 255).")
    data = as_records(records, "records")
    slicing = read_slicing(slicing, data.attributes)
    with seeded(seed), torch.inference_mode(False):
        classifier, classes = examine(model, records=data)
        require_access(chosen, classifier.access, classifier.framework)
        y = classes.columns(data.y, "records")
        goals = y if targets is None else _read_targets(targets, y, classes)
        clean = exact_float(numeric(data, "records"))
        channels_last = classifier._space.is_channels_last(clean.shape[1:])
        arena = _arena(classifier, data, clean, goals, threat, targets is not None, seed)
        predictions = arena.predictions.numpy()
        outcomes = [arena.run(attack, predictions == y) for attack in chosen]

    facts = pd.DataFrame({"prediction": classes.labels[predictions], "correct": predictions == y})
    if targets is not None:
        facts["target"] = classes.labels[goals]
    blocks = []
    for attack, outcome in zip(chosen, outcomes, strict=True):
        outcome["attacked_prediction"] = classes.labels[outcome["attacked_prediction"].to_numpy()]
        names = pd.DataFrame(
            {"attack": attack.name, "record": np.arange(len(y)), "label": classes.labels[y]}
        )
        blocks.append(with_attributes(pd.concat([names, outcome, facts], axis=1), data.attributes))
    rows = pd.concat(blocks, ignore_index=True)
    attempts = arena.attempts.movedim(1, -1) if channels_last else arena.attempts
    attack_names = [attack.name for attack in chosen]
    return RobustnessResult(
        records=rows,
        table=build_table(rows, attack_names, slicing, threat.eps),
        warnings=[
            *classifier._backend.caveats,
            *chance_warnings(y, predictions, "records"),
            *_warnings(rows, arena.judge),
        ],
        model_name=classifier.name,
        attacks=attack_names,
        slicing=slicing,
        attribute_names=list(data.attributes.columns),
        class_names=classes.names_by_label(),
        seed=seed,
        threat=Threat(threat.norm, threat.eps, threat.queries),
        targeted=targets is not None,
        channels_last=channels_last,
        clean=clean.copy(),
        clean_probabilities=arena.probabilities.numpy(),
        attempts=attempts.contiguous().numpy(),
        attempt_probabilities=arena.attempt_probabilities.numpy(),
    )


def _arena(
    model: Classifier,
    data: Records,
    clean: np.ndarray,
    goals: np.ndarray,
    threat: Threat,
    targeted: bool,
    seed: int,
) -> Arena:
    shape = clean.shape[1:]
    channels_last = model._space.is_channels_last(shape)

    def as_attacks_see(values: np.ndarray) -> Tensor:
        return to_tensor(np.moveaxis(values, -1, -3) if channels_last else values)

    def logits_of(classifier: Classifier) -> Callable[[Tensor], Tensor]:
        if isinstance(data.x, pd.DataFrame) and classifier._backend.takes_frames:
            return lambda x: classifier(pd.DataFrame(to_numpy(x, "x"), columns=data.x.columns))  # type: ignore[arg-type]
        return (lambda x: classifier(x.movedim(1, -1))) if channels_last else classifier

    box = model._space.box(clean, "records")
    check_eps(threat, *box)
    low, high = (as_attacks_see(side.astype(clean.dtype)).to(model.device) for side in box)
    bound = BoundThreat(
        threat.norm, threat.eps, threat.queries, bounds=(low, high), targeted=targeted
    )
    x = as_attacks_see(clean)
    fast = tuned(model, clean)
    batch_size = fast._rows_per_batch(shape)
    judge = Judge(logits_of(model), batch_size, x[:_RANDOMNESS_SAMPLE].to(model.device))
    arena = Arena(
        logits_of(fast), batch_size, model.device, judge, bound, x, to_tensor(goals), seed
    )
    if broken := int(arena.probabilities.isnan().any(1).sum()):
        raise InputError(
            f"model returned NaN for {broken} clean records. Check its weights and the scale of x."
        )
    return arena


def _read_targets(targets: Any, y: np.ndarray, classes: Classes) -> np.ndarray:
    given = to_numpy(targets, "targets")
    goals = classes.columns(
        read_labels(given if given.ndim else np.full(len(y), given), "targets"), "targets"
    )
    if len(goals) != len(y):
        raise InputError(
            f"targets has {len(goals)} classes for {len(y)} records. Give one a record."
        )
    if (same := goals == y).any():
        raise InputError(
            f"targets equals the true label for {same.sum()} records, first for record "
            f"{same.argmax()}. Give those another target, or leave them out."
        )
    return goals


def _warnings(records: pd.DataFrame, judge: Judge) -> list[str]:
    warnings = [
        f"The attack {attack!r} failed on {len(failed):,} records ({failed['reason'].iloc[0]}). "
        "A record on which every attack failed does not count as robust."
        for attack, failed in records[records["status"] == FAILED].groupby("attack", sort=False)
    ]
    if judge.is_random:
        warnings.append(
            f"The model's answers are random, so each was settled by a majority of {VOTES}. "
            "Attacks that don't average over the randomness make such a model look too robust."
        )
    return warnings
