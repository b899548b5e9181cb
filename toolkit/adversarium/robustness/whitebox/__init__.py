"""Attacks that follow the model's gradient. Importing them registers them."""

from adversarium.robustness.whitebox import fgsm, pgd  # noqa: F401
