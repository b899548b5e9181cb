"""Attacks that raise the margin of a wrong class within eps, and stop at their first success."""

from adversarium.robustness.query.scores import (  # noqa: F401
    bandits,
    nes,
    parsimonious,
    sign_hunter,
    simba,
    square,
    zo_sign_sgd,
)
