"""Threshold attacks, which score a record from the model's answer to it alone.

Below, p is the softmax of the logits and p_y is the probability of the true class. The scores are
computed from log-odds, because an overfitted model's probabilities round to 1.
"""

from typing import Literal

import numpy as np
from scipy import special

from adversarium import register
from adversarium.membership.metrics import best_threshold
from adversarium.membership.scoring import Known
from adversarium.membership.signals import log_odds
from adversarium.membership.weights import Scores

_FEWEST_IN_CLASS = 5


@register.membership("rule", access="labels")
def rule(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Guess "member" if the model classifies the record correctly (Yeom et al. 2018).

    Yeom et al., "Privacy Risk in Machine Learning: Analyzing the Connection to Overfitting",
    CSF 2018. https://arxiv.org/abs/1709.01604

    It is also known as the gap attack, because its advantage is the gap between the accuracy on
    members and that on non-members.

    Differences from the paper: none. This is its bounded-loss adversary with the 0-1 loss.
    """
    return np.asarray(logits.argmax(1) == y)


@register.membership("loss")
def loss(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Minus the cross-entropy loss, which is log p of the true class (Yeom et al. 2018).

    Yeom et al., "Privacy Risk in Machine Learning: Analyzing the Connection to Overfitting",
    CSF 2018. https://arxiv.org/abs/1709.01604

    Differences from the paper: no threshold is fixed here. The audit measures the score at all
    thresholds, and chooses one by cross-validation.
    """
    return np.asarray(special.log_expit(log_odds(logits, y)))


@register.membership("confidence")
def confidence(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The probability of the true class, which ranks records as the loss does.

    Song and Mittal, "Systematic Evaluation of Privacy Risks of Machine Learning Models",
    USENIX Security 2021. https://arxiv.org/abs/2003.10595

    Differences from the paper: one threshold serves all classes. `class_threshold(score="loss")`
    fits one for each class, as the paper does.
    """
    return np.asarray(special.expit(log_odds(logits, y)))


@register.membership("entropy")
def entropy(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Minus the entropy of the prediction, which needs no true label (Salem et al. 2019).

    Salem et al., "ML-Leaks: Model and Data Independent Membership Inference Attacks and Defenses
    on Machine Learning Models", NDSS 2019. https://arxiv.org/abs/1806.01246

    The score is -H, where H = -sum_k p_k log p_k.

    Differences from the paper: the authors' own attack without a shadow model thresholds the
    highest probability instead. No threshold is fixed here, as for `loss`.
    """
    log_p, _ = _log_p_and_complement(logits)
    return np.asarray((np.exp(log_p) * log_p).sum(1))


@register.membership("modified_entropy")
def modified_entropy(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Minus an entropy that is also high for a confident mistake (Song and Mittal 2021).

    Song and Mittal, "Systematic Evaluation of Privacy Risks of Machine Learning Models",
    USENIX Security 2021. https://arxiv.org/abs/2003.10595

    The score is -Mentr, where Mentr = -(1 - p_y) log p_y - sum_{k != y} p_k log(1 - p_k).

    Differences from the paper: one threshold serves all classes, while `class_threshold` fits one
    for each. The authors' code puts a floor under the probabilities, and this works in log space.
    """
    log_p, log_complement = _log_p_and_complement(logits)
    is_true = np.arange(logits.shape[1]) == y[:, None]
    terms = np.where(is_true, np.exp(log_complement) * log_p, np.exp(log_p) * log_complement)
    return np.asarray(terms.sum(1))


@register.membership("class_threshold")
def class_threshold(
    logits: np.ndarray,
    y: np.ndarray,
    *,
    known: Known,
    score: Literal["modified_entropy", "entropy", "loss"] = "modified_entropy",
) -> np.ndarray:
    """Guess by a threshold for each class, fitted on other records (Song and Mittal 2021).

    Song and Mittal, "Systematic Evaluation of Privacy Risks of Machine Learning Models",
    USENIX Security 2021. https://arxiv.org/abs/2003.10595

    Args:
        score: The attack whose score is compared with the threshold tau_y of the true class.

    Differences from the paper: the thresholds are fitted on the audited model's answers to the
    other half of the records, and not on a shadow model. A class with fewer than five members or
    non-members in that half takes the threshold that is best for all classes together.
    """
    scorer = {"modified_entropy": modified_entropy, "entropy": entropy, "loss": loss}[score]
    known_scores = scorer(known.logits, known.y)

    def fit_threshold(scores: np.ndarray, member: np.ndarray) -> float:
        return best_threshold(Scores.of(scores[member]), Scores.of(scores[~member]))

    tau = np.full(logits.shape[1], fit_threshold(known_scores, known.member))
    for label in np.unique(known.y):
        in_class = known.y == label
        if np.bincount(known.member[in_class], minlength=2).min() >= _FEWEST_IN_CLASS:
            tau[label] = fit_threshold(known_scores[in_class], known.member[in_class])
    return np.asarray(scorer(logits, y) >= tau[y])


def _log_p_and_complement(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log p and log(1 - p) for every class. Only the top class can be near 1."""
    rows, top = np.arange(len(logits)), logits.argmax(1)
    top_odds = log_odds(logits, top)
    log_p = logits - logits[rows, top][:, None] + special.log_expit(top_odds)[:, None]
    log_complement = np.log1p(-np.exp(np.minimum(log_p, np.log(0.5))))
    log_complement[rows, top] = special.log_expit(-top_odds)
    return log_p, log_complement
