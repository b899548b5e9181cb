"""The likelihood ratio attack (LiRA)."""

from dataclasses import replace
from typing import Literal

import numpy as np

from adversarium import register
from adversarium.membership.references import Matched
from adversarium.membership.signals import log_odds

_PER_RECORD_VARIANCE_FROM = 64
_CERTAIN = 60  # a probability of exactly 0 or 1 is given larger log-odds than this


@register.membership("lira")
def lira(
    logits: np.ndarray,
    y: np.ndarray,
    *,
    references: Matched,
    offline: bool = False,
    variance: Literal["auto", "global", "record"] = "auto",
    augmented: bool = True,
) -> np.ndarray:
    """The likelihood ratio of the log-odds, with and without training on it (Carlini et al. 2022).

    Carlini et al., "Membership Inference Attacks From First Principles", IEEE S&P 2022.
    https://arxiv.org/abs/2112.03570

    The statistic is phi = log(p_y / (1 - p_y)). For each record, one Gaussian is fitted to phi
    under the reference models that were trained on it (IN), and one under the others (OUT). The
    score is log N(phi; mu_in, sigma_in^2) - log N(phi; mu_out, sigma_out^2).

    Args:
        offline: Use only the OUT models. The score is then (phi - mu_out) / sigma_out, which ranks
            records as the paper's one-sided test does. The authors' code is two-sided instead.
        variance: "record" estimates a variance for each record, and "global" pools one over all
            records, which is better with few models. "auto" is "record" from 64 models on.
        augmented: If the references were trained with `flip` or `shift`, average the score over
            those queries too. That treats them as independent, as the paper does.

    Differences from the paper: with two references no variance can be estimated, and the online
    score is phi - (mu_in + mu_out) / 2. mu_in and mu_out are means, where the authors' code takes
    medians. Probabilities of exactly 0 and 1, as a forest gives, are put just beyond the others.
    """
    if variance == "auto":
        variance = "record" if len(references.whole) >= _PER_RECORD_VARIANCE_FROM else "global"
    queries = references.queries(log_odds(logits, y), augmented)
    return np.asarray(np.mean([_score(*query, offline, variance) for query in queries], axis=0))


def _score(phi: np.ndarray, references: Matched, offline: bool, variance: str) -> np.ndarray:
    phi, references = _without_certainties(phi, references)
    n_models, inside = len(references.whole), references.whole.inside
    mu_out, sigma_out = _fit_gaussians(references, ~inside, variance)
    z_out = (phi - mu_out) / sigma_out
    if offline:
        return np.asarray(z_out)

    mu_in, sigma_in = _fit_gaussians(references, inside, variance)
    if n_models < 4:
        return np.asarray(phi - (mu_in + mu_out) / 2)
    z_in = (phi - mu_in) / sigma_in
    return np.asarray((z_out**2 - z_in**2) / 2 + np.log(sigma_out / sigma_in))


def _without_certainties(phi: np.ndarray, references: Matched) -> tuple[np.ndarray, Matched]:
    """Their log-odds lie so far from all others that they alone would set the variance."""
    sizes = np.abs(references.whole.log_odds)
    limit = float(sizes.max(where=sizes < _CERTAIN, initial=0) + np.log(2))
    if sizes.max() < _CERTAIN or limit > _CERTAIN / 2:  # without a gap, they are true log-odds
        return phi, references
    whole = replace(references.whole, log_odds=references.whole.log_odds.clip(-limit, limit))
    return phi.clip(-limit, limit), Matched(whole, references.rows)


def _fit_gaussians(
    references: Matched, chosen: np.ndarray, variance: str
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each audited record's phi under the `chosen` models.

    The variance is pooled over all the references' records, so that a record's score doesn't depend
    on which other records are audited with it.
    """
    phi = references.whole.log_odds
    mu = phi.mean(0, np.float64, where=chosen)
    squares = np.square(phi - mu.astype(np.float32)).sum(0, np.float64, where=chosen)
    freedom = chosen.sum(0) - 1
    pooled = squares.sum() / freedom.sum() if squares.any() and freedom.any() else 1.0
    own = squares / np.maximum(freedom, 1) if variance == "record" else np.full(len(mu), pooled)
    sigma = np.sqrt(np.maximum(own, pooled / 1e4))
    return mu[references.rows], sigma[references.rows]
