"""Running a pipeline as an attack: refine the surrogates, and take each batch through the loop."""

import inspect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from adversarium import register
from adversarium.core.diagnostics import Diagnostic
from adversarium.core.entries import Block
from adversarium.core.errors import InputError
from adversarium.core.evasion.oracle import Oracle
from adversarium.core.frameworks import seeded
from adversarium.core.stats import sign_test
from adversarium.core.threat import BoundThreat
from adversarium.robustness.transfer.catalogue import build, docstring, parameters, preset, presets
from adversarium.robustness.transfer.loop import State, iterate
from adversarium.robustness.transfer.pipeline import Pipeline, applicable_chains
from adversarium.robustness.transfer.surrogate import Ensemble, Surrogate

OnStep = Callable[[np.ndarray, int, Tensor], None]  # given rows, the steps so far, and the points
_ZERO_GRADIENT = Diagnostic(
    "zero-gradient",
    "understates",
    "For some records the surrogates' gradient was zero or NaN at every step, so the transfer "
    "attack could not move. That those records held says nothing.",
)


def run_pipeline(
    pipeline: Pipeline,
    ensemble: Ensemble,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    rng: torch.Generator,
    on_step: OnStep = lambda rows, steps, points: None,
) -> Tensor:
    """Each record's last point. `on_step` is called after each step of each batch.

    A batch that runs out of memory starts again in halves.
    """
    assert threat.eps is not None
    eps, chains = threat.eps, applicable_chains(pipeline, ensemble)
    variants: list[list[Surrogate]] = []

    def attack(rows: slice) -> Tensor:
        clean, goals = x[rows], y[rows]
        state = State(
            clean,
            goals,
            threat,
            rng,
            ensemble,
            chains,
            averages_losses=pipeline.ensemble == "losses",
            steps=pipeline.steps,
            step_size=pipeline.step_size or pipeline.pace * eps / min(pipeline.steps, 10),
            baseline=cache(partial(_baseline, pipeline, ensemble, clean, goals, threat, rng)),
            point=threat.random_start(clean, rng) if pipeline.random_start else clean,
            last_gradient=torch.zeros_like(clean),
            last_direction=torch.zeros_like(clean),
        )
        if not variants:
            variants.extend([_refine(model, state) for model in ensemble.models])
        had_gradient = torch.zeros_like(goals, dtype=torch.bool)
        with torch.enable_grad():
            for point in iterate(state, _turns(pipeline, variants, state)):
                had_gradient |= state.last_gradient.flatten(1).any(1)
                on_step(np.arange(rows.start, rows.stop), state.step + 1, point)
        if eps and not had_gradient.all():
            ensemble.report(_ZERO_GRADIENT)
        return state.point

    batch_size = min(model.batch_size for model in ensemble.models)
    return torch.cat(ensemble.limits.in_batches(pipeline.spec, len(x), batch_size, attack))


def _baseline(pipeline: Pipeline, *arguments: Any) -> Tensor:
    return run_pipeline(preset(pipeline.baseline), *arguments)


def _turns(
    pipeline: Pipeline, variants: list[list[Surrogate]], state: State
) -> Iterator[list[Surrogate]]:
    """Each step's models. A surrogate with several variants sends them in a random order."""
    queues = [itertools.cycle([each[i] for i in state.order(len(each))]) for each in variants]
    order = itertools.cycle(state.order(len(queues)) if pipeline.shuffle else range(len(queues)))
    size = pipeline.n_ensemble or (1 if pipeline.ensemble == "turns" else len(queues))
    while True:
        yield [next(queues[next(order)]) for _ in range(size)]


def _refine(model: Surrogate, state: State) -> list[Surrogate]:
    """The variants that the blocks make of a surrogate. New weights serve all later attacks too."""
    variants, ensemble = [model], state.team
    history: tuple[object, ...] = (model,)
    for block in (*state.chains["source_model_refinement"], *state.chains["backpropagation"]):
        history = (*history, block.function, block.spec)
        if not {"weights", "training"} & set(block.needs):
            variants = _apply(block, variants, state)
            continue
        if history not in ensemble.refined:
            seed = (ensemble.seed + ensemble.models.index(model) + len(history)) % 2**63
            rng = torch.Generator(state.rng.device).manual_seed(seed)
            with seeded(seed), torch.enable_grad():
                ensemble.refined[history] = _apply(block, variants, replace(state, rng=rng))
        variants = ensemble.refined[history]
        _check_accuracy(block, model, variants[-1], ensemble)
    return variants


def _apply(block: Block, models: list[Surrogate], state: State) -> list[Surrogate]:
    variants = []
    for model in models:
        answer = block(model, state.for_block(block))
        variants += answer if isinstance(answer, list) else [answer]
    if not (variants and all(isinstance(each, Surrogate) for each in variants)):
        raise InputError(f"The block {block.name} must return a surrogate, or a list of them.")
    return variants


@torch.no_grad()
def _check_accuracy(block: Block, before: Surrogate, after: Surrogate, ensemble: Ensemble) -> None:
    """Report a refinement that halves a surrogate's accuracy, beyond what chance explains."""
    x, y = (each[: min(before.batch_size, 64)] for each in ensemble.pool)
    was_right, is_right = ((model(x).argmax(1) == y).cpu().numpy() for model in (before, after))
    had, has = int(was_right.sum()), int(is_right.sum())
    if 2 * has < had and sign_test(was_right, is_right) < 1e-3:
        message = (
            f"After {block.name}, the surrogate {before.name!r} is right on {has} of {len(x)} "
            f"records, down from {had}, so the attack is weaker than it need be."
        )
        advice = "Lower the block's lr or noise, or give more surrogate_data."
        figures = {"block": block.name, "surrogate": before.name, "before": had, "after": has}
        ensemble.report(Diagnostic("surrogate-degraded", "understates", message, advice, figures))


def _register(name: str) -> None:
    """Make a preset an attack like any other, whose options are the settings of a pipeline."""

    def attack(
        model: Oracle,
        x: Tensor,
        y: Tensor,
        threat: BoundThreat,
        *,
        rng: torch.Generator,
        surrogates: Ensemble,
        **options: Any,
    ) -> Tensor:
        return run_pipeline(build(name, **options), surrogates, x, y, threat, rng)

    *own, _ = inspect.signature(attack).parameters.values()
    vars(attack)["__signature__"] = inspect.Signature([*own, *parameters(name)])
    attack.__name__, attack.__doc__ = name, docstring(name)
    register.attack(name, access="labels")(attack)


for _name in presets():
    _register(_name)
