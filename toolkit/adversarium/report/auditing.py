"""Running both audits from the report's settings."""

import importlib.metadata
import platform
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from adversarium import datasets, membership, robustness, zoo
from adversarium.core.attacking.setup import check_attacks
from adversarium.core.classifier import Classifier
from adversarium.core.errors import InputError, unknown
from adversarium.core.files import plain
from adversarium.core.records import Records
from adversarium.core.registry import MEMBERSHIP, ROBUSTNESS, require_access
from adversarium.core.slicing import Slicing, read_slicing
from adversarium.core.specs import parse_spec
from adversarium.core.subject import adjusted, examine, numeric
from adversarium.core.threat import Threat, check_eps, describe_eps
from adversarium.membership import MembershipResult, References, load_references
from adversarium.report.settings import Settings
from adversarium.robustness import RobustnessResult
from adversarium.zoo.files import open_model
from adversarium.zoo.loading import references_file

FORMAT_VERSION = 1
ATTACKED_RECORDS = 1000
QUERIED_RECORDS = 200
CURVE_RECORDS = 200
MOST_CLASS_SLICES = 30
_DEFAULT_EPS = {"inf": 8 / 255, "2": 0.5}
_PACKAGES = {
    "torch": "torch",
    "tensorflow": "tensorflow",
    "keras": "keras",
    "numpy": "numpy",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
}


@dataclass(frozen=True, eq=False)
class Report:
    """Everything that a report shows.

    Attributes:
        fooled: The audit at the chosen eps, or None if robustness was not tested.
        smallest: The search for each record's smallest eps, on fewer records.
        notes: What was sampled, assumed or left out.
    """

    settings: Settings
    framework: str
    leak: MembershipResult
    fooled: RobustnessResult | None
    smallest: RobustnessResult | None
    notes: list[str]
    versions: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        """The content of `report.json`."""
        curve = None
        if self.fooled is not None and self.smallest is not None:
            curve = self.smallest.curve(np.linspace(0, 4 * (self.fooled.threat.eps or 0), 17))
        content: dict[str, Any] = plain(
            {
                "format": "adversarium.report",
                "version": FORMAT_VERSION,
                "parameters": self.settings.model_dump(),
                "versions": self.versions,
                "notes": self.notes,
                "membership": self.leak.to_dict(),
                "robustness": None
                if self.fooled is None
                else self.fooled.to_dict() | {"curve": curve},
            }
        )
        return content


