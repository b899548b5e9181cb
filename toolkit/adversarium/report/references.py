"""A report's reference (shadow) models: loaded, trained by a script, cloned, or stand-ins."""

import contextlib
import functools
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from adversarium.core.arrays import to_tensor
from adversarium.core.bound_model import BoundModel
from adversarium.core.classifier import Classifier, adjusted, running_with
from adversarium.core.devices import pick_device
from adversarium.core.diagnostics import Diagnostic
from adversarium.core.errors import InputError, describe
from adversarium.core.runtime.executors import open_executor
from adversarium.core.scripts import find_script, name_in_file, siblings_for
from adversarium.core.siblings import Siblings, using
from adversarium.core.space import InputSpace
from adversarium.membership import References, load_references, train_references
from adversarium.membership.stand_ins import plan_stand_ins, train_stand_ins
from adversarium.membership.training import Trainer, TrainingError
from adversarium.report.cloning import can_be_cloned, fresh_copy, training_dtypes
from adversarium.report.diagnostics import Notes
from adversarium.report.inputs.load import DEFAULT_MODEL
from adversarium.report.inputs.sets import Sets
from adversarium.report.preflight import PREFIX, Echo
from adversarium.report.settings import EFFORTS, Settings
from adversarium.zoo.loading import references_file

FAILED = "references-failed"  # the code of a diagnostic
_GIVE_TRAIN = "To run them, give --train file.py:function."
_OFF = "0"  # as the parameter `references`
_STAND_IN_BUDGETS = {"standard": 120, "thorough": 1200}  # counted work, in seconds of one core


def find_references(
    settings: Settings, model: BoundModel, sets: Sets, notes: Notes, echo: Echo | None = None
) -> References | None:
    """The references that the settings name or the model allows. `notes` says why, if none.

    `echo` is told what stand-ins will cost, before they are trained.
    """
    if settings.references is not None and settings.references != _OFF:
        return load_references(settings.references)
    if settings.train is not None:
        trainer = _script_trainer(settings.train, model, settings)
        return _train(trainer, f"by {settings.train}", sets, settings, notes)
    if settings.references == _OFF:
        notes.add_no_references("To run them, leave out references=0.")
        return None
    name = settings.model or DEFAULT_MODEL
    if settings.members is None and references_file(name).is_file():
        return load_references(name)
    if model.framework != "scikit-learn" or not can_be_cloned(model.classifier.model):
        return _train_stand_ins(model, sets, settings, notes, echo)
    try:
        return _train_clones(model, sets, settings, notes)
    except InputError as error:  # nothing crashed: a class is too rare, or all copies agree
        if settings.scheduler is not None:
            raise
        return _train_stand_ins(model, sets, settings, notes, echo, error=describe(error))


def _script_trainer(spec: str, model: BoundModel, settings: Settings) -> Trainer:
    script = find_script(spec, "train", "train")
    if script is None:
        raise InputError(f"train is {spec!r}. Give file.py:function, as in model.py:train.")
    path, function = script
    if not callable(name_in_file(path, function, "train")):
        raise InputError(f"train: {spec} is no function. Give one such as train(x, y, seed).")
    device = settings.device and str(pick_device(settings.device))
    frames, running = model.backend.takes_frames, (device, settings.batch_size)
    return functools.partial(_by_script, path.resolve(), function, model.space, frames, running)


def _train_clones(
    model: BoundModel, sets: Sets, settings: Settings, notes: Notes
) -> References | None:
    fitted, how = model.classifier.model, "as fresh copies of the model"
    try:
        unfitted, dtypes = clone(fitted), training_dtypes(fitted, sets["members"].x)
    except Exception as error:  # cloning runs the estimator's own constructor
        _note_failure(error, how, 0, settings, notes)
        return None
    siblings = model.classifier.siblings
    trainer = functools.partial(_by_cloning, unfitted, dtypes, model.space, siblings)
    return _train(trainer, how, sets, settings, notes)


