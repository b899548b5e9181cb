"""Attacks that see only scores, or only labels. Importing them registers them."""

from adversarium.robustness.query import labels, scores  # noqa: F401
