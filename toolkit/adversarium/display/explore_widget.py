"""The widget that browses a result by attack and slice."""

import ipywidgets

from adversarium.core.results import Result
from adversarium.core.slicing import family
from adversarium.display import markup, slice_chart
from adversarium.display.panel import Panel, plain_words
from adversarium.display.sources import Results, Sources
from adversarium.membership import MembershipResult


def explore(result: Results, *, label: str = "Framework", name: str = "result") -> Panel:
    """Choose an attack and slices, and see the plot, summary and table. No choice changes a row.

    Args:
        result: An audit's result, or a dict of results with the same attacks and slices. A value
            may be a function, which is called when it is first chosen.
        label: What the dict's keys are.
        name: The variable that holds `result`, for the call that is shown.
    """
    sources = Sources(result, Result, label, name)  # type: ignore[type-abstract]
    table = sources.first.table
    families = list(dict.fromkeys(map(family, table["slice"])))[1:]
    controls = sources.controls | {
        "attack": ipywidgets.Dropdown(
            options=list(table["attack"].unique()),
            value=sources.first.strongest,
            description="Attack",
        ),
        **{
            f"by_{kind}": ipywidgets.Checkbox(
                kind == families[-1], description=f"By {plain_words(kind)}", indent=False
            )
            for kind in families
        },
    }

    def draw(attack: str, source: object = None, **ticked: bool) -> tuple[str, str]:
        shown, variable, choice = sources.chosen(source)
        slices = ["all", *(kind for kind in families if ticked[f"by_{kind}"])]
        naive = isinstance(shown, MembershipResult)
        plot = slice_chart.slices(shown, attack, slices, naive=naive)
        html = (
            markup.figure(plot, f"The attack {attack} on each slice; the table holds the numbers.")
            + markup.paragraphs(shown.summary(attack, slices))
            + markup.result_table(shown, shown.select(attack, slices), "slice")
        )
        arguments = f"{attack!r}, {slices!r}"
        return html, (
            f"{choice}display(adv.plots.slices({variable}, {arguments}{', naive=True' * naive}))\n"
            f"print({variable}.summary({arguments}))\n"
            f"{variable}.select({arguments})"
        )

    return Panel(controls, draw)
