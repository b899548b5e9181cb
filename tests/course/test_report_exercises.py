import numpy as np
import pytest

import adversarium as adv


@pytest.mark.parametrize(
    ("exercise", "answer", "message"),
    [
        ("gate_passes", lambda value, low, high, limit: value >= limit, "judge the estimate"),
        ("gate_passes", lambda value, low, high, limit: high >= limit, "surely bad"),
        ("gate_passes", lambda value, low, high, limit: low > limit, "Correct"),
        ("paired_error", lambda a, b: np.hypot(a.std(), b.std()) / len(a) ** 0.5, "as if"),
        ("paired_error", lambda a, b: np.std(b - a, ddof=1), "root of n"),
        ("paired_error", lambda a, b: np.std(b - a) / len(a) ** 0.5, "Correct"),
    ],
)
def test_an_answer_gets_its_message(exercise, answer, message):
    assert message in adv.check(exercise, answer).message
