"""Charts of an audit's numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from adversarium.core.errors import InputError
from adversarium.core.results import Result
from adversarium.core.threat import describe_eps
from adversarium.display.style import (
    BLUE,
    COLOURS,
    DASHES,
    GREY,
    RED,
    Plot,
    as_percent,
    shorten,
    styled,
)
from adversarium.membership import MembershipResult
from adversarium.membership.table import LEAK, NO_LEAK
from adversarium.membership.wording import needs_reason
from adversarium.robustness import RobustnessResult

_MOST_POINTS = 2000


@styled
def roc(
    leak: MembershipResult,
    attacks: str | Sequence[str] | None = None,
    *,
    slice_name: str = "all",
    log: bool = True,
) -> Plot:
    """ROC curves. The log-log scale shows the corner that matters: few false accusations."""
    require(leak, MembershipResult)
    names = leak.attacks if attacks is None else [attacks] if isinstance(attacks, str) else attacks
    figure = Plot(figsize=(7.2, 4.6), layout="constrained")
    axes = figure.subplots()
    counts = leak.select(leak.attacks[0], slice_name).iloc[0]
    floor = min(0.1, 1 / max(counts["n_non_members"], 1)) if log else 0
    for number, attack in enumerate(names):
        points = leak.roc(attack, slice_name)
        look: dict[str, Any] = {"color": COLOURS[number % len(COLOURS)], "label": shorten(attack)}
        if len(points) <= 3:  # a yes-or-no guess is one point, not a curve
            axes.plot(points["fpr"].iloc[1], points["tpr"].iloc[1], "o", clip_on=False, **look)
            continue
        points = points.iloc[
            np.unique(np.geomspace(1, len(points), _MOST_POINTS).round().astype(int) - 1)
        ]
        fpr, tpr = points["fpr"].clip(floor / 2), points["tpr"].clip(floor / 2)
        axes.step(fpr, tpr, where="post", linestyle=DASHES[number % len(DASHES)], **look)
    axes.plot([floor, 1], [floor, 1], color=GREY, linewidth=1, label="guessing", zorder=1)
    scale = "log" if log else "linear"
    axes.set(xscale=scale, yscale=scale, xlim=(floor, 1), ylim=(floor, 1), aspect="equal")
    axes.set(xlabel="Non-members wrongly accused (FPR)", ylabel="Members identified (TPR)")
    axes.set_title(f"{counts['n_members']:,} members, {counts['n_non_members']:,} non-members")
    axes.minorticks_off()
    axes.xaxis.set_major_formatter(as_percent())
    axes.yaxis.set_major_formatter(as_percent())
    axes.grid(alpha=0.25)
    axes.legend(loc="upper left", bbox_to_anchor=(1.03, 1))
    return figure


@styled
def scores(leak: MembershipResult, attack: str) -> Plot:
    """Where members and non-members fall when all records are ranked by an attack's score."""
    require(leak, MembershipResult)
    records = leak._records_of(attack)
    ranks = (records["score"].rank() - 0.5) / len(records)
    figure = Plot(figsize=(7.2, 3), layout="constrained")
    axes = figure.subplots()
    for name, side, colour, dashes in (
        ("members", True, RED, "-"),
        ("non-members", False, BLUE, "--"),
    ):
        own = ranks[records["member"] == side]
        counts, edges = np.histogram(own, 20, (0, 1))
        axes.stairs(
            counts / len(own), edges, color=colour, linestyle=dashes, linewidth=2, label=name
        )
    axes.set(
        xlabel=f"Rank by {shorten(attack)} score, from least to most like a member",
        ylabel="Share of the set",
        xlim=(0, 1),
    )
    axes.xaxis.set_major_formatter(as_percent())
    axes.yaxis.set_major_formatter(as_percent())
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1))
    return figure


@styled
def slices(
    result: Result,
    attack: str | None = None,
    slices: str | Sequence[str] | None = None,
    *,
    naive: bool = False,
) -> Plot:
    """One attack's advantage, or robust accuracy, on each slice, with intervals.

    By default it shows the strongest attack. With `naive`, `advantage_naive` is marked too.
    """
    require(result, Result)
    attack = attack or result.strongest
    rows = result.select(attack, slices)
    height = 1.2 + 0.27 * len(rows)
    # Fixed margins: an automatic layout would double the time of a widget's redraw.
    figure = Plot(figsize=(7.6, height))
    axes = figure.add_axes((0.28, 0.7 / height, 0.53, 1 - 1.05 / height))
    places = np.arange(len(rows))
    if isinstance(result, MembershipResult):
        column, label, notes = (
            "advantage",
            "Advantage (TPR - FPR), simultaneous 95% intervals",
            rows["verdict"],
        )
        colours = [{LEAK: RED, NO_LEAK: BLUE}.get(verdict, GREY) for verdict in notes]
        if needs_reason(rows).any():
            notes = notes.mask(needs_reason(rows), "leak*")
            label += "\n* shown by other evidence, such as a few exposed records"
        axes.axvline(0, color=GREY, linewidth=1)
        if naive:
            axes.plot(
                rows["advantage_naive"],
                places,
                "x",
                color="black",
                label="naive advantage",
                zorder=3,
            )
    elif rows["robust_accuracy"].notna().any():
        column, label = "robust_accuracy", "Right under attack, 95% intervals"
        notes, colours = (
            rows["n_held"].astype(str) + " of " + rows["n_records"].astype(str),
            [RED] * len(rows),
        )
        axes.plot(
            rows["clean_accuracy"], places, "o", color=BLUE, fillstyle="none", label="unattacked"
        )
        axes.set_xlim(-0.03, 1.03)
        axes.xaxis.set_major_formatter(as_percent())
    else:
        column, label = "median_distance", "Median distance to an example, 95% intervals"
        notes, colours = rows["n_fooled"].astype(str) + " fooled", [RED] * len(rows)
    axes.hlines(places, rows[f"{column}_low"], rows[f"{column}_high"], colours, linewidth=2)
    axes.scatter(rows[column], places, c=colours, zorder=2)
    for place, (note, colour) in enumerate(zip(notes, colours, strict=True)):
        axes.text(
            1.02, place, note, color=colour, va="center", transform=axes.get_yaxis_transform()
        )
    axes.set_yticks(places, [shorten(result._slice_title(name)) for name in rows["slice"]])
    axes.set(xlabel=label, ylim=(len(rows) - 0.4, -0.6))
    axes.set_title(f"Attack: {shorten(attack)}", y=1)
    axes.grid(axis="x", alpha=0.25)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower left", bbox_to_anchor=(0.95, 1), borderpad=0, handletextpad=0.1)
    return figure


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


def require(result: object, kind: type) -> None:
    """Refuse the wrong kind of result."""
    if not isinstance(result, kind):
        raise InputError(
            f"This view shows a {kind.__name__}, not a {type(result).__name__}. Pass an audit's "
            "result."
        )
