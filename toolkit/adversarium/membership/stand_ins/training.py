"""Choosing stand-ins that suit the records and a budget, and training them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from adversarium.core.bound_model import BoundModel
from adversarium.core.classifier import borrowing
from adversarium.core.devices import CPU
from adversarium.core.frameworks import seeded
from adversarium.core.optimize import optimized
from adversarium.core.records import Records
from adversarium.core.runtime.progress import progress_bar
from adversarium.membership import signals
from adversarium.membership.references import StandIns, fingerprints
from adversarium.membership.stand_ins import features
from adversarium.membership.stand_ins.learners import BoostedTrees, Fit, Learner, Network
from adversarium.membership.training import half_of, seed_of

_FEWEST_PASSES = 5
_MOST_BOOSTED_CLASSES, _MOST_BOOSTED_COLUMNS = 20, 500  # the columns count once for each tree
_SAMPLE = 1000  # of each set, to see how closely the model fits and how confident it is
Prepare = Callable[[Sequence[Any]], np.ndarray]


@dataclass(frozen=True)
class StandInPlan:
    """`n` models of at most `passes` each, whose `cost` is at most so many seconds on one core."""

    learner: Learner
    prepare: Prepare
    n: int
    passes: int
    cost: float


def plan_stand_ins(
    model: BoundModel, n_records: int, most: int, budget: float, device: torch.device = CPU
) -> StandInPlan | None:
    """As many pairs as the `budget` covers, up to `most` models, for so many records in all.

    If it covers no pair, one pair is trained for fewer passes. None means that even those would
    be too few. Networks are trained on `device`.
    """
    learner, prepare = _choose(model, device)
    half = math.ceil(n_records / 2)
    cost_of_pass = learner.cost_of_pass(half)
    affordable = int(budget / cost_of_pass)
    passes = min(learner.usual_passes(half), affordable // 2)
    if passes < _FEWEST_PASSES:
        return None
    n = min(most, affordable // passes) // 2 * 2
    return StandInPlan(learner, prepare, n, passes, n * passes * cost_of_pass)


def _choose(model: BoundModel, device: torch.device) -> tuple[Learner, Prepare]:
    if getattr(model.backend, "has_embedding", False) and len(model.shape) == 1:
        return Network((features.TOKEN_BUCKETS,), model.n_classes, device), features.tokens
    if image := features.shrunk_shape(model.shape):
        return Network(image, model.n_classes, device), features.images
    trees = BoostedTrees(math.prod(model.shape), model.n_classes)
    is_narrow = trees.n_columns * trees.trees_per_pass <= _MOST_BOOSTED_COLUMNS
    if is_narrow and model.n_classes <= _MOST_BOOSTED_CLASSES:
        return trees, features.table
    return Network((trees.n_columns,), model.n_classes, device), features.table


def train_stand_ins(
    plan: StandInPlan, model: BoundModel, members: Records, non_members: Records, seed: int
) -> StandIns:
    """Train each on a half of all the records, until it fits them as `model` fits its members.

    Its logits are then scaled to be as large as the model's, since LiRA compares their values.
    The stand-ins learn nothing else of the model, and nothing of which set a record is in.
    """
    goal, confidence = _measure(model, members, non_members, seed)
    sets = members, non_members
    x = plan.prepare([each.x for each in sets])
    y = np.concatenate([model.classes.columns(each.y, "records") for each in sets])
    # As in `train_references`, duplicates share a half, and rows are in the fingerprints' order.
    hashes = np.concatenate([fingerprints(each) for each in sets])
    keys, distinct, key_of = np.unique(hashes, return_index=True, return_inverse=True)
    rows, classes = np.argsort(key_of, kind="stable"), y[distinct]
    inside = np.stack([half_of(classes, seed, number) for number in range(plan.n)])
    log_odds, rivals = [], []
    with progress_bar(plan.n, "stand-ins", "model") as bar:
        for number in range(plan.n):
            half = rows[inside[number, key_of[rows]]]
            with seeded(seed_of(seed, number)):
                predict = plan.learner.train(x[half], y[half], goal, plan.passes)
            logits = predict(x[distinct])
            if not np.isfinite(logits).all():
                raise FloatingPointError("a stand-in's training diverged")
            own_confidence = _confidence(logits, classes)
            if confidence and own_confidence:
                logits *= confidence / own_confidence
            log_odds.append(signals.log_odds(logits, classes).astype(np.float32))
            rivals.append(signals.rivals(logits, classes))
            bar.update()
    answers = np.stack(log_odds), np.stack(rivals)
    return StandIns(keys, classes.astype(np.int32), inside, *answers, model.n_classes, seed)


def _measure(
    model: BoundModel, members: Records, non_members: Records, seed: int
) -> tuple[Fit, float]:
    """The model's fit to its members, and its confidence on both sets."""
    samples = members.sample(_SAMPLE, seed), non_members.sample(_SAMPLE, seed)
    y = [model.classes.columns(each.y, "records") for each in samples]
    with borrowing(model.classifier, seed=seed):
        fast = optimized(model, samples[0].x)
        logits = [fast.logits(each.x) for each in samples]
    return Fit.of(logits[0], y[0]), _confidence(np.concatenate(logits), np.concatenate(y))


def _confidence(logits: np.ndarray, y: np.ndarray) -> float:
    """The median distance between the true class's logit and the highest other one."""
    return float(np.median(np.abs(signals.rivals(logits, y)[:, 0].astype(float))))
