"""An evasion problem: a model, records, a threat and a goal for each record."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from adversarium.core.arrays import exact_float, to_numpy, to_tensor
from adversarium.core.bound_model import BoundModel, Classes
from adversarium.core.coded_model import coded, coding_for
from adversarium.core.entries import Attack, require_access
from adversarium.core.errors import InputError
from adversarium.core.evasion.binding import bind_threat
from adversarium.core.evasion.starts import Starts, read_starts
from adversarium.core.evasion.voting import Prediction, answers_randomly, predict
from adversarium.core.gaps import has_gaps
from adversarium.core.optimize import in_memory_order_of, optimized
from adversarium.core.records import Records, numeric, read_labels, text_columns
from adversarium.core.threat import BoundThreat, Threat

FEWEST_PASSES = 20  # what the shortest of the usual attacks spends on a record
NO_SMALL_TOKEN_CHANGES = (
    "the inputs are integer tokens, and a nearby number stands for an unrelated token, so no "
    "perturbation is small. Attacks that replace words are not included."
)


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """What `run` attacks and `verify` checks. `make_problem` builds one from the user's arguments.

    Attributes:
        model: What attacks query. It may be a faster copy of `original`.
        original: The user's own model, on which every adversarial example is verified.
        x: The records, on the CPU. Images have their channels first.
        y: The true class of each record, as an output column.
        goals: What attacks are given as `y`: the true classes, or the targets.
        starts: Where decision-based attacks begin.
        is_random: Whether the model's answers vary, so that a majority vote must settle them.
        surrogates: The attacker's own models, for the attacks that ask for them.
        table: The records as the user gave them, if that was as a DataFrame.
    """

    model: BoundModel
    original: BoundModel
    threat: BoundThreat
    x: Tensor
    y: Tensor
    goals: Tensor
    starts: Starts
    seed: int
    is_random: bool = False
    surrogates: Any = None
    table: pd.DataFrame | None = None

    @cached_property
    def clean(self) -> Prediction:
        """The model's answers for the records themselves, which the faster copy may give."""
        labels, probabilities, errors = predict(self.model, self.x, self.is_random)
        broken = int(probabilities.isnan().any(1).sum())
        if broken:
            cause = next(iter(errors.values()), "it returned NaN")
            raise InputError(
                f"model fails on {broken} clean records: {cause}. Check its weights and the scale "
                "of x."
            )
        return Prediction(labels, probabilities, errors)

    @property
    def correct(self) -> np.ndarray:
        """Which records the model gets right. Only those are worth attacking."""
        return (self.clean.labels == self.y).numpy()

    def subset(self, rows: np.ndarray) -> "Problem":
        """The problem for some of the records. All records serve as its starting points."""
        starts = Starts(self.x, self.y)
        parts: dict[str, Any] = {"x": self.x[rows], "y": self.y[rows], "goals": self.goals[rows]}
        table = None if self.table is None else self.table.iloc[rows]
        return replace(self, starts=starts, table=table, **parts)

    def against(self, model: BoundModel) -> "Problem":
        """The same records, threat and goals, for another model of the same task."""
        return replace(self, model=model, original=model, is_random=answers_randomly(model, self.x))


def make_problem(
    model: BoundModel,
    records: Records,
    threat: Threat,
    *,
    targets: Any = None,
    starts: Any = None,
    seed: int = 0,
    optimize: bool = True,
) -> Problem:
    """Check the user's arguments, which are those of `robustness.audit`, and build the problem.

    Without `optimize` no faster copy is made, which suits a model that is asked only a few times.
    """
    y = model.classes.columns(records.y, "records")
    goals = y if targets is None else read_targets(targets, y, model.classes)
    model, values = _encoded(model, records, threat)
    x = model.to_tensor(values)
    bound_threat = bind_threat(threat, model, values, targeted=targets is not None)
    origins = Starts(x, to_tensor(y)) if starts is None else read_starts(starts, model, values)
    fast = optimized(model, values, FEWEST_PASSES) if optimize else model
    original = in_memory_order_of(fast, model)
    is_random = answers_randomly(original, x)
    labels = to_tensor(y), to_tensor(goals)
    table = records.x if isinstance(records.x, pd.DataFrame) else None
    return Problem(fast, original, bound_threat, x, *labels, origins, seed, is_random, table=table)


def _encoded(model: BoundModel, records: Records, threat: Threat) -> tuple[BoundModel, np.ndarray]:
    """The model and the records as numbers. A table is encoded if it can't be attacked as it is."""
    x = records.x
    if takes_tokens(model, x):
        raise InputError(f"Robustness can't be tested: {NO_SMALL_TOKEN_CHANGES}")
    lacks_bounds = isinstance(x, pd.DataFrame) and model.bounds is None
    is_table = x.ndim == 2 and model.backend.coding is None
    if is_table and (threat.norm == "0" or lacks_bounds or text_columns(x) or has_gaps(x)):
        coding = coding_for(model, x)
        return coded(model, coding), coding.encode(x)
    return model, exact_float(numeric(records, "records"))


def takes_tokens(model: BoundModel, x: np.ndarray | pd.DataFrame) -> bool:
    """Whether the records are whole numbers that the model looks up in an embedding."""
    is_integer = isinstance(x, np.ndarray) and x.dtype.kind in "iu"
    return model.backend.has_embedding and is_integer and x.ndim < 4


def check_attacks(
    attacks: Iterable[Attack], model: BoundModel, norm: str, *, has_surrogates: bool = False
) -> None:
    """Refuse the attacks that don't suit the model, the norm or the shape of the records."""
    for attack in attacks:
        require_access([attack], model.access, model.framework)
        if attack.takes("surrogates") and not has_surrogates:
            raise InputError(
                f"The attack {attack.name!r} works on the attacker's own models. Pass them to "
                "robustness.audit as surrogates=[...]; elsewhere, choose another attack."
            )
        if norm not in attack.norms:
            norms = " or ".join(map(repr, attack.norms))
            raise InputError(
                f"The attack {attack.name!r} works in the {norms} norm only. Change "
                "the norm, or the attack."
            )
        if attack.images and len(model.shape) != 3:
            raise InputError(
                f"The attack {attack.name!r} needs images with a channel axis, but the records "
                f"have shape {model.shape}. Choose one that needs no image geometry, such as "
                "'hop_skip_jump'."
            )


def read_targets(targets: Any, y: np.ndarray, classes: Classes) -> np.ndarray:
    """The output column that each record is to reach."""
    given = to_numpy(targets, "targets")
    labels = read_labels(given if given.ndim else np.full(len(y), given), "targets")
    goals = classes.columns(labels, "targets")
    if len(goals) != len(y):
        raise InputError(
            f"targets has {len(goals)} classes for {len(y)} records. Give one a record."
        )
    same = goals == y
    if same.any():
        raise InputError(
            f"targets equals the true label for {same.sum()} records, first for record "
            f"{same.argmax()}. Give those another target, or leave them out."
        )
    return goals
