"""Attacks that follow the model's gradient. Importing them registers them."""

from adversarium.robustness.whitebox import fgsm, pgd, apgd, each_class, ddn  # noqa: F401, I001
