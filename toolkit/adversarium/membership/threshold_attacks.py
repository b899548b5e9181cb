"""Attacks that score a record from the model's answer alone. Higher means member.

They work from log-odds, because an overfitted model's probabilities round to 1.
"""

import numpy as np
from scipy import special

from adversarium import register
from adversarium.membership.features import log_odds


@register.membership("rule", access="labels")
def rule(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Guess "member" if the model is right (Yeom et al. 2018)."""
    return np.asarray(logits.argmax(1) == y)


@register.membership("loss")
def loss(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Minus the cross-entropy loss (Yeom et al. 2018)."""
    return np.asarray(special.log_expit(log_odds(logits, y)))


@register.membership("confidence")
def confidence(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The probability of the true class, which ranks records as the loss does."""
    return np.asarray(special.expit(log_odds(logits, y)))


@register.membership("entropy")
def entropy(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Minus the entropy of the prediction; it needs no true label (Salem et al. 2019)."""
    log_p, _ = _log_p_and_complement(logits)
    return np.asarray((np.exp(log_p) * log_p).sum(1))


@register.membership("modified_entropy")
def modified_entropy(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Minus an entropy that also punishes being sure and wrong (Song and Mittal 2021)."""
    log_p, log_complement = _log_p_and_complement(logits)
    is_true = np.arange(logits.shape[1]) == y[:, None]
    terms = np.where(is_true, np.exp(log_complement) * log_p, np.exp(log_p) * log_complement)
    return np.asarray(terms.sum(1))


def _log_p_and_complement(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log p and log(1 - p) for every class. Only the top class can be near 1."""
    rows, top = np.arange(len(logits)), logits.argmax(1)
    top_odds = log_odds(logits, top)
    log_p = logits - logits[rows, top][:, None] + special.log_expit(top_odds)[:, None]
    log_complement = np.log1p(-np.exp(np.minimum(log_p, np.log(0.5))))
    log_complement[rows, top] = special.log_expit(-top_odds)
    return log_p, log_complement
