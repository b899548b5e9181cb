"""The statistics that membership attacks read from a model's logits."""

import numpy as np
from scipy import special

RIVALS = 3


def log_odds(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """log(p / (1 - p)) for the probability p of each record's class `y`."""
    is_own = np.arange(logits.shape[1]) == y[:, None]
    return np.asarray(logits[is_own] - special.logsumexp(np.where(is_own, -np.inf, logits), axis=1))


def rivals(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The three highest other logits minus the true class's. With fewer, the last repeats."""
    is_own = np.arange(logits.shape[1]) == y[:, None]
    descending = -np.sort(np.where(is_own, np.inf, logits[is_own][:, None] - logits), axis=1)
    highest = descending[:, np.minimum(np.arange(RIVALS), logits.shape[1] - 2)]
    return np.asarray(highest.clip(-6e4, 6e4), np.float16)
