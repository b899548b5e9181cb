"""The lessons: where they are, copying them for a learner, and checking their exercises."""

from adversarium.course import (  # noqa: F401
    challenge_exercises,
    evaluation_exercises,
    membership_exercises,
    report_exercises,
    robustness_exercises,
    transfer_exercises,
)
from adversarium.course.checking import check
from adversarium.course.copying import copy_course, notebooks_folder

__all__ = ["check", "copy_course", "notebooks_folder"]
