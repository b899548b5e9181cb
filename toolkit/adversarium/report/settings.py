"""The report's parameters, however papermill, YAML or a shell has spelled their values."""

import ast
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic

from adversarium.core.errors import InputError, unknown
from adversarium.core.frameworks import framework_name
from adversarium.core.space import read_pair
from adversarium.core.specs import parse_literal, parse_spec, split_specs
from adversarium.core.threat import Threat, read_eps


class Settings(pydantic.BaseModel, frozen=True, extra="forbid"):
    """Checked parameters. `report.ipynb` describes each."""

    model: str = "fashion-cnn"
    members: str | None = None
    non_members: str | None = None
    references: str | None = None
    framework: str = "pytorch"
    bounds: tuple[Any, Any] | None = None
    preprocessing: tuple[Any, Any] | None = None
    outputs: str | None = None
    channels_first: bool | None = None
    norm: str = "inf"
    eps: float | None = None
    queries: pydantic.PositiveInt = 1000
    attacks: list[str] | None = None
    slice_by: list[str] | None = None
    size: pydantic.PositiveInt = 5000
    seed: pydantic.NonNegativeInt = 0


def read_settings(parameters: Mapping[str, Any]) -> Settings:
    """Settings from names and raw values; anything unknown or unusable raises `InputError`."""
    for name in parameters:
        if name not in Settings.model_fields:
            raise unknown("parameter", name, Settings.model_fields)
    given = {
        name: _coerce(name, value) for name, value in parameters.items() if not _is_unset(value)
    }
    try:
        settings = Settings(**given)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"{problem['loc'][0]} is {problem['input']!r}. {problem['msg']}."
        ) from None
    if (settings.members is None) != (settings.non_members is None):
        raise InputError("Only one of members and non_members is given. Give both files.")
    return settings


def notebook_settings(namespace: Mapping[str, Any]) -> Settings:
    """Settings from a notebook's `globals()`.

    Papermill only warns of an unknown parameter, so the cell that it injected is read too.
    """
    injected = [cell for cell in namespace.get("In", []) if cell.startswith("# Parameters\n")]
    nodes = (node for cell in injected for node in ast.walk(ast.parse(cell)))
    names = [
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]
    return read_settings(
        {name: namespace[name] for name in (*Settings.model_fields, *names) if name in namespace}
    )


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.lower() in ("none", "null"))


def _coerce(name: str, value: Any) -> Any:
    match name:
        case "eps":
            return read_eps(value)
        case "norm":
            return Threat(value).norm
        case "framework":
            return framework_name(value)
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
                parse_spec(str(spec))
            return specs
        case "slice_by" if isinstance(value, str):
            return [word.strip(" '\"") for word in value.strip("[]()").split(",") if word.strip()]
    return str(value) if isinstance(value, Path) else value
