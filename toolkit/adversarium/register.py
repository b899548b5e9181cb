"""Decorators that give your own attack a name in specs, widgets and reports."""

from collections.abc import Callable, Sequence

from adversarium.core import registry
from adversarium.core.registry import Function
from adversarium.core.threat import Threat

__all__ = ["attack", "membership"]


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
