"""The robust membership inference attack (RMIA)."""

import itertools
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat
from scipy import special

from adversarium import register
from adversarium.membership.metrics import auc
from adversarium.membership.references import Matched, References
from adversarium.membership.signals import log_odds
from adversarium.membership.weights import Scores

_TEMPERATURES, _USUAL_TEMPERATURE = (1.0, 2.0, 4.0, 8.0), 2.0
_A_VALUES, _USUAL_A = (0.0, 0.3, 0.6, 0.9), 0.3
_TUNING = np.s_[:18, :10_000]  # the most models and records that tuning looks at


@register.membership("rmia")
def rmia(
    logits: np.ndarray,
    y: np.ndarray,
    *,
    references: Matched,
    offline: bool = False,
    temperature: PositiveFloat | None = None,
    a: Annotated[float, Field(ge=0, le=1)] | None = None,
    augmented: bool = True,
) -> np.ndarray:
    """The true class's probability over that which other models give it (Zarifzadeh et al. 2024).

    Zarifzadeh et al., "Low-Cost High-Power Membership Inference Attacks", ICML 2024.
    https://arxiv.org/abs/2312.03262

    The score is log(Pr(x | theta) / Pr(x)). Pr(x | theta) is the probability that the audited model
    gives to the true class, and Pr(x) = (Pr_in(x) + Pr_out(x)) / 2 is its mean under the reference
    models that were and were not trained on x.

    Args:
        offline: Use only the models that were not trained on the record, and take Pr_in(x) to be
            a * Pr_out(x) + 1 - a.
        temperature: Divides the true class's log-odds before they become a probability.
        a: The slope of the offline approximation.
        augmented: If the references were trained with `flip` or `shift`, average the score over
            those queries too.

    If `temperature` or `a` is not given, it is tuned by letting the other references attack the
    first two. With only two references, they are 2 and 0.3.

    Differences from the paper: it scores x by the share of population records z whose ratio x
    exceeds by a factor gamma. That share is a rising step function of x's ratio, so leaving it out
    changes only ties and scale. The temperature stands in for the paper's variants of the softmax.
    Augmented queries are averaged, where the paper lets them vote on each comparison with a z.
    """
    temperature, a = _tune(references.whole, offline, temperature, a)
    scores = [
        _log_ratio(observed, others.log_odds, others.inside, offline, temperature, a)
        for observed, others in references.queries(log_odds(logits, y), augmented)
    ]
    return np.asarray(np.mean(scores, axis=0))


def _log_ratio(
    observed: np.ndarray,
    reference_odds: np.ndarray,
    inside: np.ndarray,
    offline: bool,
    temperature: float,
    a: float,
) -> np.ndarray:
    """log Pr(x | theta) - log Pr(x), from the log-odds of the target and of the references."""
    log_pr_out = _log_mean_probability(reference_odds, ~inside, temperature)
    if offline:
        log_sum = np.logaddexp(np.log1p(a) + log_pr_out, np.log(1 - a) if a < 1 else -np.inf)
    else:
        log_pr_in = _log_mean_probability(reference_odds, inside, temperature)
        log_sum = np.logaddexp(log_pr_out, log_pr_in)
    log_pr_x = log_sum - np.log(2)
    return np.asarray(special.log_expit(observed / temperature) - log_pr_x)


def _log_mean_probability(odds: np.ndarray, chosen: np.ndarray, temperature: float) -> np.ndarray:
    """The mean over the `chosen` models, in log space so that values near 1 stay apart."""
    total = np.full(odds.shape[1], -np.inf)
    for row, counted in zip(odds, chosen, strict=True):  # model by model, to save memory
        log_p = special.log_expit(row[counted].astype(float) / temperature)
        total[counted] = np.logaddexp(total[counted], log_p)
    return np.asarray(total - np.log(chosen.sum(0)))


def _tune(
    references: References, offline: bool, temperature: float | None, a: float | None
) -> tuple[float, float]:
    """The temperature and `a` with which the other references best attack the first pair.

    Neither the audited model nor the choice of audited records plays a part.
    """
    tunable = len(references) >= 4
    temperatures = _TEMPERATURES if tunable else (_USUAL_TEMPERATURE,)
    a_values = _A_VALUES if tunable and offline else (_USUAL_A,)
    grid = [temperature] if temperature else temperatures, a_values if a is None else [a]
    settings = list(itertools.product(*grid))
    odds, inside = references.log_odds[_TUNING], references.inside[_TUNING]
    targets, member = odds[:2].astype(float), inside[:2]

    def quality(setting: tuple[float, float]) -> float:
        rows = [_log_ratio(target, odds[2:], inside[2:], offline, *setting) for target in targets]
        scores = np.stack(rows)
        return auc(Scores.of(scores[member]), Scores.of(scores[~member]), 0.05).value

    return max(settings, key=quality) if len(settings) > 1 else settings[0]
