"""The chart of accuracy against eps."""

import numpy as np
from matplotlib.axes import Axes

from adversarium.core.errors import InputError
from adversarium.core.threat import describe_eps
from adversarium.display.style import (
    COLOURS,
    DASHES,
    Plot,
    as_percent,
    require,
    shorten,
    styled,
)
from adversarium.robustness import RobustnessResult


@styled
def accuracy(
    fooled: RobustnessResult, *, up_to: float | None = None, mark: RobustnessResult | None = None
) -> Plot:
    """Accuracy against eps, from an audit with `eps=None`. `mark` adds an audit at one eps."""
    require(fooled, RobustnessResult)
    if fooled.threat.eps is not None:
        raise InputError(
            "fooled was audited at one eps. For a curve, audit with Threat(norm, eps=None)."
        )
    found = fooled.records.loc[fooled.records["distance"] > 0, "distance"]
    marked = 0.0 if mark is None else mark.threat.eps or 0.0
    up_to = up_to or max(1.1 * found.quantile(0.95) if len(found) else 1.0, 1.2 * marked)
    figure = Plot(figsize=(7.2, 3.8), layout="constrained")
    axes = figure.subplots()
    for number, attack in enumerate(fooled.attacks):
        curve = fooled.curve(np.linspace(0, up_to, 200), attack)
        colour, dashes = COLOURS[number % len(COLOURS)], DASHES[number % len(DASHES)]
        axes.plot(
            curve["eps"], curve["robust_accuracy"], dashes, color=colour, label=shorten(attack)
        )
        axes.fill_between(
            curve["eps"],
            curve["robust_accuracy_low"],
            curve["robust_accuracy_high"],
            color=colour,
            alpha=0.15,
            linewidth=0,
        )
    if mark is not None:
        _mark_audit(axes, mark, marked)
    axes.set(
        xlabel=f"Allowed change, eps (L{fooled.threat.norm} norm)",
        ylabel="Right under attack",
        xlim=(0, up_to),
        ylim=(0, 1),
    )
    axes.set_title(f"{len(fooled.clean):,} records, with 95% intervals")
    axes.yaxis.set_major_formatter(as_percent())
    axes.grid(alpha=0.25)
    axes.legend()
    return figure


def _mark_audit(axes: Axes, audit: RobustnessResult, eps: float) -> None:
    row = audit.table.iloc[0]
    axes.vlines(eps, row["robust_accuracy_low"], row["robust_accuracy_high"], "black")
    axes.plot(
        eps,
        row["robust_accuracy"],
        "o",
        color="black",
        label=f"at {describe_eps(eps)}, {row['n_records']:,} records",
    )
