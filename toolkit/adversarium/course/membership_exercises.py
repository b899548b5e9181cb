"""Checks for the exercises of the membership lessons."""

from collections.abc import Callable
from typing import Any

import numpy as np

from adversarium.course.checking import compare, exercise

Answer = Callable[..., Any]


@exercise
def rule_advantage(answer: Answer) -> None:
    for members, others in (
        (np.arange(20) < 19, np.arange(8) < 6),
        (np.arange(5) < 2, np.arange(10) < 7),
    ):
        tpr, fpr = members.mean(), others.mean()
        mistakes = {
            (
                "That is the TPR alone. An attack that calls everyone a member would score 1: "
                "subtract the FPR."
            ): tpr,
            "The sign is flipped: the advantage is TPR minus FPR.": fpr - tpr,
            (
                "Leave out the absolute value: an attack that does worse than chance has a "
                "negative advantage."
            ): abs(tpr - fpr),
            "That is the balanced accuracy, which is 0.5 + advantage / 2.": (1 + tpr - fpr) / 2,
            "You subtract counts, but the sets differ in size. Subtract rates.": members.sum()
            - others.sum(),
            "That is a ratio. The advantage is a difference.": tpr / fpr,
        }
        compare(
            answer(members.copy(), others.copy()),
            tpr - fpr,
            mistakes,
            "Not quite. TPR is the share of members that the model gets right; FPR is that share "
            "of the non-members.",
        )


@exercise
def any_false_alarm(answer: Answer) -> None:
    for rate, slices in ((0.05, 13), (0.2, 7)):
        mistakes = {
            (
                "Adding the chances counts audits with two alarms twice, and can exceed 1. Start "
                "from the chance of no alarm."
            ): rate * slices,
            "That is the chance of no alarm at all. Subtract it from 1.": (1 - rate) ** slices,
            "That is the chance that every slice raises an alarm. One is enough.": rate**slices,
            "That is the chance for one slice. There are many.": rate,
        }
        compare(
            answer(rate, slices),
            1 - (1 - rate) ** slices,
            mistakes,
            "Not quite. What is the chance that one slice stays quiet? That all do?",
        )
