"""Turning scores into each record's chance of being a member."""

import numpy as np
from scipy import optimize, stats

FOLDS = 5


def calibrated_risk(scores: np.ndarray, member: np.ndarray, prior: float, seed: int) -> np.ndarray:
    """P(member | score), where `prior` is P(member). Each record's comes from the other folds."""
    rng = np.random.default_rng(seed)
    folds = np.empty(len(scores), int)
    for side in (member, ~member):
        folds[side] = rng.permutation(side.sum()) % FOLDS
    ranks, even = stats.rankdata(scores), np.full(len(scores), 0.5)
    for fold in range(FOLDS):
        fit = folds != fold
        if member[fit].any() and not member[fit].all():
            even[~fit] = np.interp(ranks[~fit], *_rising_curve(ranks[fit], member[fit]))
    return np.asarray(prior * even / (prior * even + (1 - prior) * (1 - even)))


def _rising_curve(ranks: np.ndarray, member: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Isotonic regression with both sets weighted equally, as the centre and level of each step."""
    smaller = min(member.sum(), (~member).sum())
    weights = np.where(member, smaller / member.sum(), smaller / (~member).sum())
    places, place_of = np.unique(ranks, return_inverse=True)
    totals = np.bincount(place_of, weights)
    steps = optimize.isotonic_regression(
        np.bincount(place_of, weights * member) / totals, weights=totals
    )
    starts, sizes = steps.blocks[:-1], steps.weights
    # One imagined record on each side keeps a small pure step away from 0 and 1.
    levels = (steps.x[starts] * sizes + 1) / (sizes + 2)
    return np.add.reduceat(places * totals, starts) / sizes, optimize.isotonic_regression(
        levels, weights=sizes
    ).x
