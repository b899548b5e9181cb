"""Attacks that start on the wrong side of the boundary, and work towards the record."""

from adversarium.robustness.query.labels import (  # noqa: F401
    boundary,
    cgba,
    evolutionary,
    geoda,
    hop_skip_jump,
    opt,
    rays,
    sign_flip,
    sign_opt,
)
