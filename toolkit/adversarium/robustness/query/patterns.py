"""The shapes that query attacks try: smooth noise, and ever finer runs of features."""

import itertools
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from adversarium.robustness.query.hunt import Draw, Hunt


def cosine_basis(size: int, like: Tensor) -> Tensor:
    """The orthonormal DCT-II basis, one wave a row, from the slowest to the fastest."""
    steps = torch.arange(size, dtype=like.dtype, device=like.device)
    waves = torch.cos(math.pi / size * steps[:, None] * (steps + 0.5))
    return waves / waves.norm(dim=1, keepdim=True)  # type: ignore[no-any-return]


def smooth_noise(hunt: Hunt, modes: int) -> Draw:
    """Gaussian noise in an image's `modes` x `modes` slowest waves; for other records, in all."""
    if hunt.x.ndim != 4:
        return hunt.gaussian
    channels, height, width = hunt.x.shape[1:]
    down, across = (cosine_basis(size, hunt.x)[:modes] for size in (height, width))
    return lambda count: down.T @ (hunt.gaussian(count, channels, len(down), len(across)) @ across)


def halving_runs(size: int) -> Iterator[slice]:
    """All of `size` features, then each half, each quarter, ... each one, and again for ever."""
    for level in itertools.cycle(range(math.ceil(math.log2(size)) + 1)):
        length = math.ceil(size / 2**level)
        yield from (slice(start, start + length) for start in range(0, size, length))


def flipped(signs: Tensor, run: slice) -> Tensor:
    """A copy of `signs` with a run of each record's features negated."""
    copy = signs.contiguous().clone()
    copy.flatten(1)[:, run] *= -1
    return copy
