"""Tables of how often examples transfer. Each counts only the records that the target had right.

`surrogates` and `models` (the targets) are each a model, a list, or a dict by name. `options`
are `targets`, `surrogate_data` and `seed`, as in `robustness.audit`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from adversarium.core.errors import InputError
from adversarium.core.evasion.problem import Problem
from adversarium.core.stats import ALPHA, binomial_interval
from adversarium.core.threat import Threat, check_eps, read_eps
from adversarium.robustness.transfer.catalogue import preset
from adversarium.robustness.transfer.models import check_same_task, named
from adversarium.robustness.transfer.pipeline import Pipeline, chains_of
from adversarium.robustness.transfer.problem import (
    against,
    fooled,
    propose,
    surrogate_problem,
    warn_of,
)

Spec = str | Pipeline
Row = dict[str, Any]


def matrix(
    surrogates: Any,
    models: Any,
    records: Any,
    threat: Threat,
    attack: Spec = "transfer",
    **options: Any,
) -> pd.DataFrame:
    """Success from each surrogate to each target. A list among the surrogates is an ensemble."""
    pipeline, rows = preset(attack), []
    targets: list[Problem] = []
    for name, group in _groups(surrogates).items():
        problem = surrogate_problem(group, records, threat, **options)
        targets = targets or [against(problem, model) for model in named(models, "models")]
        for target in targets:
            check_same_task(target.original, problem.original)
        rows += row_of_matrix(name, problem, pipeline, targets)
        warn_of(problem)
    return pd.DataFrame(rows)


def row_of_matrix(
    name: str, problem: Problem, pipeline: Pipeline, targets: list[Problem]
) -> list[Row]:
    """The cells of `matrix` for one surrogate or ensemble."""
    own = [id(each.original.classifier.model) for each in problem.surrogates.models]
    rows = _rates(problem, pipeline, targets, surrogate=name)
    for row, target in zip(rows, targets, strict=True):
        row["white_box"] = id(target.model.classifier.model) in own
    return rows


def compare(
    surrogates: Any,
    models: Any,
    records: Any,
    threat: Threat,
    attacks: Iterable[Spec],
    **options: Any,
) -> pd.DataFrame:
    """Success of each attack on each target."""
    listed = [attacks] if isinstance(attacks, Spec) else list(attacks)
    pipelines = {getattr(each, "spec", each): preset(each) for each in listed}
    if not pipelines:
        raise InputError("attacks is empty. Name at least one, such as 'mi_fgsm'.")
    problem, targets = _problems(surrogates, models, records, threat, options)
    rows = []
    for name, pipeline in pipelines.items():
        rows += _rates(problem, pipeline, targets, attack=name)
    warn_of(problem)
    return pd.DataFrame(rows)


def by_steps(
    surrogates: Any,
    models: Any,
    records: Any,
    threat: Threat,
    attack: Spec = "transfer",
    **options: Any,
) -> pd.DataFrame:
    """Success on each target, had the attack been stopped after each of its steps."""
    pipeline = preset(attack)
    problem, targets = _problems(surrogates, models, records, threat, options)
    met = np.zeros((pipeline.steps, len(targets), len(problem.x)), bool)

    def note(rows: np.ndarray, steps: int, points: Tensor) -> None:
        met[steps - 1][:, rows] = [fooled(problem, each, points, rows) for each in targets]

    propose(problem, pipeline, note)
    warn_of(problem)
    return pd.DataFrame(
        {"steps": steps, **_rate(target, n)}
        for steps, counts in enumerate(met.sum(2), start=1)
        for target, n in zip(targets, counts, strict=True)
    )


def by_eps(
    surrogates: Any,
    models: Any,
    records: Any,
    threat: Threat,
    attack: Spec = "transfer",
    *,
    eps: Iterable[float] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Success on each target at each `eps`; by default, at each quarter of the threat's."""
    pipeline = preset(attack)
    problem, targets = _problems(surrogates, models, records, threat, options)
    radii = np.linspace(0, threat.eps or 0, 5)[1:] if eps is None else np.array(eps, object)
    threats = [replace(problem.threat, eps=read_eps(each)) for each in np.atleast_1d(radii)]
    for each in threats:
        check_eps(each, *(side.cpu().numpy() for side in each.bounds))
    rows = []
    for each in threats:
        rows += _rates(replace(problem, threat=each), pipeline, targets, eps=each.eps)
    warn_of(problem)
    return pd.DataFrame(rows)


