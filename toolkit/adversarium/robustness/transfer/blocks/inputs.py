"""Input transformations: where the gradient is taken, and on which copies of the record."""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from adversarium import register
from adversarium.core.arrays import per_record
from adversarium.core.errors import InputError
from adversarium.robustness.transfer.blocks.gradients import normalised
from adversarium.robustness.transfer.pipeline import NonNegative, Positive, Share
from adversarium.robustness.transfer.state import State

SLOT = "input_transformation"
_MOST_GROWTH = 4


@register.block(SLOT, "identity")
def identity(x: Tensor, state: State) -> Tensor:
    """No change."""
    return x


@register.block(SLOT, "DI", needs=["images"])
def diverse_inputs(
    x: Tensor,
    state: State,
    *,
    in_size: PositiveInt | None = None,
    out_size: PositiveInt | None = None,
    growth: Annotated[float, Field(ge=1, le=_MOST_GROWTH)] | None = None,
    probability: Share = 0.5,
) -> Tensor:
    """Shrink the image a little, and shift it within a black frame.

    The frame is `growth` times the image, or `out_size` over `in_size` whatever the image's size.
    """
    height, width = x.shape[2:]
    if out_size is not None:
        growth = out_size / (in_size or height)
        if not 1 <= growth <= _MOST_GROWTH:
            raise InputError(f"DI's out_size must be from 1 to {_MOST_GROWTH} times its in_size.")
    growth = growth or (40 / 32 if state.is_small else 256 / 224)
    if state.uniform() >= probability:
        return x
    frame = round(height * growth), round(width * growth)
    rows = state.integer(height, frame[0])
    columns = min(round(rows * width / height), frame[1])
    top, left = state.integer(0, frame[0] - rows), state.integer(0, frame[1] - columns)
    resized = F.interpolate(x - state.black, (rows, columns), mode="nearest")
    padded = F.pad(resized, (left, frame[1] - columns - left, top, frame[0] - rows - top))
    return F.interpolate(padded, (height, width), mode="bilinear") + state.black


@register.block(SLOT, "TI", needs=["images"])
def translation_invariance(
    x: Tensor, state: State, *, kerlen: Annotated[int, Field(gt=0, le=255)] | None = None
) -> Tensor:
    """Blur the gradient, which stands for attacking many shifted copies."""
    size, channels = kerlen or (3 if state.is_small else 5), x.shape[1]
    bell = (-torch.linspace(-3, 3, size).square() / 2).exp().to(x)
    kernel = (bell.outer(bell) / bell.sum() ** 2).expand(channels, 1, size, size)
    margins = ((size - 1) // 2, size // 2) * 2
    # On the point itself, so that the blur comes last wherever this block is in the chain.
    state.point.register_hook(
        lambda slope: (
            None if slope is None else F.conv2d(F.pad(slope, margins), kernel, groups=channels)
        )
    )
    return x


@register.block(SLOT, "SI", copies="n_copies")
def scale_invariance(
    x: Tensor, state: State, *, n_copies: PositiveInt = 5, scale: Positive | None = None
) -> Tensor:
    """Copies that are each darker than the last."""
    factor = scale or (1.5 if state.is_small else 2)
    return state.black + (x - state.black) * factor**-state.copy


@register.block(SLOT, "admix", copies="n_samples")
def admix(
    x: Tensor, state: State, *, strength: NonNegative = 0.2, n_samples: PositiveInt = 3
) -> Tensor:
    """Add a faint image of another class, from among the audited records."""
    images, classes = state.team.pool
    if "own" not in state.memory:  # a targeted attack is not told the true class
        state.memory["own"] = state.logits(state.x).argmax(1) if state.threat.targeted else state.y
    fit = classes.to(x.device) != state.memory["own"][:, None]
    if not fit.any(1).all():
        state.warn("admix found no record of another class, so it had nothing to mix in.")
    chosen = (fit * state.uniform(*fit.shape, low=1, high=2)).argmax(1)
    others = images[chosen.cpu()].to(x) - state.black
    return x + strength * per_record(fit.any(1), x) * others


@register.block(SLOT, "look_ahead_NI")
def look_ahead_ni(
    x: Tensor, state: State, *, step_size: NonNegative | None = None, decay: NonNegative = 1
) -> Tensor:
    """Look ahead along the momentum."""
    size = state.per_value(state.step_size) if step_size is None else step_size
    return x + size * decay * state.last_direction


@register.block(SLOT, "look_ahead_PI")
def look_ahead_pi(
    x: Tensor, state: State, *, step_size: NonNegative | None = None, decay: NonNegative = 1
) -> Tensor:
    """Look ahead along the last gradient."""
    size = state.per_value(state.step_size) if step_size is None else step_size
    return x + size * decay * normalised(state.last_gradient)


@register.block(SLOT, "add_reverse_perturbation")
def add_reverse_perturbation(
    x: Tensor,
    state: State,
    *,
    late_start: NonNegativeInt | None = None,
    inner_iter: PositiveInt = 10,
) -> Tensor:
    """Move to the nearby point at which the attack does worst, after a quarter of the steps."""
    first = state.steps // 4 if late_start is None else late_start
    if first >= state.steps:
        state.warn(f"add_reverse_perturbation never ran: it starts after {first} steps.")
    if state.step < first:
        return x
    centre, memory, threat = x.detach(), state.memory, state.threat
    # Later blocks' copies all start from this point, and so share its search.
    if memory.get("step") != state.step or not torch.equal(memory["centre"], centre):
        worst = threat.random_start(threat.confine(centre, state.x), state.rng)
        for _ in range(inner_iter):
            logits = state.logits(worst.requires_grad_())
            if not logits.requires_grad:
                break
            own = logits.gather(1, state.y[:, None])[:, 0]
            undone = logits.logsumexp(1) - own if threat.targeted else own
            (slope,) = torch.autograd.grad(undone.sum(), worst, materialize_grads=True)
            worst = threat.project(
                worst.detach() + state.step_size * threat.steepest(slope), centre
            )
        memory.update(step=state.step, centre=centre, change=worst.detach() - centre)
    return x + memory["change"]  # type: ignore[no-any-return]
