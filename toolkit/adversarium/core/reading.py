"""Reading JSON files, with errors that name the place at fault."""

import json
import re
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from adversarium.core.errors import InputError, describe, unknown

Model = TypeVar("Model", bound=pydantic.BaseModel)


def read_json(path: str | Path) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is no JSON, or is cut short ({describe(error)}).") from error


def check_format(path: str | Path, content: Any, name: str, version: int, wanted: str) -> None:
    """Refuse content of another format, or of a version that this release can't read."""
    if not isinstance(content, dict) or content.get("format") != name:
        raise InputError(f"{path} is not {wanted}.")
    if content.get("version") != version:
        raise InputError(
            f"{path} has format version {content.get('version')!r}, and this release reads "
            f"version {version}. Upgrade Adversarium."
        )


class Section(pydantic.BaseModel, extra="forbid"):
    """Part of a config file. It refuses an unknown key; one that starts with "_" is a comment."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = {key: value for key, value in given.items() if not str(key).startswith("_")}
        for key in given.keys() - cls.model_fields.keys():
            if not cls._forwards(given):
                raise unknown("key", key, cls.model_fields)
        return given

    @classmethod
    def _forwards(cls, given: dict[str, Any]) -> bool:
        """Whether further keys are meant for someone else."""
        return False


def validated(kind: type[Model], content: Any) -> Model:
    """`content` as a `kind`, or an error that starts with the place of the first problem."""
    try:
        return kind.model_validate(content)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        # A union adds the name of the type that it tried.
        keys = (key for key in map(str, problem["loc"]) if not _is_type(key))
        place, found = ".".join(keys) or "the top level", repr(problem["input"])[:80]
        causes = {
            "missing": " is missing. Add it.",
            "value_error": f": {problem['msg'].removeprefix('Value error, ')}",
            "model_type": f" is {found}. Give a JSON object.",
        }
        cause = causes.get(problem["type"], f" is {found}. {problem['msg']}.")
        raise InputError(place + cause) from None


def _is_type(key: str) -> bool:
    return bool(re.fullmatch(r".*\[.*|str|int|float|bool", key))
