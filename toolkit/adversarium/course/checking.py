"""Running an exercise's check so that it explains, and never stops the notebook."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from adversarium.core.arrays import to_numpy
from adversarium.core.errors import describe, unknown

Answer = Callable[..., Any]
Check = TypeVar("Check", bound=Callable[[Any], None])
_CHECKS: dict[str, Callable[[Any], None]] = {}


class MistakeError(Exception):
    """What is wrong with a learner's answer, in their terms."""


@dataclass(frozen=True)
class Feedback:
    """The outcome of a check. It is true if the answer passed."""

    passed: bool
    message: str

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"{'✓' if self.passed else '✗'} {self.message}"


def check(exercise: str, answer: Callable[..., Any]) -> Feedback:
    """Try a learner's function, and name the mistake if there is one."""
    if exercise not in _CHECKS:
        raise unknown("exercise", exercise, _CHECKS)

    def answered(*arguments: Any) -> Any:
        if (value := answer(*arguments)) is None or value is Ellipsis:
            raise NotImplementedError
        return value

    try:
        _CHECKS[exercise](answered)
    except NotImplementedError:
        return Feedback(
            False, "Not solved yet: your function returns nothing. The lesson runs on without it."
        )
    except MistakeError as mistake:
        return Feedback(False, str(mistake))
    except Exception as error:
        return Feedback(False, f"Your function, or what it returned, raised {describe(error)}")
    return Feedback(True, "Correct.")


def exercise(function: Check) -> Check:
    """Register a check under its function's name."""
    _CHECKS[function.__name__] = function
    return function


def compare(found: Any, right: Any, mistakes: dict[str, Any], otherwise: str) -> None:
    """Pass if `found` is `right`; else name the known mistake that gives `found`."""
    found = np.asarray(to_numpy(found, "your answer"), float)
    if found.shape != np.shape(right):
        wanted = f"shape {tuple(np.shape(right))}" if np.ndim(right) else "one number"
        raise MistakeError(
            f"Your function returns shape {found.shape}, and should return {wanted}."
        )
    for message, value in {"": right, **mistakes}.items():
        if np.allclose(found, to_numpy(value, "value"), rtol=1e-5, atol=1e-6):
            if message:
                raise MistakeError(message)
            return
    raise MistakeError(otherwise)
