"""Opening the files, the zoo's model or the server that the settings name."""

import functools
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from adversarium import zoo
from adversarium.core.bound_model import BoundModel, bind
from adversarium.core.classifier import Classifier, adjusted, running_with
from adversarium.core.errors import InputError
from adversarium.core.frameworks import comes_from
from adversarium.core.slicing import Slicing
from adversarium.io.predictions import read_predictions, read_scores
from adversarium.io.records import Reading, Sample, files_of, read_sample
from adversarium.report.diagnostics import Notes
from adversarium.report.inputs.images import image_fit, image_shape, match_images
from adversarium.report.inputs.served import open_served
from adversarium.report.inputs.sets import (
    SIDES,
    Sets,
    match_classes,
    shared_slices,
    spelled_classes,
    with_class_names,
    with_units,
)
from adversarium.report.inputs.tables import match_columns, textual_columns
from adversarium.report.settings import EFFORTS, Settings
from adversarium.zoo.resolve import model_file, open_model

DEFAULT_MODEL = "fashion-cnn"
TOKEN_VARIABLE = "MODEL_TOKEN"  # not a parameter, since those are written into the report


@dataclass(frozen=True)
class Inputs:
    """What is audited."""

    model: BoundModel | None  # None for a table of predictions, whose rows stand in for records
    sets: Sets  # sampled, and with the model's own labels; the members may be lacking
    slicing: Slicing  # the groups that both audits report
    group_by: str | None  # the attribute of `sets` that names each row's unit
    spelled_classes: list[str]  # the class of each of the model's outputs, as the files write it

    @property
    def has_classes(self) -> bool:
        """Whether it is a classifier. Otherwise each record's x holds its named scores."""
        return bool(self.spelled_classes)


def load_inputs(settings: Settings, notes: Notes) -> Inputs:
    """Open what the settings name. The model has answered on both sets when this returns."""
    if settings.predictions:
        model, sets = None, _load_predictions(Path(settings.predictions), settings, notes)
        spelled = sets["members"].class_names or []
    else:
        model, sets, spelled = _load_model_and_records(settings, notes)
    sliced, slicing = shared_slices(sets, settings.slice_by or [], notes)
    slicing = slicing if spelled else replace(slicing, by_class=False)
    sets, group_by = with_units(sliced, sets, settings.group_by)
    return Inputs(model, sets, slicing, group_by, spelled)


def check_files(settings: Settings) -> None:
    """Refuse a missing file at once, before a kernel is started or a model is loaded for it."""
    if settings.model and not is_url(settings.model):
        model_file(settings.model)
    for source in filter(None, (settings.members, settings.non_members, settings.predictions)):
        files_of(source)


def is_url(model: str) -> bool:
    """Whether `model` is the address of a server."""
    return model.lower().startswith(("http://", "https://"))


def _load_model_and_records(settings: Settings, notes: Notes) -> tuple[BoundModel, Sets, list[str]]:
    check_files(settings)
    name = settings.model or DEFAULT_MODEL
    if settings.non_members is None and name not in zoo.names():
        raise InputError(
            "Your own model needs data. Give --members, records on which it was trained, and "
            "--non-members, records from the same source on which it was not. For robustness "
            "alone, the non-members are enough."
        )
    model = adjusted(
        running_with(_open_model(name, settings, notes), settings.device, settings.batch_size),
        bounds=settings.bounds,
        preprocessing=settings.preprocessing,
        channels_first=settings.channels_first,
    )
    samples = _read_samples(name, settings, model)
    for side, sample in samples.items():
        for text in sample.notes:
            notes.add("file-contents", text)
        _note_sampling(side, len(sample.records), len(sample.all_labels), notes)

    kinds = {sample.kind for sample in samples.values()}
    sets = {side: sample.records for side, sample in samples.items()}
    if "images" in kinds:
        model, sets = match_images(model, samples, settings.image_size, notes)
    if kinds == {"table"}:
        sets = match_columns(model, sets, settings, notes)
    bound = bind(model, **with_class_names(sets, settings.class_names))
    labels = {side: sample.all_labels for side, sample in samples.items()}
    matched = match_classes(bound, sets, labels, settings, notes)
    return bound, matched, spelled_classes(bound, sets, matched)


def _load_predictions(path: Path, settings: Settings, notes: Notes) -> Sets:
    """All rows unless `size` is given, since no model has to answer them."""
    try:
        both = read_predictions(
            path,
            label=settings.label,
            attributes=_attributes(settings),
            outputs=settings.outputs,
            class_names=settings.class_names,
        )
    except InputError:
        scores = read_scores(path, _attributes(settings))
        if scores is None:
            raise
        both = scores
    sets = {}
    for number, (side, records) in enumerate(zip(SIDES, both, strict=True)):
        sets[side] = records.sample(settings.size or len(records), settings.seed + number)
        _note_sampling(side, len(sets[side]), len(records), notes)
    return sets


def _open_model(name: str, settings: Settings, notes: Notes) -> Classifier:
    if not is_url(name):
        return open_model(
            name, settings.framework, settings.outputs, allow_pickle=settings.allow_pickle
        )
    message = "The server gets 8-bit images, so a perturbation may exceed eps by half a level."
    notes.add("served-model", message)
    return open_served(name, os.environ.get(TOKEN_VARIABLE))


def _read_samples(name: str, settings: Settings, model: Classifier) -> dict[str, Sample]:
    size = settings.size or EFFORTS[settings.effort].members
    if settings.non_members is None:
        whole = (load(name, settings.framework) for load in (zoo.members, zoo.non_members))
        return {
            side: Sample(records.sample(size, settings.seed + number), records.y)
            for number, (side, records) in enumerate(zip(SIDES, whole, strict=True))
        }
    how = Reading(
        label=settings.label,
        attributes=_attributes(settings),
        features=settings.features or model.backend.columns or None,
        spaced_names=comes_from(model.model, "lightgbm"),
        image=image_shape(model, settings.image_size),
        fit=image_fit(model, settings.image_size),
        size=size,
        seed=settings.seed,
        text=functools.partial(textual_columns, model, settings),
    )
    how = how if how.features else replace(how, optional=settings.group_by)
    if settings.members is None:
        return {"non_members": read_sample(settings.non_members, replace(how, seed=how.seed + 1))}
    members = read_sample(settings.members, how)
    # The second file is read like the first, whatever its own order of columns or size of images.
    if members.kind == "table":
        how = replace(how, features=list(members.records.x.columns))
    elif members.kind == "images":
        how = replace(how, image=np.shape(members.records.x)[1:])
    non_members = read_sample(settings.non_members, replace(how, seed=settings.seed + 1))
    return {"members": members, "non_members": non_members}


def _attributes(settings: Settings) -> list[str]:
    return list(dict.fromkeys(filter(None, [*(settings.slice_by or ()), settings.group_by])))


def _note_sampling(side: str, taken: int, total: int, notes: Notes) -> None:
    if taken < total:
        message = f"A random {taken:,} of the {total:,} {side.replace('_', '-')} were sampled."
        advice = "The parameters size and seed choose the sample."
        notes.add("sampled", message, advice, side=side, taken=taken, total=total)
