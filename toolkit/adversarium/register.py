"""Decorators that give your own attack or block a name in specs, widgets and reports."""

from collections.abc import Callable, Sequence

from adversarium.core import registry
from adversarium.core.blocks import BLOCKS
from adversarium.core.registry import Function
from adversarium.core.threat import Threat

__all__ = ["attack", "block", "membership"]


def membership(name: str, *, access: str = "scores") -> Callable[[Function], Function]:
    """Register `score(logits, y, **options)`: NumPy in, one score a record out, higher for members.

    Use `access="labels"` if it looks only at the predicted class. By naming them as keyword
    parameters, it can also ask for `rng`, `known` (other records with their membership),
    `references` and `distances`; docs/extending.md describes them.
    """
    return registry.MEMBERSHIP.decorator(name, access)


def attack(
    name: str,
    *,
    access: str = "gradients",
    minimal: bool = False,
    norms: Sequence[str] = ("inf", "2"),
    images: bool = False,
) -> Callable[[Function], Function]:
    """Register `attack(model, x, y, threat, *, rng, **options)`: tensors in, candidates out.

    It also takes a subclass of one of ART's evasion attacks, whose traits are read from the class.

    Args:
        name: Its name in spec strings.
        access: What `model(x)` answers: "labels", "scores" (logits), or "gradients"
            (differentiable logits).
        minimal: Whether it seeks the smallest change by itself. It is then given `eps=None`
            as it is, and an example beyond eps counts as "held" instead of "failed".
        norms: The norms in which it works.
        images: Whether it needs records of shape (channels, height, width).
    """
    known = tuple(Threat(norm).norm for norm in ([norms] if isinstance(norms, str) else norms))
    return registry.ROBUSTNESS.decorator(name, access, minimal=minimal, norms=known, images=images)


def block(
    slot: str,
    name: str,
    *,
    needs: Sequence[str] = (),
    copies: int | str = 1,
    layer: str | None = None,
) -> Callable[[Function], Function]:
    """Register `block(value, state, **options)` for one slot of a transfer attack.

    docs/extending.md says what each slot's blocks take and return, and what `state` holds.

    Args:
        slot: Where it goes, such as "input_transformation".
        name: Its name in chains such as "DI|TI".
        needs: Any of "images", "weights" (a PyTorch surrogate), "training" (its training data),
            "residual" and "relu". A surrogate that lacks one is refused, with the reason.
        copies: Over how many calls of an input transformation the gradient is averaged, or the
            option that holds this number.
        layer: The option that names a layer. A loss is then given its output in place of logits.
    """
    return BLOCKS.decorator(slot, name, needs, copies, layer)