def _train_stand_ins(
    model: BoundModel,
    sets: Sets,
    settings: Settings,
    notes: Notes,
    echo: Echo | None,
    **figures: str,
) -> References | None:
    """Nobody asked for stand-ins, so whatever becomes of them is only a note.

    Among the `figures`, an `error` says why copies of the model could not serve.
    """
    no_copies = f"Copies of the model can't serve ({figures['error']}). " if figures else ""
    budget, most = _STAND_IN_BUDGETS.get(settings.effort), EFFORTS[settings.effort].references
    # They are PyTorch networks, which can use a GPU whatever the audited model is.
    device = model.device if model.framework == "pytorch" else pick_device(settings.device)
    n_records = sum(map(len, sets.values()))
    plan = plan_stand_ins(model, n_records, most, budget, device) if budget else None
    if plan is None or model.backend.metered:
        advice = f"{no_copies}{_GIVE_TRAIN} {_why_no_stand_ins(model, budget)}"
        notes.add_no_references(advice, **figures)
        return None
    what = f"{plan.n} stand-in reference models ({plan.learner.name})"
    if echo:
        echo(
            f"{PREFIX}Training {what} will take up to about {math.ceil(plan.cost)} s on one core. "
            "To do without them, add -p references 0."
        )
    try:
        references = train_stand_ins(
            plan, model, sets["members"], sets["non_members"], settings.seed
        )
    except Exception as error:
        message = f"Training {what} failed ({describe(error)})."
        notes.add("poor-stand-ins", message, error=describe(error))
        notes.add_no_references(no_copies + _GIVE_TRAIN, **figures)
        return None
    message = (
        f"{no_copies}{what} were trained, each on half of the audited records. They are generic, "
        "so reference models that follow the model's own recipe may identify more members."
    )
    advice = "For those, give --train file.py:function."
    notes.add("stand-in-references", message, advice, n=plan.n, kind=plan.learner.name, **figures)
    return references


def _why_no_stand_ins(model: BoundModel, budget: float | None) -> str:
    if model.backend.metered:
        return "Stand-in reference models were left out, to spare the server's budget."
    if budget is None:
        return "Or choose the effort 'standard', which trains stand-in reference models."
    return "Stand-in reference models would cost too much here: lower size, or raise the effort."


def _train(
    trainer: Trainer, how: str, sets: Sets, settings: Settings, notes: Notes
) -> References | None:
    """The effort's number of references or, after a crash, the pairs that were finished."""
    # Most scikit-learn models are fitted sooner than a process starts, so clones stay here.
    elsewhere = settings.train or settings.workers or settings.scheduler
    pool = open_executor(settings.workers, settings.scheduler) if elsewhere else None
    n = EFFORTS[settings.effort].references
    with pool or contextlib.nullcontext() as executor:
        try:
            references = train_references(
                trainer, sets["members"], sets["non_members"], n, settings.seed, executor=executor
            )
        except TrainingError as error:
            n = len(error.finished) // 2 * 2
            _note_failure(error, how, n, settings, notes)
            return error.finished.first(n) if n else None
    message = f"{n} reference models were trained {how}, each on half of the audited records."
    notes.add("references-trained", message, n=n)
    return references


def _note_failure(error: Exception, how: str, used: int, settings: Settings, notes: Notes) -> None:
    planned, cause = EFFORTS[settings.effort].references, describe(error)
    effect = f"had only {used} of the {planned}" if used else "could not run"
    message = (
        f"Training reference (shadow) models {how} failed ({cause}). The strongest membership "
        f"attacks {effect}, so the leak may be far larger than shown."
    )
    advice = "Mend the training function." if settings.train else "Give --train file.py:function."
    figures = {"used": used, "planned": planned, "error": cause}
    notes.attach([Diagnostic(FAILED, "understates", message, advice, figures)], "membership")


def _by_script(
    path: Path,
    name: str,
    space: InputSpace,
    frames: bool,
    running: tuple[str | None, int | None],
    x: Any,
    y: np.ndarray,
    seed: int,
) -> Classifier:
    """Each worker runs the script itself, so nothing in it has to be pickled."""
    if isinstance(x, pd.DataFrame) and not frames:
        x = x.to_numpy(np.float32)
    with using(siblings_for(path)):
        model = name_in_file(path, name, "train")(_normalised(x, space), y, seed)
        if model is None:
            raise InputError("it returned None. It must return the trained model.")
        return running_with(_with_preprocessing(model, space), *running)


def _by_cloning(
    model: Any,
    dtypes: dict[str, str],
    space: InputSpace,
    siblings: Siblings | None,
    x: Any,
    y: np.ndarray,
    seed: int,
) -> Classifier:
    x = x.astype(dtypes) if dtypes else x
    with using(siblings):
        return _with_preprocessing(fresh_copy(model, seed).fit(_normalised(x, space), y), space)


def _normalised(x: Any, space: InputSpace) -> Any:
    if space.preprocessing is None:
        return x
    return space.normalise(to_tensor(np.asarray(x))).numpy()


def _with_preprocessing(model: Any, space: InputSpace) -> Classifier:
    """A model that was trained on normalised inputs, made to take the raw ones."""
    given = model if isinstance(model, Classifier) else Classifier(model)
    return adjusted(given, preprocessing=space.preprocessing, channels_first=space.channels_first)
