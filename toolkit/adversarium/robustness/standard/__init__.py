"""The standard evaluation. Importing it registers the attack."""

from adversarium.robustness.standard import attack  # noqa: F401
