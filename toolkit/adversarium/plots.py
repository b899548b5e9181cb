"""Figures. Each is a matplotlib `Figure` that shows itself in a notebook; `savefig` stores it."""

from adversarium.display.charts import accuracy, roc, scores, slices
from adversarium.display.pictures import example, examples, images

__all__ = ["accuracy", "example", "examples", "images", "roc", "scores", "slices"]
