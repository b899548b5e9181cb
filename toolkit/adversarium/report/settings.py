"""Step 1: check the parameters, however papermill, YAML or a shell has spelled their values."""

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic
import yaml

from adversarium.core.errors import InputError, unknown
from adversarium.core.frameworks import framework_name
from adversarium.core.outputs import KINDS
from adversarium.core.scripts import split_file
from adversarium.core.space import read_pair
from adversarium.core.specs import is_too_deep, parse_literal, parse_spec, split_specs
from adversarium.core.threat import RULES, Threat, read_eps
from adversarium.io.config import TextLoader, validated
from adversarium.io.reports import METRICS
from adversarium.report.codes import CODES
from adversarium.report.metrics import LEAKAGE_METRICS

SOURCES = ("model", "members", "non_members", "predictions", "references", "train")  # name files
_NEED_THE_MODEL = ("model", "members", "non_members", "references", "train", "eps", "bounds")
_FLAGS = ("leak", "warnings")  # these take no limit
_NEED_MEMBERS = ("leak", *LEAKAGE_METRICS)
_GATE = re.compile(
    r"(?P<metric>\w+)\s*(?:\[(?P<group>.+)\])?\s*"
    r"(?:(?P<sign>[<>]=?)\s*(?P<limit>(?:\d+\.?\d*|\.\d+)(?:[eE]-?\d+)?)\s*(?P<percent>%)?)?"
)
# A comma or semicolon, unless it stands before a digit or within a group's brackets.
_SEPARATOR = re.compile(r"[,;](?!\d|[^\[]*\])")


