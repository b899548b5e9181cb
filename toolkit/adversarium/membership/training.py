"""Training reference models with the user's own training function."""

import contextlib
import functools
import tempfile
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from adversarium.core.bound_model import bind
from adversarium.core.classifier import warn_of_device
from adversarium.core.errors import InputError, describe, whole_number
from adversarium.core.frameworks import seeded
from adversarium.core.optimize import optimized
from adversarium.core.paths import user_path
from adversarium.core.records import Records, as_records, pooled, same_shape
from adversarium.core.runtime.executors import portable
from adversarium.core.runtime.progress import progress_bar
from adversarium.membership import references, signals
from adversarium.membership.augmentation import Augmentation
from adversarium.membership.references import References, fingerprints, load_references

Trainer = Callable[[Any, np.ndarray, int], Any]
_GLOBAL_GENERATORS = threading.RLock()  # the threads of one worker would disturb each other's seeds
_REPEATED = (
    "its model answers exactly as an earlier one, so it may be the audited model itself. It must "
    "train a new model on the x and y that it is given."
)


class TrainingError(InputError):
    """A reference model crashed in training or in use. `finished` holds those before it."""

    finished: References


def train_references(
    train: Trainer,
    members: Any,
    non_members: Any,
    n: int = 8,
    seed: int = 0,
    *,
    checkpoint: str | Path | None = None,
    executor: Executor | None = None,
    flip: bool = False,
    shift: int = 0,
) -> References:
    """Train `n` models, each on a random half of all the records, and keep their answers.

    Args:
        train: `train(x, y, seed)` returns a new trained model, or a `Classifier` of it. It should
            follow the audited model's recipe. `y` holds one label a record, never one-hot rows.
        members, non_members: The records to be audited. Which set a record is in plays no part.
        n: An even number of models.
        seed: Fixes the halves, and the seed that each call of `train` is given.
        checkpoint: A file that is updated after each model, and from which a later call resumes
            or goes on to a larger `n`. It doesn't know the recipe: use a new file for a new one.
        executor: Trains the models side by side; see `adversarium.open_executor`. Without one,
            they are trained in turn in this process.
        flip, shift: Also ask about each image's mirror image, and about copies that are shifted
            by so many pixels in eight directions. If the audited model was trained with such
            augmentation, LiRA and RMIA gain from these queries.
    """
    if not callable(train):
        raise InputError(f"train is a {type(train).__name__}. Give a function train(x, y, seed).")
    n, seed = references.even_count(n), whole_number("seed", seed, minimum=0)
    members, non_members = as_records(members, "members"), as_records(non_members, "non_members")
    same_shape(members=members, non_members=non_members)
    pool, augmentation = pooled(members, non_members), Augmentation(flip, shift)
    augmentation.check(pool.x.shape[1:])
    # Duplicates share a fingerprint, and so a half. Sorting by it makes their order irrelevant.
    keys, distinct, key_of = np.unique(fingerprints(pool), return_index=True, return_inverse=True)
    _check_classes(pool.y[distinct])
    done = _resume(checkpoint, keys, seed, augmentation)
    numbers = range(len(done), n)
    task = functools.partial(_train_one, train, pool, distinct, key_of, augmentation, seed)
    with (
        progress_bar(n, "references", "model") as bar,
        contextlib.closing(_in_order(task, numbers, executor)) as trained,
    ):
        bar.update(min(len(done), n))
        for number in numbers:
            is_repeat = False
            try:
                done = _extended(done, next(trained))
                for earlier in range(number):
                    if references.same_answers(done.log_odds[number], done.log_odds[earlier]):
                        done = references.truncated(done, earlier)  # neither can be trusted
                        is_repeat = True
                        raise InputError(_REPEATED)
            except Exception as error:
                cause = str(error) if isinstance(error, InputError) else f"{describe(error)}."
                failure = f"train failed on reference {number + 1} of {n}: {cause}"
                message = f"{failure} {_keep(done, checkpoint)}"
                if is_repeat:
                    raise InputError(message) from error
                crash = TrainingError(message)
                crash.finished = done
                raise crash from error
            except BaseException as interruption:
                interruption.add_note(_keep(done, checkpoint))
                raise
            if checkpoint is not None:
                done.save(checkpoint)
            bar.update()
    return done.first(n)


def _check_classes(y: np.ndarray) -> None:
    labels, counts = np.unique(y, return_counts=True)
    if counts.min() < 2:
        raise InputError(
            f"Class {labels[counts.argmin()].item()!r} has only one distinct record, so it would "
            "be missing from half of the references. Add records of that class, or leave it out."
        )


