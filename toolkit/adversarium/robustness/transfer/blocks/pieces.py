"""Input transformations that cut the image up, and treat each piece in its own way."""

import itertools
import math
from collections.abc import Callable

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from adversarium import register
from adversarium.robustness.transfer.blocks.inputs import SLOT
from adversarium.robustness.transfer.pipeline import NonNegative
from adversarium.robustness.transfer.state import State


@register.block(SLOT, "SIA", needs=["images"], copies="n_copies")
def structure_invariance(
    x: Tensor, state: State, *, n_block: PositiveInt = 3, n_copies: PositiveInt = 10
) -> Tensor:
    """Cut the image into a grid, and roll, flip, dim, blur or disturb each piece at random."""
    heights, widths = (_lengths(side, n_block, state) for side in x.shape[2:])
    rows = [
        [EDITS[state.integer(0, len(EDITS) - 1)](piece, state) for piece in row.split(widths, 3)]
        for row in (x - state.black).split(heights, 2)
    ]
    return torch.cat([torch.cat(row, 3) for row in rows], 2) + state.black


@register.block(SLOT, "BSR", needs=["images"], copies="n_copies")
def block_shuffle_rotation(
    x: Tensor,
    state: State,
    *,
    n_block: PositiveInt = 3,
    n_copies: PositiveInt = 20,
    degrees: NonNegative = 24,
) -> Tensor:
    """Cut the image into strips, tilt each and cut it again, and shuffle the pieces."""
    first = state.integer(2, 3)
    second = 5 - first

    def shuffled(image: Tensor, axis: int) -> list[Tensor]:
        pieces = image.split(_lengths(image.shape[axis], n_block, state), axis)
        return [pieces[number] for number in state.order(len(pieces))]

    strips = [
        rotated(strip, float(state.uniform(low=-degrees, high=degrees)))
        for strip in shuffled(x - state.black, first)
    ]
    return (
        torch.cat([torch.cat(shuffled(each, second), second) for each in strips], first)
        + state.black
    )


def rotated(x: Tensor, degrees: float) -> Tensor:
    """Turned anticlockwise about its centre, with zeros in the corners."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    aspect = x.shape[2] / x.shape[3]  # the grid runs from -1 to 1 along both sides
    matrix = x.new_tensor([[[cos, -sin * aspect, 0], [sin / aspect, cos, 0]]])
    grid = F.affine_grid(matrix, [1, *x.shape[1:]], align_corners=False)
    return F.grid_sample(x, grid.expand(len(x), -1, -1, -1), align_corners=False)


def _lengths(side: int, count: int, state: State) -> list[int]:
    """Up to `count` random lengths that add up to `side`."""
    cuts = sorted(cut + 1 for cut in state.order(side - 1)[: count - 1])
    return [end - start for start, end in itertools.pairwise([0, *cuts, side])]


def _shrunk_and_back(x: Tensor, state: State) -> Tensor:
    small = F.interpolate(x, [max(1, int(0.8 * side)) for side in x.shape[2:]], mode="bilinear")
    return F.interpolate(small, x.shape[2:], mode="bilinear")


def _noisy(x: Tensor, state: State) -> Tensor:
    low, high = state.threat.bounds
    span = (high - low).nan_to_num(posinf=1).max()
    return x + span * state.uniform(*x.shape, low=-16 / 255, high=16 / 255)


def _low_pass(x: Tensor, state: State) -> Tensor:
    rows, columns = (torch.fft.fftfreq(side, device=x.device).abs() <= 0.3 for side in x.shape[2:])
    return torch.fft.ifft2(torch.fft.fft2(x) * (rows[:, None] & columns)).real  # type: ignore[no-any-return]


EDITS: tuple[Callable[[Tensor, State], Tensor], ...] = (
    lambda x, state: x.roll(state.integer(0, x.shape[2] - 1), 2),
    lambda x, state: x.roll(state.integer(0, x.shape[3] - 1), 3),
    lambda x, state: x.flip(2),
    lambda x, state: x.flip(3),
    lambda x, state: x.flip(2, 3),
    lambda x, state: x * state.uniform(),
    _shrunk_and_back,
    _noisy,
    _low_pass,
    lambda x, state: x * (state.uniform(*x.shape[:2], 1, 1) >= 0.1) / 0.9,
)