class Settings(pydantic.BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """A report's checked parameters. docs/report.md and `report.ipynb` describe each."""

    model: str | None = None
    members: str | None = None
    non_members: str | None = None
    predictions: str | None = None
    effort: str = "standard"
    fail_if: list[str] | None = None
    accept: list[str] | None = None
    slice_by: list[str] | None = None
    group_by: str | None = None
    show_records: bool | None = None
    label: str = "label"
    features: list[str] | None = None
    class_names: list[str] | None = None
    image_size: tuple[pydantic.PositiveInt, pydantic.PositiveInt] | None = None
    allow_pickle: bool = False
    framework: str = "pytorch"
    bounds: tuple[Any, Any] | None = None
    preprocessing: tuple[Any, Any] | None = None
    outputs: str | None = None
    channels_first: bool | None = None
    train: str | None = None
    references: str | None = None
    workers: pydantic.PositiveInt | None = None
    scheduler: str | None = None
    norm: str = "inf"
    eps: float | None = None
    frozen: list[str] | None = None
    queries: pydantic.PositiveInt | None = None
    attacks: list[str] | None = None
    size: pydantic.PositiveInt | None = None
    seed: pydantic.NonNegativeInt = 0
    integer: list[str] | None = None
    increase_only: list[str] | None = None
    decrease_only: list[str] | None = None
    target: str | None = None
    title: str | None = None
    device: str | None = None
    batch_size: pydantic.PositiveInt | None = None


def read_settings(parameters: Mapping[str, Any]) -> Settings:
    """Settings from names and raw values; anything unknown or unusable raises `InputError`."""
    for name in parameters:
        if name not in Settings.model_fields:
            raise unknown("parameter", name, Settings.model_fields)
    given = {name: _coerce(name, raw) for name, raw in parameters.items() if not _is_unset(raw)}
    settings = validated(Settings, given)
    if settings.members is not None and settings.non_members is None:
        raise InputError("members is given, but not non_members. Give both files.")
    clash = [name for name in _NEED_THE_MODEL if name in given]
    if settings.predictions and clash:
        raise InputError(
            f"Both predictions and {clash[0]} are given. Predictions stand in for the model and "
            "its data, and allow only the simpler membership attacks. Give one or the other."
        )
    if settings.non_members and not settings.model:
        side = "members" if settings.members else "non_members"
        raise InputError(f"{side} is given, but no model. Name it with --model.")
    if settings.non_members and not settings.members:
        asked = [name for name in ("train", "references") if given.get(name, 0) not in (0, "0")]
        asked += [each.text for each in gates_of(settings) if each.metric in _NEED_MEMBERS]
        if asked:
            raise InputError(f"{asked[0]!r} belongs to the membership audit. Give --members too.")
    if settings.train and settings.references:
        raise InputError("Both train and references are given. Give one: train makes references.")
    return settings


def merge_parameters(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Raw parameters, of which later ones replace earlier ones. Gates and accepted codes add up."""
    parameters = {name: value for layer in layers for name, value in layer.items()}
    for name in ("fail_if", "accept"):
        lists = [_coerce(name, layer[name]) for layer in layers if not _is_unset(layer.get(name))]
        if lists:
            parameters[name] = list(dict.fromkeys(text for each in lists for text in each))
    return parameters


def notebook_settings(namespace: Mapping[str, Any]) -> Settings:
    """Settings from a notebook's `globals()`.

    Papermill only warns of an unknown parameter, so the cell that it injected is read too.
    """
    injected = [cell for cell in namespace.get("In", []) if cell.startswith("# Parameters\n")]
    nodes = [node for cell in injected for node in ast.walk(ast.parse(cell))]
    variables = [node for node in nodes if isinstance(node, ast.Name)]
    names = [node.id for node in variables if isinstance(node.ctx, ast.Store)]
    known = {*Settings.model_fields, *names} & namespace.keys()
    return read_settings({name: namespace[name] for name in sorted(known - {"out"})})


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.lower() in ("none", "null"))


def _coerce(name: str, value: Any) -> Any:
    """A parameter's value in the form that `Settings` takes."""
    _check_depth(name, value)
    match name:
        case "eps":
            return read_eps(value)
        case "norm":
            return Threat(value).norm
        case "framework":
            return framework_name(value)
        case "effort" if str(value) not in EFFORTS:
            raise unknown("effort", value, EFFORTS)
        case "outputs" if value not in KINDS:
            raise unknown("outputs", value, KINDS)
        case "image_size":
            sides = re.split(r"\s*[x,]\s*", str(value).strip("[]() "))
            return sides * 2 if len(sides) == 1 else sides
        case "fail_if":
            return [gate.text for text in _listed(name, value) for gate in parse_gates(str(text))]
        case "accept":
            return _codes(_listed(name, value))
        case "bounds" | "preprocessing":
            try:
                pair = parse_literal(value) if isinstance(value, str) else value
            except InputError:
                raise InputError(f"{name} is {value!r}. Give a pair, such as 0,1.") from None
            read_pair(name, pair)
            return pair
        case "attacks":
            specs = split_specs(value) if isinstance(value, str) else value
            for spec in specs if isinstance(specs, list | tuple) else ():
                parse_spec(split_file(str(spec))[1])
            return specs
        case "device":
            return str(value).strip().lower()
        case "target" | "title":
            return str(value)
        case _ if name in ("slice_by", "features", "class_names", *RULES):
            words = _listed(name, value)
            if words == [value] and isinstance(value, str):
                words = [word.strip() for word in value.split(",") if word.strip()]
            return [str(word) for word in words]
    return str(value) if isinstance(value, Path) else value


def _codes(texts: list[Any]) -> list[str]:
    """The diagnostics' codes in `texts`, each once. A mistyped one would accept nothing."""
    codes = [code for text in texts for code in re.findall(r"[^,;\s]+", str(text).lower())]
    for code in codes:
        if code not in CODES:
            raise unknown("code in accept:", code, CODES)
    return list(dict.fromkeys(codes))


def _listed(name: str, value: Any) -> list[Any]:
    """A list, also from its text; any other value is the only item."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = yaml.load(value, TextLoader)
        except yaml.YAMLError:
            raise InputError(f"{name} is {value[:80]!r}. Check its brackets and quotes.") from None
    return list(value) if isinstance(value, list | tuple) else [value]


def _check_depth(name: str, value: Any) -> None:
    def parts_of(item: Any) -> Iterable[Any]:
        if isinstance(item, Mapping):
            return item.values()
        return item if isinstance(item, list | tuple) else ()

    if is_too_deep(value, parts_of):
        raise InputError(f"{name} is nested too deeply. Check its brackets.")


@dataclass(frozen=True)
class Gate:
    """A condition under which a report fails. `group` names a slice, or is "*" for every one."""

    text: str
    metric: str
    group: str
    sign: str
    limit: float


def gates_of(settings: Settings) -> list[Gate]:
    """The conditions in `fail_if`, parsed."""
    return [_parse_gate(text) for text in settings.fail_if or ()]


def parse_gates(text: str) -> list[Gate]:
    """The gates in `text`, with commas or semicolons between them."""
    return [_parse_gate(part.strip()) for part in _SEPARATOR.split(text)]


def _parse_gate(text: str) -> Gate:
    found = _GATE.fullmatch(text)
    if not found:
        raise InputError(
            f"fail_if: can't read {text!r}. Write a metric, < or >, and a number, as in "
            '"robust_accuracy < 0.4" or "auc[class=3] > 0.6". In a shell, keep the quotes.'
        )
    metric = found["metric"].lower()
    if metric not in (*METRICS, *_FLAGS):
        raise unknown("metric in fail_if:", metric, [*METRICS, *_FLAGS])
    if (metric in _FLAGS) == bool(found["sign"]):
        sign = ">" if metric in LEAKAGE_METRICS else "<"
        form = metric if metric in _FLAGS else f"{metric} {sign} 0.6"
        raise InputError(f'fail_if is {text!r}. Write it as in "{form}", with the quotes.')
    limit = float(found["limit"] or 0) / (100 if found["percent"] else 1)
    if limit > 1:
        raise InputError(
            f"fail_if is {text!r}, but {metric} is never above 1. Give a fraction, or add a % sign."
        )
    return Gate(text, metric, (found["group"] or "all").strip(), found["sign"] or "", limit)


@dataclass(frozen=True)
class Effort:
    """The attacks and the most records of one effort. docs/report.md has the same table."""

    members: int  # and as many non-members
    membership_attacks: str
    references: int
    label_only_members: int  # each costs `label_only_queries`
    label_only_queries: int
    gradient_attack: str
    gradient_records: int
    curve_attack: str  # for the curve of robust accuracy over eps
    curve_records: int
    query_attacks: int  # how many of the strongest attacks without gradients are run
    query_records: int
    queries: int
    column_queries: int  # in norm 0, where an attack tries every value of every column
    checked_records: int  # of those that held, the sample that each further attack gets


_AT_EACH_EFFORT: dict[str, tuple[Any, Any, Any]] = {  # quick, standard, thorough
    "members": (1000, 5000, 50_000),
    "membership_attacks": (
        "rule, loss, modified_entropy, lira, rmia",
        "rule, loss, modified_entropy, class_threshold, lira, rmia",
        "rule, loss, entropy, modified_entropy, class_threshold, learned, lira, rmia, shadow",
    ),
    "references": (4, 16, 64),
    "label_only_members": (0, 500, 5000),
    "label_only_queries": (0, 100, 500),
    "gradient_attack": (
        "standard(steps=20, targets=1, queries=100)",
        "standard(steps=50, targets=3, queries=500)",
        "standard",
    ),
    "gradient_records": (200, 500, 2000),
    "curve_attack": (
        "",
        "standard(steps=20, targets=0, queries=0)",
        "standard(steps=100, targets=3, queries=1000)",
    ),
    "curve_records": (0, 100, 500),
    "query_attacks": (1, 2, 3),
    "query_records": (100, 200, 1000),
    "queries": (200, 1000, 5000),
    "column_queries": (2000, 10_000, 50_000),
    "checked_records": (16, 32, 64),
}
EFFORTS = {
    name: Effort(**{field: row[column] for field, row in _AT_EACH_EFFORT.items()})
    for column, name in enumerate(["quick", "standard", "thorough"])
}