def half_of(y: np.ndarray, seed: int, number: int) -> np.ndarray:
    """Half of each class. Models 0 and 1 take opposite halves, as do 2 and 3, and so on."""
    shuffled = np.random.default_rng([seed, number // 2, 1]).permutation(len(y))
    inside = np.empty(len(y), bool)
    inside[shuffled[np.argsort(y[shuffled], kind="stable")]] = np.arange(len(y)) % 2 == number % 2
    return inside


def seed_of(seed: int, number: int) -> int:
    """The seed with which model `number` is trained."""
    return int(np.random.SeedSequence([seed, number]).generate_state(1)[0] >> 1)


def _resume(
    checkpoint: str | Path | None, keys: np.ndarray, seed: int, augmentation: Augmentation
) -> References:
    """The models that the checkpoint holds, or references without any."""
    if checkpoint is not None and user_path(checkpoint).is_file():
        done = load_references(user_path(checkpoint))
        if len(done):
            if done.seed != seed:
                other = f"seed {done.seed}"
            elif done.augmentation != augmentation:
                other = f"flip={done.augmentation.flip} and shift={done.augmentation.shift}"
            elif not np.array_equal(done.fingerprints, keys):
                other = "other records"
            else:
                return done
            raise InputError(
                f"checkpoint {checkpoint} is stale: it was made with {other}. Give a new file."
            )
    classes, log_odds = np.zeros(len(keys), np.int32), np.empty((0, len(keys)), np.float32)
    rivals = np.empty((0, len(keys), signals.RIVALS), np.float16)
    empty = References(keys, classes, log_odds.astype(bool), log_odds, rivals, 0, seed)
    if checkpoint is not None:
        empty.save(checkpoint)  # a place that can't be written shows before any training
    return empty


def _train_one(
    train: Trainer,
    pool: Records,
    distinct: np.ndarray,
    key_of: np.ndarray,
    augmentation: Augmentation,
    seed: int,
    number: int,
) -> References:
    """Reference `number` alone. It depends on nothing that another one does, wherever it runs.

    `distinct` holds one row of `pool` for each fingerprint, and `key_of` each row's place in it.
    """
    records, rows = pool[distinct], np.argsort(key_of, kind="stable")
    inside = half_of(records.y, seed, number)
    half = pool[np.random.default_rng([seed, number]).permutation(rows[inside[key_of[rows]]])]
    own_seed = seed_of(seed, number)
    with _GLOBAL_GENERATORS, seeded(own_seed):
        model = train(half.x, half.y, own_seed)
        if model is None:
            raise InputError("it returned None. It must return the trained model.")
        bound = bind(model, records=records)
        warn_of_device(bound.classifier)
        y = bound.classes.columns(records.y, "a class is missing from its model")
        if bound.access == "labels":
            raise InputError("its model gives only labels, and references need scores.")
        fast = optimized(bound, records.x)
        logits, copies = fast.logits(records.x), augmentation.log_odds(fast, records.x, y)
    return References(
        fingerprints=np.empty(0, np.uint64),  # the caller has them
        classes=y.astype(np.int32),
        inside=inside[None],
        log_odds=signals.log_odds(logits, y).astype(np.float32)[None],
        rivals=signals.rivals(logits, y)[None],
        n_classes=logits.shape[1],
        seed=seed,
        augmentation=augmentation,
        augmented_odds=copies[None] if augmentation.copies else None,
    )


def _in_order(
    task: Callable[[int], References], numbers: range, executor: Executor | None
) -> Generator[References, None, None]:
    """The models in turn. Closing the generator cancels those that have not started."""
    yield from map(task, numbers) if executor is None else executor.map(portable(task), numbers)


def _extended(done: References, new: References) -> References:
    if len(done) and new.n_classes != done.n_classes:
        raise InputError(f"its model has {new.n_classes} classes, earlier ones {done.n_classes}.")
    arrays = references.by_model(new)
    if len(done):
        arrays = {name: np.concatenate([getattr(done, name), arrays[name]]) for name in arrays}
    return replace(new, fingerprints=done.fingerprints, **arrays)


def _keep(done: References, checkpoint: str | Path | None) -> str:
    """Make sure that the finished models are on disk, and say how to go on from them."""
    if checkpoint is None and len(done):
        checkpoint = Path(tempfile.mkdtemp(prefix="adversarium-")) / "references.safetensors"
    if checkpoint is not None:
        done.save(checkpoint)
    if not len(done):
        return "No reference was finished."
    argument = f"checkpoint={str(checkpoint)!r}"
    return f"The {len(done)} finished are kept: call again with {argument} to resume."
