"""How easily is a model fooled by small changes to its input?"""

from adversarium.robustness import whitebox  # noqa: F401, I001 - lists show them in this order
from adversarium.robustness import query  # noqa: F401
from adversarium.robustness.auditing import audit
from adversarium.robustness.result import RobustnessResult

__all__ = ["RobustnessResult", "audit"]
