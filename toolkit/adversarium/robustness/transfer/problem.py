"""Transfer attacks outside an audit: propose once on the surrogates, and verify on any target."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adversarium.core.classifier import Classifier, borrowing, warn_of_device
from adversarium.core.errors import InputError, whole_number
from adversarium.core.evasion.problem import Problem, make_problem
from adversarium.core.evasion.run import Proposal, chunks
from adversarium.core.evasion.verify import check
from adversarium.core.records import as_records
from adversarium.core.runtime.progress import progress_bar
from adversarium.core.threat import Threat
from adversarium.robustness.transfer.attack import OnStep, run_pipeline
from adversarium.robustness.transfer.catalogue import preset
from adversarium.robustness.transfer.models import bind_beside, bind_first, has_channels_last, named
from adversarium.robustness.transfer.pipeline import Pipeline
from adversarium.robustness.transfer.surrogate import with_surrogates


def craft(
    surrogates: Any,
    records: Any,
    threat: Threat,
    attack: str | Pipeline = "transfer",
    *,
    targets: Any = None,
    surrogate_data: Any = None,
    seed: int = 0,
) -> np.ndarray:
    """A candidate for every record, shaped like x. No target is asked, so none is verified.

    The arguments are those of `robustness.audit`; the first surrogate's bounds apply.
    """
    pipeline, models = preset(attack), named(surrogates, "surrogates")
    data = as_records(records, "records")
    problem = surrogate_problem(models, data, threat, targets, surrogate_data, seed)
    examples = propose(problem, pipeline).candidates
    warn_of(problem)
    if has_channels_last(data.x.shape, models[0]):
        examples = examples.movedim(1, -1)
    return examples.contiguous().numpy()


def surrogate_problem(
    surrogates: Any,
    records: Any,
    threat: Threat,
    targets: Any = None,
    surrogate_data: Any = None,
    seed: int = 0,
) -> Problem:
    """A problem without a target. The first surrogate stands in, with its classes and bounds."""
    if not isinstance(threat, Threat) or threat.eps is None:
        raise InputError(f"threat is {threat!r}. Give one with an eps, as in Threat('inf', 0.1).")
    if threat.norm == "0":
        raise InputError("Transfer attacks work in the 'inf' or '2' norm only. Change the norm.")
    models, seed = named(surrogates, "surrogates"), whole_number("seed", seed, minimum=0)
    with borrowing(*models, seed=seed):
        first, data = bind_first(models[0], as_records(records, "records"))
        problem = make_problem(first, data, threat, targets=targets, seed=seed, optimize=False)
        return with_surrogates(problem, models, surrogate_data)


def propose(problem: Problem, pipeline: Pipeline, on_step: OnStep | None = None) -> Proposal:
    """A candidate for every record, since any of them may be one that some target gets right.

    This is the function that an audit runs, without the oracle: nothing is queried, all records
    share one set of refined surrogates, and an error in a user's block reaches the user.
    """
    device = problem.model.device
    x, goals = problem.x.to(device), problem.goals.to(device)
    rng = torch.Generator(device).manual_seed(problem.seed % 2**63)
    models = [each.original.classifier for each in problem.surrogates.models]
    with borrowing(*models, seed=problem.seed), progress_bar(len(x), "transfer attack") as bar:

        def observe(rows: np.ndarray, steps: int, points: Tensor) -> None:
            if on_step:
                on_step(rows, steps, points)
            if steps == pipeline.steps:
                bar.update(len(rows))

        threat = problem.threat.relaxed()
        found = run_pipeline(pipeline, problem.surrogates, x, goals, threat, rng, observe)
    return Proposal(pipeline.spec, problem.threat.with_rules_kept(found, x).cpu())


def against(problem: Problem, model: Classifier) -> Problem:
    """The same problem, with `model` as its target."""
    with borrowing(model, seed=problem.seed):
        bound = bind_beside(model, problem.original, problem.x, problem.y)
        # Tensors stay on the threat's device, and the backend moves them if it must.
        warn_of_device(bound.classifier)
        target = problem.against(replace(bound, device=problem.model.device))
    with borrowing(model, seed=problem.seed):
        target.clean  # noqa: B018 - asked now, so that a random model meets every proposal alike
    return target


def fooled(
    problem: Problem, target: Problem, examples: Tensor, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """For each of the `rows`, whether the target had it right, and its example meets the goal.

    These are the checks of `verify` without its tables, which cost too much to build at each step.
    """
    on_target = replace(problem, original=target.original, is_random=target.is_random)
    device = problem.model.device
    right, met = np.flatnonzero(target.correct[rows]), np.zeros(len(examples), bool)
    with borrowing(target.original.classifier, seed=problem.seed):
        for part in chunks(target, right, "labels"):
            x, y = (each[rows][part].to(device) for each in (problem.x, problem.goals))
            checked = check(on_target, examples[part].to(x), x, y, False, torch.tensor(False))
            for refusal in filter(None, checked.refusals):
                name = target.model.name
                raise InputError(f"The model {name!r} fails on some records: {refusal.text}.")
            met[part] = checked.fooled.cpu().numpy()
    return met


def warn_of(problem: Problem) -> None:
    """Issue the ensemble's diagnostics as Python warnings, for want of a result to hold them."""
    for diagnostic in problem.surrogates.diagnostics:
        warnings.warn(str(diagnostic), stacklevel=3)
