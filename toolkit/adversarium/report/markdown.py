"""`report.md`: the report's first screen, short enough for a pull request or a model card."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from adversarium.core.stats import ENDS
from adversarium.report.gates import PASSED
from adversarium.report.metrics import TITLES, as_text
from adversarium.report.overview import Risk
from adversarium.report.summary import describe_outcome, warning_lines

MOST_BYTES = 6000
# The most items in a list, and characters in a text. Each is tried until the page fits.
_CUTS = ((12, 400), (6, 250), (4, 160), (2, 100), (1, 45))
_MARKUP = re.compile(r"[\\`*\[\]<>|~$#!&]|(?<!\w)_|_(?!\w)|(?<=_)_|_(?=_)")


def as_markdown(content: dict[str, Any]) -> str:
    """The page for the `content` of `report.json`."""
    pages = ("\n\n".join(_blocks(content, *cut)) + "\n" for cut in _CUTS)
    return next(page for page in pages if len(page.encode()) < MOST_BYTES)


def _blocks(content: dict[str, Any], most: int, longest: int) -> Iterator[str]:
    def text(value: object) -> str:
        """Users' words as plain text on one line."""
        line = " ".join(str(value).split())
        line = line if len(line) <= longest else line[: longest - 1] + "…"
        return _MARKUP.sub(lambda found: "\\" + found[0], line)

    def table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
        lines = [header, ["---"] * len(header), *(map(text, row) for row in rows)]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)

    def rest(items: list[Any]) -> list[str]:
        return [f"The full report has {len(items) - most} more."] * (len(items) > most)

    overview, provenance = content["overview"], content["provenance"]
    yield f"# {text(content['title'])}"
    yield f"Model: {text(content['model'])}. Date: {provenance['date']}."
    yield f"**{overview['status']}** {overview['reconciliation'] or ''}".strip()
    risks = ([each[key] for key in Risk._fields] for each in overview["risks"])
    yield table(["Risk", "Severity", "Finding", "What to do"], risks)
    yield overview["scale"]
    if gates := sorted(content["gates"], key=lambda each: each["outcome"] == PASSED):
        yield "## Release gates"
        rows = [(each["gate"], describe_outcome(each["outcome"]), each["reason"]) for each in gates]
        yield from [table(["Fail if", "Outcome", "Why"], rows[:most]), *rest(rows)]
    if warnings := warning_lines(content):
        yield "## Warnings"
        yield from ["\n".join(f"- {text(each)}" for each in warnings[:most]), *rest(warnings)]
    yield "## Figures"
    yield table(["Metric", "Value", "95% confidence interval", "Records"], _figures(content))
    yield "An attack that fails proves only that it failed, so the model can be worse than shown."
    yield "## Provenance"
    facts = [
        f"{each['role'].replace('_', '-')} ({text(each['name'])}): SHA-256 {each['sha256']}"
        for each in provenance["hashes"]
    ]
    versions = (
        f"Adversarium {content['versions']['adversarium']}, seed {content['parameters']['seed']}"
    )
    versions += f", on {text(provenance['device'])}" if provenance.get("device") else ""
    yield from ["\n".join(f"- {each}" for each in [versions, *facts[:most]]), *rest(facts)]
    command = "\n".join(provenance["command"].splitlines())
    fits = len(command.encode()) <= 3 * longest
    yield "The command that repeats it" + (":" if fits else " is in the full report.")
    if fits:
        yield textwrap.indent(command, "    ", lambda _: True)


def _figures(content: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    row = content["groups"][0]
    sizes = dict.fromkeys(("accuracy", "mean_recall"), row["n_non_members"])
    sizes["robust_accuracy"] = row["n_attacked"]
    for metric, title in TITLES.items():
        if row[metric] is not None:
            value, low, high = (as_text(metric, row[metric + end]) for end in ENDS)
            size = sizes.get(metric, row["n_members"] + row["n_non_members"])
            yield title, value, f"{low} to {high}", f"{size:,}"