def ablation(
    surrogates: Any,
    models: Any,
    records: Any,
    threat: Threat,
    attack: Spec = "transfer",
    **options: Any,
) -> pd.DataFrame:
    """What each block adds: the success with all blocks, less the success without that one.

    The gain's interval is exact and paired: it rests on the records whose outcome differs.
    """
    pipeline = preset(attack)
    ablated = _without_each(pipeline)
    if not ablated:
        raise InputError("attack has only I-FGSM's own blocks. Give one with more, as 'mi_di' has.")
    problem, targets = _problems(surrogates, models, records, threat, options)
    with_all, rows = _fooled_by(problem, pipeline, targets), []
    for name, lesser in ablated:
        without = _fooled_by(problem, lesser, targets)
        for target, full, rest in zip(targets, with_all, without, strict=True):
            rate = _rate(target, int(full.sum()))
            rows.append({"block": name, **rate, **_gain(full, rest, rate["n_attacked"])})
    warn_of(problem)
    return pd.DataFrame(rows)


def _problems(
    surrogates: Any, models: Any, records: Any, threat: Threat, options: dict[str, Any]
) -> tuple[Problem, list[Problem]]:
    """The problem on which to attack, and one for each target on which to verify."""
    problem = surrogate_problem(surrogates, records, threat, **options)
    return problem, [against(problem, model) for model in named(models, "models")]


def _groups(surrogates: Any) -> dict[str, Any]:
    """The rows of a matrix, by name."""
    if isinstance(surrogates, Mapping) and surrogates:
        return {str(name): group for name, group in surrogates.items()}
    listed = surrogates if isinstance(surrogates, list | tuple) and surrogates else [surrogates]
    groups: dict[str, Any] = {}
    for group in listed:
        name = " + ".join(model.name for model in named(group, "surrogates"))
        while name in groups:
            name += "'"
        groups[name] = group
    return groups


def _fooled_by(problem: Problem, pipeline: Pipeline, targets: list[Problem]) -> list[np.ndarray]:
    examples = propose(problem, pipeline).candidates
    return [fooled(problem, target, examples) for target in targets]


def _rates(problem: Problem, pipeline: Pipeline, targets: list[Problem], **first: Any) -> list[Row]:
    """One attack's row for each target, which begins with the columns `first`."""
    found = zip(targets, _fooled_by(problem, pipeline, targets), strict=True)
    return [first | _rate(target, int(met.sum())) for target, met in found]


def _rate(target: Problem, n_fooled: int) -> Row:
    n_attacked = int(target.correct.sum())
    low, high = binomial_interval(n_fooled, n_attacked)
    return {
        "target": target.model.name,
        "n_attacked": n_attacked,
        "n_fooled": n_fooled,
        "success": n_fooled / n_attacked if n_attacked else np.nan,
        "success_low": low,
        "success_high": high,
    }


def _gain(full: np.ndarray, without: np.ndarray, size: int) -> Row:
    won, lost = int((full & ~without).sum()), int((without & ~full).sum())
    won_low, won_high = binomial_interval(won, size, ALPHA / 2)
    lost_low, lost_high = binomial_interval(lost, size, ALPHA / 2)
    return {
        "n_fooled_without": int(without.sum()),
        "gain": (won - lost) / size if size else np.nan,
        "gain_low": won_low - lost_high,
        "gain_high": won_high - lost_low,
    }


def _without_each(pipeline: Pipeline) -> list[tuple[str, Pipeline]]:
    """Each block that I-FGSM lacks, and the pipeline without it."""
    found, plain = [], Pipeline()
    for slot, chain in chains_of(pipeline).items():
        for block in chain:
            if block.name not in (getattr(plain, slot), "identity"):
                rest = "|".join(each.spec for each in chain if each is not block)
                found.append((block.spec, pipeline.replace(**{slot: rest or getattr(plain, slot)})))
    return found
