"""What all widgets share: labelled controls above one view that is redrawn when they change.

Only core ipywidgets are used, in ways that versions 7.7 (Colab) and 8 have in common.
"""

from collections.abc import Callable
from typing import Any

import ipywidgets

from adversarium.core.errors import InputError, describe
from adversarium.display import markup

ERROR_MARK = "data-adversarium-error"


class Panel(ipywidgets.VBox):  # type: ignore[misc]
    """A widget whose `draw` turns the controls' values into HTML and the call that reproduces it.

    Attributes:
        controls: The controls by name.
        view: The HTML widget below them.
        call: Python that reproduces the view.
        error: The exception that the view shows instead, if drawing failed.
    """

    def __init__(self, controls: dict[str, Any], draw: Callable[..., tuple[str, str]]) -> None:
        self.controls, self.view, self._draw = controls, ipywidgets.HTML(), draw
        self.call = ""
        self.error: Exception | None = None
        for control in controls.values():
            control.style.description_width = "initial"
            control.layout.width, control.layout.margin = "auto", "2px 18px 2px 0"
            if hasattr(control, "readout"):
                control.layout.width, control.continuous_update = "340px", False
            control.observe(self.redraw, "value")
        row = ipywidgets.Box(
            list(controls.values()), layout=ipywidgets.Layout(flex_flow="row wrap")
        )
        super().__init__([row, self.view])
        self.redraw()

    def redraw(self, _change: object = None) -> None:
        try:
            html, self.call = self._draw(
                **{name: control.value for name, control in self.controls.items()}
            )
            self.view.value, self.error = html + markup.code(self.call), None
        except Exception as error:  # raised in a callback, it would reach nobody
            self.error = error
            sentence = str(error) if isinstance(error, InputError) else describe(error)
            self.view.value = f'<div role="alert" {ERROR_MARK}>{markup.paragraphs(sentence)}</div>'


def plain_words(text: str) -> str:
    """Users' text as a control's description, which ipywidgets 7 would render as HTML and TeX."""
    return "".join(letter for letter in text if letter not in "<>&$\\")
