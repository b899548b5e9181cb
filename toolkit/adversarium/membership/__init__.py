"""What does a model reveal about which records it was trained on?"""

from adversarium.membership import threshold_attacks as _registered  # noqa: F401
from adversarium.membership.auditing import audit
from adversarium.membership.result import MembershipResult

__all__ = ["MembershipResult", "audit"]
