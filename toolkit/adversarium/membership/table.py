"""The table of a membership audit: one row an attack and slice, each with a verdict."""

from typing import Any

import numpy as np
import pandas as pd

from adversarium.core.progress import progress_bar
from adversarium.core.slicing import Slicing, family, slices
from adversarium.core.statistics import ALPHA
from adversarium.membership import measures
from adversarium.membership.measures import Estimate

LEAK, NO_LEAK, TOO_FEW, NOT_APPLICABLE = (
    "leak",
    "no leak found",
    "too few records",
    "not applicable",
)
MIN_RECORDS = 30
LOW_FPRS = {"tpr_at_1pct": 0.01, "tpr_at_0_1pct": 0.001}

_ENDS = ("", "_low", "_high")
_NUMBERS = [
    *(name + end for name in ("auc", "advantage") for end in _ENDS),
    "advantage_naive",
    *(name + end for name in ("balanced_accuracy", *LOW_FPRS) for end in _ENDS),
]
_WORDS = [*(f"{name}_reason" for name in LOW_FPRS), "verdict", "reason"]
COLUMNS = ["attack", "slice", "n_members", "n_non_members", *_NUMBERS, *_WORDS]


def build_table(
    records: pd.DataFrame, attacks: list[str], slicing: Slicing, seed: int
) -> pd.DataFrame:
    """Measure each attack on each slice. `records` holds one block of rows an attack, in order.

    Half of the 5% risk of error goes to the "all" rows and half to the other rows, so that
    slicing more finely never changes the overall rows.
    """
    size = len(records) // len(attacks)
    is_member = records["member"].to_numpy()[:size]
    correct = records["correct"].to_numpy()[:size]
    groups = [
        (name, rows[is_member[rows]], rows[~is_member[rows]])
        for name, rows in slices(records.iloc[:size], slicing)
    ]
    table = []
    with progress_bar(len(attacks) * len(groups), "measuring", "row") as bar:
        for attack, scores in zip(
            attacks, records["score"].to_numpy().reshape(-1, size), strict=True
        ):
            guesses = bool(((scores == 0) | (scores == 1)).all())
            is_rule = guesses and np.array_equal(scores, correct)
            for name, members, others in groups:
                row = {
                    "attack": attack,
                    "slice": name,
                    "n_members": len(members),
                    "n_non_members": len(others),
                }
                if is_rule and family(name) == "correctness":
                    row |= _unmeasured(
                        NOT_APPLICABLE, "the guess is the same for every record of this slice"
                    )
                elif not (len(members) and len(others)):
                    row |= _unmeasured(
                        TOO_FEW, f"no {'non-members' if len(members) else 'members'} in this slice"
                    )
                else:
                    alpha = ALPHA / 2 / len(attacks) / (1 if name == "all" else len(groups) - 1)
                    rng = np.random.default_rng(seed)
                    row |= _measure(
                        np.sort(scores[members]), np.sort(scores[others]), guesses, alpha, rng
                    )
                table.append(row)
                bar.update()
    return pd.DataFrame(table, columns=COLUMNS).astype(dict.fromkeys(_NUMBERS, float))


def _unmeasured(verdict: str, reason: str) -> dict[str, Any]:
    return dict.fromkeys(_WORDS, reason) | {"verdict": verdict}


def _measure(
    members: np.ndarray, others: np.ndarray, guesses: bool, alpha: float, rng: np.random.Generator
) -> dict[str, Any]:
    """One row's measures. Their intervals share `alpha`; their lower ends use half of it."""
    reasons = {name: measures.why_no_tpr(members, others, fpr) for name, fpr in LOW_FPRS.items()}
    supported = [name for name, reason in reasons.items() if reason is None]
    each = alpha / (len(supported) + (1 if guesses else 2))
    naive = measures.naive_advantage(members, others)
    if guesses:
        advantage = measures.guess_advantage(members, others, each)
    else:
        advantage = measures.threshold_advantage(members, others, naive, each, rng)
    balanced = Estimate(*((1 + end) / 2 for end in advantage))
    estimates = {
        "auc": balanced if guesses else measures.auc(members, others, each),
        "advantage": advantage,
        "balanced_accuracy": balanced,
        **{name: measures.tpr_at(members, others, LOW_FPRS[name], each) for name in supported},
    }
    verdict, reason = _verdict(members, others, estimates, alpha / 2)
    return {
        **{
            name + end: value
            for name, ends in estimates.items()
            for end, value in zip(_ENDS, ends, strict=True)
        },
        **{f"{name}_reason": why for name, why in reasons.items()},
        "advantage_naive": naive,
        "verdict": verdict,
        "reason": reason,
    }


def _verdict(
    members: np.ndarray, others: np.ndarray, estimates: dict[str, Estimate], alpha: float
) -> tuple[str, str]:
    if estimates["advantage"].low > 0:
        return LEAK, "the advantage is above 0"
    if estimates["auc"].low > 0.5:
        return LEAK, "the AUC is above 0.5"
    for name, fpr in LOW_FPRS.items():
        if name in estimates and estimates[name].low > fpr:
            return LEAK, f"the TPR at {fpr:.1%} FPR is above chance"
    if evidence := measures.lopsided_end(members, others, alpha):
        return LEAK, evidence
    if min(len(members), len(others)) < MIN_RECORDS:
        return TOO_FEW, f"fewer than {MIN_RECORDS} members or non-members"
    return NO_LEAK, "within what chance explains"
