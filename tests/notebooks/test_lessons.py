"""Each lesson runs, and what its prose claims is true."""

import pytest
from running_lessons import run_with_claims, small

from adversarium.course.notebooks import lessons, read_notebook, tagged

LESSONS = lessons()
# How many seeds a lesson's claims are tried on, the default one included, where that is not five.
SEEDS = {f"{number:02}": 4 if number in (6, 9) else 2 for number in range(1, 12)}


def offers_frameworks(number):
    return "framework =" in tagged(read_notebook(LESSONS[number]), "parameters")[0].source


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my lessons").mkdir()  # with a space, as learners' folders have
    return tmp_path / "my lessons"


@pytest.mark.parametrize("number", LESSONS)
def test_a_lesson_runs_and_its_claims_hold(number, folder):
    run_with_claims(LESSONS[number], folder, **small(number))


@pytest.mark.parametrize(
    "number",
    [
        pytest.param(number, marks=() if number == "05" else pytest.mark.slow)
        for number in filter(offers_frameworks, LESSONS)
    ],
)
def test_a_lesson_runs_on_tensorflow(number, folder):
    run_with_claims(LESSONS[number], folder, **small(number), framework="tensorflow")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "seed"),
    [(number, seed) for number in LESSONS for seed in range(1, SEEDS.get(number, 5))],
)
def test_a_lessons_claims_hold_at_full_size_with_another_seed(number, seed, folder):
    run_with_claims(LESSONS[number], folder, seed=seed)


@pytest.mark.slow
@pytest.mark.parametrize("number", LESSONS)
def test_a_lesson_and_its_widgets_use_a_card(number, folder):
    run_with_claims(LESSONS[number], folder, **small(number), on_card=True)