def run(settings: Settings) -> Report:
    """Check all input, then audit the model for leakage and for robustness."""
    notes: list[str] = []
    model = adjusted(
        open_model(settings.model, settings.framework, settings.outputs),
        bounds=settings.bounds,
        preprocessing=settings.preprocessing,
        channels_first=settings.channels_first,
    )
    sets = _record_sets(settings)
    model, classes = examine(model, **sets)
    for name, records in sets.items():
        classes.columns(records.y, name)
        read_slicing(Slicing(by=settings.slice_by or ()), records.attributes)
    references = _references(settings)
    leak_attacks, fooling_attacks = _sort_attacks(settings, model)
    model, threat = _threat(settings, model, sets, fooling_attacks is not None, notes)

    if fooling_attacks:
        check_attacks(
            ROBUSTNESS.resolve(fooling_attacks), model, settings.norm, sets["members"].x.shape[1:]
        )

    by_class = len(classes.names) <= MOST_CLASS_SLICES
    if not by_class:
        notes.append(f"With over {MOST_CLASS_SLICES} classes, results are not sliced by class.")
    for number, (name, records) in enumerate(sets.items()):
        sets[name] = records.sample(settings.size, settings.seed + number)
        if len(records) > settings.size:
            notes.append(
                f"A random {settings.size:,} of the {len(records):,} {name.replace('_', '-')} "
                "were sampled (size, seed)."
            )
    by = settings.slice_by or ()
    leak = membership.audit(
        model,
        sets["members"],
        sets["non_members"],
        attacks=leak_attacks,
        references=references,
        slicing=Slicing(by_class, True, by),
        seed=settings.seed,
    )
    fooled = smallest = None
    if threat is not None:
        attacks = fooling_attacks or (["fgsm", "pgd"] if model.access == "gradients" else None)
        by_queries = attacks is None or any(
            each.access != "gradients" for each in ROBUSTNESS.resolve(attacks)
        )
        threat = replace(threat, queries=settings.queries if by_queries else None)
        attacked = sets["non_members"].sample(
            QUERIED_RECORDS if by_queries else ATTACKED_RECORDS, settings.seed
        )
        few = attacked.sample(CURVE_RECORDS // (4 if by_queries else 1), settings.seed)
        if len(few) < len(sets["non_members"]):
            notes.append(
                f"Robustness was tested on {len(attacked):,} of the non-members, and its curve on "
                f"{len(few):,}, drawn at random."
            )
        fooled = robustness.audit(
            model, attacked, threat, attacks, slicing=Slicing(by_class, by=by), seed=settings.seed
        )
        smallest = robustness.audit(
            model, few, replace(threat, eps=None), attacks, seed=settings.seed
        )
    return Report(settings, model.framework, leak, fooled, smallest, notes, _versions())


def _record_sets(settings: Settings) -> dict[str, Records]:
    if settings.members is not None and settings.non_members is not None:
        return {
            "members": datasets.read(settings.members),
            "non_members": datasets.read(settings.non_members),
        }
    if settings.model not in zoo.names():
        raise InputError(
            "Your own model needs data. Give members and non_members, as .npz files with x and y."
        )
    source = settings.model, settings.framework
    return {"members": zoo.members(*source), "non_members": zoo.non_members(*source)}


def _references(settings: Settings) -> References | None:
    """Those asked for or, when a zoo model is audited on its own records, any that ship with it."""
    if settings.references is not None:
        return load_references(settings.references)
    ships = settings.members is None and references_file(settings.model).is_file()
    return load_references(settings.model) if ships else None


def _sort_attacks(
    settings: Settings, model: Classifier
) -> tuple[list[str] | None, list[str] | None]:
    """The membership attacks and the robustness attacks asked for; None leaves the default."""
    names = {spec: parse_spec(spec)[0] for spec in settings.attacks or ()}
    for name in set(names.values()) - {*MEMBERSHIP.entries, *ROBUSTNESS.entries}:
        raise unknown("attack", name, [*MEMBERSHIP.entries, *ROBUSTNESS.entries])
    lists = []
    for registry in (MEMBERSHIP, ROBUSTNESS):
        specs = [spec for spec, name in names.items() if name in registry.entries]
        require_access(registry.resolve(specs) if specs else [], model.access, model.framework)
        lists.append(specs or None)
    return lists[0], lists[1]


def _threat(
    settings: Settings,
    model: Classifier,
    sets: dict[str, Records],
    attacks_given: bool,
    notes: list[str],
) -> tuple[Classifier, Threat | None]:
    """The model with bounds, and the threat; None if robustness can't be tested."""
    if model.bounds is None:
        low, high = (
            min(each.x.min() for each in sets.values()),
            max(each.x.max() for each in sets.values()),
        )
        if low >= 0 and high <= 1:
            model = adjusted(model, bounds=(0, 1))
            notes.append(
                "No bounds were given. All inputs lie between 0 and 1, so those were assumed."
            )
        else:
            cause = (
                f"bounds are not given, and x runs from {low:g} to {high:g}. Give the range of "
                "valid inputs, as in -p bounds 0,255."
            )
            if attacks_given or settings.eps is not None:
                raise InputError(cause)
            notes.append(f"Robustness was not tested: {cause}")
            return model, None
    x = numeric(sets["non_members"], "non_members")
    model._space.is_channels_last(x.shape[1:])
    box = model._space.box(x, "non_members")
    eps = settings.eps
    if eps is None:
        widths = box[1] - box[0]
        if not np.isfinite(narrowest := widths[widths > 0].min()):
            raise InputError(
                "eps has no default when the bounds are infinite. Give it, as in -p eps 0.1."
            )
        eps = _DEFAULT_EPS[settings.norm] * float(narrowest)
        notes.append(
            f"No eps was given, so the customary {describe_eps(eps)} was used. Choose one that "
            "fits your threat."
        )
    threat = Threat(settings.norm, eps)
    check_eps(threat, *box)
    return model, threat


def _versions() -> dict[str, str]:
    loaded = {
        name: sys.modules[module].__version__
        for module, name in _PACKAGES.items()
        if sys.modules.get(module)
    }
    return {
        "adversarium": importlib.metadata.version("adversarium"),
        "python": platform.python_version(),
    } | {name: str(version) for name, version in loaded.items()}
