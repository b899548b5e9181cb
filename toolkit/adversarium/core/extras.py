"""Importing what only some users install."""

import importlib
from typing import Any

from adversarium.core.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """The module, or an error that names the extra which brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the package {module.partition('.')[0]}. Install it, or in a clone "
            f"run `pip install '.[{extra}]'`."
        ) from error
