"""The simple black-box attack."""

from collections.abc import Iterator
from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor

from adversarium import register
from adversarium.core.errors import InputError
from adversarium.core.evasion.oracle import Oracle
from adversarium.core.threat import BoundThreat
from adversarium.robustness.query.loop import QueryLoop
from adversarium.robustness.query.steps import dct_basis


@register.attack("simba", access="scores", norms=("2",))
def simba(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    *,
    rng: torch.Generator,
    basis: Literal["pixel", "dct"] = "pixel",
    step_size: PositiveFloat | None = None,
) -> Tensor:
    """SimBA: tries a step in each direction along one basis vector at a time (Guo et al. 2019).

    Paper: "Simple Black-box Adversarial Attacks", https://arxiv.org/abs/1905.07121

    Args:
        basis: "pixel" for single features, or "dct" for the lowest quarter of an image's DCT
            frequencies.
        step_size: The L2 norm of each step. The default is eps / 10, or eps / sqrt(d) if there
            are d < 100 features.

    Differences from the paper:
        It raises the margin instead of lowering the true class's probability. Each step is
        projected to within eps, and the basis is used again when it runs out.
    """
    assert threat.eps is not None
    if basis == "dct" and x.ndim != 4:
        raise InputError("simba(basis='dct') needs images with a channel axis. Use basis='pixel'.")
    loop = QueryLoop(model, x, y, threat, rng)
    step_size = step_size or threat.eps / min(10, x[0].numel() ** 0.5)
    vectors = _basis_vectors(loop, basis)
    current, margin = x, loop.margin(x)
    for _ in loop.iterations():
        q, improved = next(vectors), loop.full(False)
        for alpha in (step_size, -step_size):
            candidate = threat.project(current + alpha * q, x)
            moved = (candidate != current).flatten(1).any(1)
            new_margin = loop.margin(candidate, where=moved & ~improved.flatten())
            improved = new_margin > margin
            current = torch.where(improved, candidate, current)
            margin = margin.maximum(new_margin)
    return loop.result(current)


def _basis_vectors(loop: QueryLoop, basis: str) -> Iterator[Tensor]:
    """The orthonormal basis in random order, again and again."""
    usable = torch.ones_like(loop.x[0])
    if basis == "dct":
        down, across = (dct_basis(side, loop.x)[: (side + 1) // 2] for side in usable.shape[1:])
        usable = usable[:, : len(down), : len(across)]
    elif loop.threat.free is not None:
        usable = loop.threat.free
    positions = torch.nonzero(usable.flatten())[:, 0]
    while True:
        for position in positions[loop.uniform(len(positions)).argsort()].tolist():
            vector = loop.x.new_zeros(usable.shape)
            vector.view(-1)[position].fill_(1)
            yield down.T @ vector @ across if basis == "dct" else vector
