"""What does a classifier leak about its training data, and how easily is it fooled?"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"
__all__ = [
    "Classifier",
    "InputError",
    "Records",
    "Slicing",
    "Threat",
    "challenge",
    "check",
    "course",
    "datasets",
    "load",
    "load_inputs",
    "membership",
    "on_device",
    "open_executor",
    "plots",
    "register",
    "report",
    "robustness",
    "use",
    "widgets",
    "zoo",
]
# Where each name that is not itself a module is defined.
_HOMES = {
    "Classifier": "core.classifier",
    "InputError": "core.errors",
    "Records": "core.records",
    "Slicing": "core.slicing",
    "Threat": "core.threat",
    "check": "course.exercises",
    "load": "core.results",
    "load_inputs": "report.inputs.for_lessons",
    "on_device": "core.devices",
    "open_executor": "core.runtime.executors",
    "use": "course.exercises",
}

if TYPE_CHECKING:  # editors and type checkers see every name, and no others
    from adversarium import (
        challenge,
        course,
        datasets,
        membership,
        plots,
        register,
        report,
        robustness,
        widgets,
        zoo,
    )
    from adversarium.core.classifier import Classifier
    from adversarium.core.devices import on_device
    from adversarium.core.errors import InputError
    from adversarium.core.records import Records
    from adversarium.core.results import load
    from adversarium.core.runtime.executors import open_executor
    from adversarium.core.slicing import Slicing
    from adversarium.core.threat import Threat
    from adversarium.course.exercises import check, use
    from adversarium.report.inputs.for_lessons import load_inputs
else:

    def __getattr__(name: str) -> Any:
        """Import each name when it is first used, so that importing the package costs nothing."""
        if name in _HOMES:
            return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        if name in __all__:
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
