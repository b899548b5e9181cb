"""The widget that browses a result by attack and slice."""

import functools
from collections.abc import Callable, Mapping

import ipywidgets

from adversarium.core.errors import InputError
from adversarium.core.results import Result
from adversarium.core.slicing import family
from adversarium.display import charts, markup
from adversarium.display.panel import Panel
from adversarium.membership import MembershipResult


def explore(
    result: Result | Mapping[str, Result | Callable[[], Result]],
    *,
    label: str = "Framework",
    name: str = "result",
) -> Panel:
    """Choose an attack and slices, and see the plot, summary and table. No choice changes a row.

    Args:
        result: An audit's result, or a dict of results with the same attacks and slices. A value
            may be a function, which is called when it is first chosen.
        label: What the dict's keys are.
        name: The variable that holds `result`, for the call that is shown.
    """
    sources = dict(result) if isinstance(result, Mapping) else {"": result}
    if not sources:
        raise InputError("result is empty. Give at least one result.")

    @functools.cache
    def computed(key: str) -> Result:
        source = sources[key]
        found = source() if callable(source) else source
        charts.require(found, Result)
        return found

    first = computed(next(iter(sources)))
    families = list(dict.fromkeys(map(family, first.table["slice"])))[1:]
    controls = (
        {"source": ipywidgets.Dropdown(options=list(sources), description=label)}
        if len(sources) > 1
        else {}
    )
    controls["attack"] = ipywidgets.Dropdown(
        options=list(first.table["attack"].unique()), value=first.strongest, description="Attack"
    )
    for number, kind in enumerate(families):
        # ipywidgets 7 renders a description as HTML, and attribute names are the user's text.
        words = "".join(letter for letter in kind if letter not in "<>&$\\")
        controls[f"by_{kind}"] = ipywidgets.Checkbox(
            number == len(families) - 1, description=f"By {words}", indent=False
        )

    def draw(attack: str, source: str = next(iter(sources)), **ticked: bool) -> tuple[str, str]:
        shown = computed(source)
        slices = ["all", *(kind for kind in families if ticked[f"by_{kind}"])]
        arguments = f"{attack!r}, {slices!r}"
        extra = ", naive=True" if isinstance(shown, MembershipResult) else ""
        plot = charts.slices(shown, attack, slices, naive=bool(extra))
        html = (
            markup.figure(plot, f"The attack {attack} on each slice; the table holds the numbers.")
            + markup.paragraphs(shown.summary(attack, slices))
            + markup.result_table(shown, shown.select(attack, slices), "slice")
        )
        variable = "shown" if isinstance(result, Mapping) else name
        choice = (
            f"shown = {name}[{source!r}]{'()' * callable(sources[source])}\n"
            if isinstance(result, Mapping)
            else ""
        )
        return html, (
            f"{choice}display(adv.plots.slices({variable}, {arguments}{extra}))\n"
            f"print({variable}.summary({arguments}))\n{variable}.select({arguments})"
        )

    return Panel(controls, draw)
