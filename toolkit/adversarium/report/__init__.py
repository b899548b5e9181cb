"""Both audits of one model, as `report.ipynb` runs and shows them."""

from adversarium.report.auditing import Report, run
from adversarium.report.comparing import Comparison, compare
from adversarium.report.gates import GateError
from adversarium.report.page import save, sections
from adversarium.report.settings import Settings, notebook_settings

__all__ = [
    "Comparison",
    "GateError",
    "Report",
    "Settings",
    "compare",
    "notebook_settings",
    "run",
    "save",
    "sections",
]
