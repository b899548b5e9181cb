"""The standard evaluation's score-based attacks, which find what misleading gradients hide."""

from dataclasses import replace

import torch
from torch import Tensor

from adversarium.robustness.query.loop import QueryLoop
from adversarium.robustness.query.score_based.sign_hunter import sign_hunter
from adversarium.robustness.query.score_based.square import square, square_search
from adversarium.robustness.standard.progress import SAFETY, Progress

_SHORT_SEARCH, _FIRST_REFINEMENT, _LATER_REFINEMENTS = 200, 300, 1000  # in queries
_NEAR = 0.7  # the progress from which queries may finish what the gradients began
_WITHIN_REACH, _KEEPS_UP = 0.4, 0.9  # the short search's progress, and its share of the gradients'
_PATIENCE = 20  # a refinement goes on while so many like it would reach the boundary
_SMALL_SQUARES = 0.05


@torch.no_grad()
def attack_with_scores(progress: Progress, rng: torch.Generator, queries: int) -> None:
    """A short search for every record, and the rest of its `queries` only where they may pay.

    Where gradients are sound, a short search stays far behind them. The long one is for the records
    on which it does not, and for all if it fools one that the gradients had left far from fooled.
    """
    rows, short = progress.remaining(), min(queries, _SHORT_SEARCH)
    if not len(rows):
        return
    by_gradients, lacks_gradients = progress.closest[rows], progress.lacks_gradients()[rows]
    by_queries = _search(progress, rows, short, rng)
    keeps_up = by_queries >= (_KEEPS_UP * by_gradients).clamp_min(_WITHIN_REACH)
    surprised = (~progress.is_open[rows] & (by_gradients < _NEAR)).any()
    is_suspect = keeps_up | surprised | lacks_gradients | (by_queries <= 0)
    if queries == short:
        return
    if progress.best.ndim != 4:  # SignHunter can't start from a given point
        is_suspect |= by_gradients >= _NEAR
    else:
        _refine(progress, rows[~is_suspect], queries - short, rng)
    _search(progress, rows[is_suspect & progress.is_open[rows]], queries - short, rng)


def _search(progress: Progress, rows: Tensor, queries: int, rng: torch.Generator) -> Tensor:
    """The progress of a search that owes nothing to the gradients."""
    if not len(rows):
        return progress.closest[rows]
    model, x, y, threat = progress.subset(rows)
    attack, limited = square if x.ndim == 4 else sign_hunter, replace(threat, queries=queries)
    return progress.update(
        rows, attack(model.restricted("scores", queries), x, y, limited, rng=rng)
    )


def _refine(progress: Progress, rows: Tensor, queries: int, rng: torch.Generator) -> None:
    """Square from the best points that came near, for as long as it gains on them.

    Sound gradients leave it nothing to gain. As in `Progress.try_promising`, a success lowers the
    bar for the other records.
    """
    start, bar = progress.closest, _NEAR
    while len(due := rows[(start[rows] >= bar) & progress.is_open[rows]]):
        rows = rows[start[rows] < bar]
        going, left, budget = due, queries, _FIRST_REFINEMENT
        while len(going) and (budget := min(budget, left)):
            model, x, y, threat = progress.subset(going)
            limited, before = replace(threat, queries=budget), progress.closest[going]
            loop = QueryLoop(model.restricted("scores", budget), x, y, limited, rng)
            after = progress.update(
                going, square_search(loop, progress.best[going], _SMALL_SQUARES)
            )
            going = going[progress.is_open[going] & (after + _PATIENCE * (after - before) >= 1)]
            left, budget = left - budget, _LATER_REFINEMENTS
        leaps = start[due[~progress.is_open[due]]]
        bar = min(bar, SAFETY * float(leaps.min())) if len(leaps) else bar
