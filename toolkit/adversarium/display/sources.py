"""The result that a widget shows, or several of which one is chosen."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import ipywidgets

from adversarium.core.errors import InputError
from adversarium.core.results import Result
from adversarium.display.style import require

Kind = TypeVar("Kind", bound=Result)
Results = Result | Mapping[Any, Result | Callable[[], Result]]


class Sources(Generic[Kind]):
    """Computes each result when it is first chosen, and keeps it."""

    def __init__(self, results: Results, kind: type[Kind], label: str, name: str) -> None:
        self._given = dict(results) if isinstance(results, Mapping) else {None: results}
        if not self._given:
            raise InputError("result is empty. Give at least one result.")
        self._kind, self._name = kind, name
        self._computed: dict[Any, Kind] = {}
        self.first = self.chosen(next(iter(self._given)))[0]
        self.controls: dict[str, Any] = {}
        if isinstance(results, Mapping):
            options = [(str(key), key) for key in results]
            self.controls["source"] = ipywidgets.Dropdown(options=options, description=label)

    def chosen(self, key: Any) -> tuple[Kind, str, str]:
        """The result, a variable for it, and the line of Python that sets that variable."""
        source = self._given[key]
        if key not in self._computed:
            self._computed[key] = require(source() if callable(source) else source, self._kind)
        if key is None:
            return self._computed[key], self._name, ""
        return (
            self._computed[key],
            "shown",
            f"shown = {self._name}[{key!r}]{'()' * callable(source)}\n",
        )
