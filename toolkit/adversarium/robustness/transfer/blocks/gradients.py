"""Blocks that work out the gradient, and those that turn it into a direction."""

import torch
from pydantic import PositiveInt
from torch import Tensor

from adversarium import register
from adversarium.core.arrays import per_record
from adversarium.robustness.transfer.pipeline import NonNegative, Share
from adversarium.robustness.transfer.state import State


@register.block("grad_calculation", "general")
def general(x: Tensor, state: State) -> Tensor:
    """The gradient as it is."""
    return state.gradient(x)


@register.block("grad_calculation", "PGN")
def penalise_gradient_norm(
    x: Tensor,
    state: State,
    *,
    zeta: NonNegative = 3,
    delta: Share = 0.5,
    N: PositiveInt = 20,  # noqa: N803 - as config files spell it
) -> Tensor:
    """Seek flat ground: at random points nearby, blend the gradient with that a step downhill."""
    radius, total = zeta * state.per_value(state.eps), torch.zeros_like(x)
    for _ in range(N):
        point = x + state.uniform(*x.shape, low=-radius, high=radius)
        first = state.gradient(point)
        second = state.gradient(point - state.per_value(state.step_size) * normalised(first))
        total += first.lerp(second, delta)
    return total / N


@register.block("update_dir_calculation", "sgd")
def sgd(gradient: Tensor, state: State) -> Tensor:
    """Step along the gradient itself."""
    return gradient


@register.block("update_dir_calculation", "momentum")
def momentum(
    gradient: Tensor, state: State, *, decay: NonNegative = 1, normalise: bool = True
) -> Tensor:
    """Step along the sum of all gradients so far, each scaled to the same size."""
    added = normalised(gradient) if normalise else gradient
    velocity: Tensor = decay * state.memory.get("velocity", 0) + added
    state.memory["velocity"] = velocity
    return velocity


@register.block("update_dir_calculation", "var_tuning")
def variance_tuning(
    gradient: Tensor,
    state: State,
    *,
    step_size: NonNegative = 1,
    n_samples: PositiveInt = 5,
    radius: NonNegative = 1.5,
) -> Tensor:
    """Add how far the last step's gradient was from the mean gradient around it."""
    tuned: Tensor = gradient + step_size * state.memory.get("variance", 0)
    if state.step + 1 < state.steps:
        reach = radius * state.per_value(state.eps)
        around = sum(
            state.gradient(state.point + state.uniform(*gradient.shape, low=-reach, high=reach))
            for _ in range(n_samples)
        )
        state.memory["variance"] = around / n_samples - gradient
    return tuned


def normalised(gradient: Tensor) -> Tensor:
    """Each record's gradient over its mean absolute value; zero stays zero."""
    size = gradient.flatten(1).abs().mean(1)
    return gradient / per_record(size.clamp_min(torch.finfo(size.dtype).tiny), gradient)
