"""Both audits of one model, as `report.ipynb` runs and shows them."""

from adversarium.report.auditing import Report, run
from adversarium.report.sections import sections
from adversarium.report.settings import Settings, notebook_settings

__all__ = ["Report", "Settings", "notebook_settings", "run", "sections"]
