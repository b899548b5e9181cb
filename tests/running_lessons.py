"""Running a lesson by papermill, with a last cell that drives its widgets and checks its claims.

A file in `notebooks/claims/` holds the parameters of a small run, and then the assertions.
"""

import ast
from pathlib import Path

import nbformat
import papermill

from adversarium.core.runtime.kernel import OwnKernel
from adversarium.course.notebooks import tagged
from adversarium.datasets import cifar

CLAIMS = Path(__file__).parent / "notebooks/claims"
DRIVE = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
from driving import Panel, drive
panels = {{id(each): each for each in list(globals().values()) if isinstance(each, Panel)}}
assert panels
for panel in panels.values():
    drive(panel, globals())
"""


PLUG_IN = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
from card import plugged_in
plug = plugged_in()
stand_in_card = plug.__enter__()
"""


def small(number):
    claims = ast.parse((CLAIMS / f"lesson_{number}.py").read_text(encoding="utf-8"))
    return ast.literal_eval(claims.body[0].value)


def run_with_claims(path, folder, **parameters):
    number = path.name[:2]
    if number == "02":
        parameters["dataset"] = "cifar10" if cifar.local_copy() else "fashion-small"
    claims = (CLAIMS / f"lesson_{number}.py").read_text(encoding="utf-8")
    ran = run_with(path, claims, folder, **parameters)
    outputs = [output for cell in ran.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 3


def run_with(path, claims, folder, *, drive=True, on_card=False, **parameters):
    notebook = nbformat.read(path, 4)
    if on_card:
        notebook.cells.insert(0, nbformat.v4.new_code_cell(PLUG_IN))
        claims += '\nassert stand_in_card.rows["card"] or not stand_in_card.rows["cpu"]'
    notebook.cells.append(nbformat.v4.new_code_cell(DRIVE * drive + claims))
    ran = papermill.execute_notebook(
        notebook,
        None,
        parameters,
        kernel_manager_class=OwnKernel,
        progress_bar=False,
        cwd=folder,
        execution_timeout=1200,
    )

    def feedback(tag):
        cells = [cell for cell in tagged(ran, tag) if cell.cell_type == "code"]
        return [cell.outputs[-1].data["text/plain"] for cell in cells]

    assert all("Not solved yet" in text for text in feedback("exercise"))
    assert set(feedback("solution")) <= {"✓ Correct."}
    outputs = [output for cell in ran.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    return ran
