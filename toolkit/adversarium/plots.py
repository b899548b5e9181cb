"""Figures. Each is a matplotlib `Figure` that shows itself in a notebook; `savefig` stores it."""

from adversarium.display.accuracy_chart import accuracy
from adversarium.display.membership_charts import roc, scores, tradeoff
from adversarium.display.pictures import example, examples, exposed, images
from adversarium.display.query_chart import queries
from adversarium.display.slice_chart import slices

__all__ = [
    "accuracy",
    "example",
    "examples",
    "exposed",
    "images",
    "queries",
    "roc",
    "scores",
    "slices",
    "tradeoff",
]
