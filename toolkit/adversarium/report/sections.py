"""The report's text and figures, written for a reader who knows no machine learning."""

from collections.abc import Iterator
from typing import Any

from adversarium import plots
from adversarium.core.registry import MEMBERSHIP, ROBUSTNESS
from adversarium.core.specs import parse_spec
from adversarium.core.threat import describe_eps
from adversarium.display.markup import figure, heading, paragraphs, result_table, table
from adversarium.display.pictures import has_images
from adversarium.membership import MembershipResult
from adversarium.report.auditing import Report
from adversarium.robustness import RobustnessResult

JSON_TYPE = "application/vnd.adversarium.report+json"


class Section:
    """HTML that a notebook shows, and data that travels with it in the notebook's outputs."""

    def __init__(self, parts: Iterator[str], data: dict[str, Any] | None = None) -> None:
        self.html, self._data = (
            f'<section class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</section>',
            data,
        )

    def _repr_mimebundle_(self, **_options: Any) -> dict[str, Any]:
        return {"text/html": self.html} | ({JSON_TYPE: self._data} if self._data else {})


def sections(report: Report) -> list[Section]:
    """The findings, leakage, robustness and method, each ready for `display`."""
    return [
        Section(_findings(report)),
        Section(_leakage(report.leak)),
        *(
            [Section(_robustness(report.fooled, report.smallest))]
            if report.fooled and report.smallest
            else []
        ),
        Section(_method(report), report.to_dict()),
    ]


def _findings(report: Report) -> Iterator[str]:
    yield heading(f"Audit of {report.leak.model_name}", 1)
    yield heading("Findings")
    yield heading("Does it reveal which records it was trained on?", 3)
    yield _lead(report.leak.summary())
    yield heading("Can small changes to its input fool it?", 3)
    untested = [note for note in report.notes if note.startswith("Robustness was not tested")]
    yield _lead(report.fooled.summary() if report.fooled else untested[0])
    if others := [note for note in report.notes if note not in untested]:
        yield heading("What was sampled or assumed", 3)
        yield paragraphs(" ".join(others))


def _lead(summary: str) -> str:
    """A summary with its answer in bold, and its warnings straight after."""
    answer, _, rest = summary.partition(". ")
    body, _, warnings = rest.partition("\n\nWarning: ")
    lead = paragraphs(answer.rstrip(".") + ".", "font-weight:600")
    if warnings:
        lead += paragraphs(f"Warning: {warnings}", "border-left:4px solid #D55E00;padding-left:1em")
    return lead + paragraphs(body)


def _leakage(leak: MembershipResult) -> Iterator[str]:
    yield heading("Leakage")
    yield paragraphs(
        "Each attack guesses from the model's answers whether a record was in the training set "
        "(a member). "
        "The chart shows how many members it identifies as it allows itself more false "
        "accusations. "
        "Curves above the diagonal beat guessing. The left edge matters most, since there an "
        "attacker is sure of individuals, but it also rests on the fewest records and is the "
        "noisiest."
    )
    yield figure(plots.roc(leak), "ROC curves of the membership attacks on log-log axes.")
    yield result_table(leak, leak.select(slices="all"), "attack")
    yield paragraphs(
        "TPR is the share of members identified, and FPR the share of non-members wrongly accused. "
        "Advantage is TPR minus FPR: 0 for guessing, 1 for a perfect attack. AUC is the chance "
        "that a member "
        "scores above a non-member: 0.5 for guessing. The naive advantage is what most tools "
        "report; luck "
        "inflates it in small groups. Small type gives the interval. An n/a means that there are "
        "too few non-members for that FPR, or that too many scores tie, as they do for a "
        "yes-or-no guess."
    )
    yield paragraphs(
        "In terms of differential privacy, where a smaller epsilon is more private: "
        f"{leak.epsilon()} This describes this one model and these records, and is no formal "
        "audit of the training method."
    )
    if len(rows := leak.select(leak.strongest)) > 1:
        yield heading("Leakage by group", 3)
        yield figure(
            plots.slices(leak, naive=True), "The strongest attack's advantage in each slice."
        )
        yield _folded("The numbers behind this chart", result_table(leak, rows, "slice"))


def _robustness(fooled: RobustnessResult, smallest: RobustnessResult) -> Iterator[str]:
    yield heading("Robustness")
    yield paragraphs(
        "Each attack changes a record that the model gets right, by no more than eps, until the "
        "model gets it "
        "wrong. Robust accuracy is the share of all records that are right and stay right. The "
        "chart shows how it falls as the attacker is allowed more; the dot is the figure in the "
        "findings."
    )
    yield figure(plots.accuracy(smallest, mark=fooled), "Accuracy under attack against eps.")
    yield result_table(fooled, fooled.select(slices="all"), "attack")
    if len(rows := fooled.select(fooled.strongest)) > 1:
        yield heading("Robustness by group", 3)
        yield figure(plots.slices(fooled), "Robust accuracy in each slice.")
        yield _folded("The numbers behind this chart", result_table(fooled, rows, "slice"))
    if has_images(fooled.clean) and rows["n_fooled"].iloc[0]:
        yield heading("Examples", 3)
        yield paragraphs(
            "The first records that were fooled, with the model's answer and confidence. None is "
            "a training record."
        )
        yield figure(
            plots.examples(fooled), "Original images, the changes, and the attacked images."
        )


def _method(report: Report) -> Iterator[str]:
    yield heading("Method")
    ran = [
        (MEMBERSHIP, report.leak.attacks),
        (ROBUSTNESS, report.fooled.attacks if report.fooled else []),
    ]
    yield table(
        ["Attack", "What it does"],
        [
            (spec, registry.entries[parse_spec(spec)[0]].description)
            for registry, specs in ran
            for spec in specs
        ],
    )
    yield paragraphs(
        "Membership thresholds are chosen on other records than those on which they are "
        "measured. Verdicts and "
        "intervals allow for the number of attacks and groups compared: if the model leaked "
        "nothing, at most 1 "
        "audit in 20 would say 'leak' anywhere. All of this assumes that members and non-members "
        "come from one source."
    )
    settings = report.settings
    facts = {
        "Model": f"{settings.model} ({report.framework})",
        "Members": settings.members or "the zoo model's training records",
        "Non-members": settings.non_members or "records from the same data set that it never saw",
        "Reference models": report.leak.n_references or "none",
        "Seed": settings.seed,
        "Versions": ", ".join(f"{name} {version}" for name, version in report.versions.items()),
    }
    if report.fooled:
        threat = report.fooled.threat
        knowledge = (
            f"{threat.queries:,} queries a record"
            if threat.queries
            else "full knowledge of the model"
        )
        facts["Threat"] = f"L{threat.norm} norm, eps {describe_eps(threat.eps or 0)}, {knowledge}"
    yield table([], facts.items())


def _folded(title: str, html: str) -> str:
    return f"<details><summary>{title}</summary>{html}</details>"
