"""Figures. Each is a matplotlib `Figure` that shows itself in a notebook; `savefig` stores it."""

from adversarium.display.accuracy_chart import accuracy
from adversarium.display.leaderboard_views import leaderboard
from adversarium.display.membership_charts import roc, scores, tradeoff
from adversarium.display.pictures import example, examples, exposed, images
from adversarium.display.query_chart import queries
from adversarium.display.slice_chart import slices
from adversarium.display.transfer_charts import ablation, alignment, transfer_curve, transfer_matrix
from adversarium.display.transfer_pictures import saliency, spectrum, surface

__all__ = [
    "ablation",
    "accuracy",
    "alignment",
    "example",
    "examples",
    "exposed",
    "images",
    "leaderboard",
    "queries",
    "roc",
    "saliency",
    "scores",
    "slices",
    "spectrum",
    "surface",
    "tradeoff",
    "transfer_curve",
    "transfer_matrix",
]
