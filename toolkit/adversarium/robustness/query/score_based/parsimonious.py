"""The parsimonious attack."""

import math

import torch
from pydantic import PositiveInt
from torch import Tensor

from adversarium import register
from adversarium.core.evasion.oracle import Oracle
from adversarium.core.threat import BoundThreat
from adversarium.robustness.query.loop import QueryLoop
from adversarium.robustness.query.steps import vertex


@register.attack("parsimonious", access="scores", images=True)
def parsimonious(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    *,
    rng: torch.Generator,
    block_size: PositiveInt | None = None,
    group_size: PositiveInt = 64,
) -> Tensor:
    """The parsimonious attack: a lazy greedy search over blocks of ±eps (Moon et al. 2019).

    The perturbation is a vertex of the Linf ball. A local search inserts blocks into the set that
    has +eps and deletes blocks from it. After each pass, the blocks are split.

    Paper: "Parsimonious Black-Box Adversarial Attacks via Efficient Combinatorial Optimization",
    https://arxiv.org/abs/1905.06635

    Args:
        block_size: The side of the first blocks. The default is an eighth of the image's.
        group_size: The number of blocks that are searched together.

    Differences from the paper:
        It raises the margin instead of the cross-entropy. The paper's attack is for Linf; in L2,
        the signs are scaled to the norm eps.
    """
    loop = QueryLoop(model, x, y, threat, rng)
    block_size = block_size or max(1, min(x.shape[2:]) // 8)
    signs = -torch.ones_like(x)
    margin = loop.margin(vertex(loop, signs))
    for _ in loop.iterations():
        block_of = _number_blocks(x[0], block_size)
        for group in loop.uniform(int(block_of.max()) + 1).argsort().split(group_size):
            for sign in (-1, 1):  # insertion, then deletion
                if loop.active.any():
                    signs, margin = _lazy_greedy(loop, signs, margin, block_of, group, sign)
        block_size = max(1, block_size // 2)
    return loop.result(vertex(loop, signs))


def _number_blocks(image: Tensor, size: int) -> Tensor:
    """The number of the block that each value of `image` belongs to. Each channel has its own."""
    channel, row, column = (torch.arange(side, device=image.device) for side in image.shape)
    n_down, n_across = math.ceil(len(row) / size), math.ceil(len(column) / size)
    return (channel[:, None, None] * n_down + row[:, None] // size) * n_across + column // size


def _lazy_greedy(
    loop: QueryLoop, signs: Tensor, margin: Tensor, block_of: Tensor, group: Tensor, sign: int
) -> tuple[Tensor, Tensor]:
    """Flip those of the group's blocks that have `sign`, best first, while the margin rises."""
    gains = signs.new_empty(len(signs), len(group), 1, 1)
    for index, block in enumerate(group):
        inside = block_of == block
        candidate = torch.where(inside, -signs, signs)
        has_sign = (inside & (signs == sign)).flatten(1).any(1)
        new_margin = loop.margin(vertex(loop, candidate), where=has_sign)
        gains[:, index : index + 1] = (new_margin - margin).nan_to_num(
            -torch.inf, neginf=-torch.inf
        )
    # Earlier flips change later gains, so the top one is measured again before it is taken.
    while len(loop.rows(promising := (gains.amax(1) > 0).cpu())):
        top = gains.argmax(1, keepdim=True)
        candidate = torch.where(block_of == group[top], -signs, signs)
        new_margin = loop.margin(vertex(loop, candidate), where=promising)
        gain = (new_margin - margin).nan_to_num(-torch.inf, neginf=-torch.inf)
        runner_up = gains.scatter(1, top, -torch.inf).amax(1, keepdim=True)
        accepted = (gain > 0) & (gain >= runner_up)
        gains.scatter_(1, top, gain.masked_fill(accepted, -torch.inf))
        signs = torch.where(accepted, candidate, signs)
        margin = torch.where(accepted, new_margin, margin)
    return signs, margin
