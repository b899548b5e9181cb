"""The built-in blocks. Importing a module registers its blocks."""

from adversarium.robustness.transfer.blocks import inputs, pieces  # noqa: F401, I001 - in lists' order
from adversarium.robustness.transfer.blocks import gradients, losses, wiring, weights  # noqa: F401
