"""How easily is a model fooled by small changes to its input?"""

from adversarium.robustness import whitebox as _registered  # noqa: F401
from adversarium.robustness.auditing import audit
from adversarium.robustness.result import RobustnessResult

__all__ = ["RobustnessResult", "audit"]
