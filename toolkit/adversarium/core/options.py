"""A registered function's options: which it has, and whether the given values suit them."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import pydantic

from adversarium.core.errors import InputError, unknown

Parameters = Mapping[str, inspect.Parameter]


def options_of(
    name: str,
    function: Callable[..., Any],
    kind: str,
    positional: tuple[str, ...],
    offered: tuple[str, ...] = (),
) -> Parameters:
    """The parameters that are left to a spec, once the caller has filled in its own."""
    signature = inspect.signature(function)
    try:
        taken = signature.bind_partial(*positional).arguments
    except TypeError:
        raise InputError(
            f"{name}{signature} is no {kind}. It must take ({', '.join(positional)})."
        ) from None
    return {
        option: parameter
        for option, parameter in signature.parameters.items()
        if option not in (*taken, *offered)
        and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def checked_options(name: str, parameters: Parameters, given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, if each is known and suits its annotation, and none that is needed is missing."""
    for option in given.keys() - parameters.keys():
        raise unknown(f"option of {name}:", option, parameters)
    for option, parameter in parameters.items():
        if option not in given and parameter.default is parameter.empty:
            raise InputError(f"{name} needs the option {option!r}, as in '{name}({option}=...)'.")
    return {option: _checked(name, parameters[option], value) for option, value in given.items()}


def is_ours(function: Callable[..., Any]) -> bool:
    source = getattr(function, "art_class", function)
    return getattr(source, "__module__", "").startswith("adversarium.")


def _checked(name: str, parameter: inspect.Parameter, value: Any) -> Any:
    """An option's value, checked against its annotation where pydantic understands that."""
    if parameter.annotation is parameter.empty or isinstance(parameter.annotation, str):
        return value
    try:
        return pydantic.TypeAdapter(parameter.annotation).validate_python(value)
    except pydantic.ValidationError as error:
        raise InputError(
            f"{name}({parameter.name}={value!r}): {error.errors()[0]['msg']}."
        ) from None
    except pydantic.PydanticUserError:
        return value
