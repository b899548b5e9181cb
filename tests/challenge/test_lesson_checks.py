import numpy as np
import pytest

import adversarium as adv


def every_pixel(is_fooled, image, example, queries, rng):
    return [is_fooled(example) for _ in range(example.size)] and example


MISTAKES = [
    ("judged_distance", lambda a, b: np.linalg.norm(a.astype(float) - b), "Divide by 255"),
    ("judged_distance", lambda a, b: np.linalg.norm(b - a) / 255, "wraps"),
    ("judged_distance", lambda a, b: np.linalg.norm(a.astype(float) - b) / 255, "Round"),
    ("restore_pixels", lambda fooled, image, example, *_: image, "no longer fools"),
    ("restore_pixels", lambda fooled, image, example, *_: example, "still changed"),
    ("restore_pixels", every_pixel, "64 times"),
    ("model_score", lambda d: np.median(d, 1).min(), "best single attack"),
    ("model_score", np.median, "pools"),
    ("model_score", lambda d: d.min(0).mean(), "a mean"),
    ("model_score", lambda d: np.median(d.min(1)), "each image's closest"),
]


@pytest.mark.parametrize(("exercise", "answer", "message"), MISTAKES)
def test_a_typical_mistake_is_named(exercise, answer, message):
    feedback = adv.check(exercise, answer)
    assert not feedback
    assert message in feedback.message
