"""Running `report.ipynb` through papermill, and writing the report's three files."""

import json
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import nbformat
from nbconvert import HTMLExporter

from adversarium.core.errors import InputError
from adversarium.core.files import check_folder, write_files
from adversarium.core.kernel import execute
from adversarium.course import notebooks_folder
from adversarium.report.sections import JSON_TYPE
from adversarium.report.settings import read_settings
from adversarium.zoo.files import model_file

_PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><style>
body {{ font: 16px system-ui, sans-serif; color: #1a1a1a; background: white }}
body {{ max-width: 900px; margin: 2em auto; padding: 0 1em }}
h2 {{ margin-top: 1.8em; padding-bottom: .2em; border-bottom: 1px solid #ccc }}
table {{ font-size: 13px; margin: 1em 0 }}
small {{ color: #555 }}
summary {{ cursor: pointer; color: #0072B2 }}
</style></head><body>{body}</body></html>
"""


def publish(parameters: Mapping[str, Any], out: Path) -> dict[str, Any]:
    """Write report.html, report.json and report.ipynb into `out`, all or none; return the JSON."""
    settings = read_settings(parameters)
    model_file(settings.model)
    _check_folder(out)
    # As text, which survives papermill's rendering of values as code (tuples and inf don't).
    injected = {
        name: value if isinstance(value, str | int | None) else repr(value)
        for name, value in settings.model_dump(include=set(parameters)).items()
    }
    notebook = execute(nbformat.read(notebooks_folder() / "report.ipynb", 4), injected)
    notebook.metadata.pop("widgets", None)  # finished progress bars
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    content: dict[str, Any] = next(
        output.data[JSON_TYPE] for output in outputs if JSON_TYPE in output.get("data", {})
    )
    write_files(
        {
            out / "report.html": _html(
                notebook, f"Audit of {content['membership']['model']}"
            ).encode(),
            out / "report.json": json.dumps(content, indent=1, allow_nan=False).encode(),
            out / "report.ipynb": nbformat.writes(notebook).encode(),
        }
    )
    return content


def _check_folder(out: Path) -> None:
    check_folder(out)
    if (out / "report.ipynb").resolve() == (notebooks_folder() / "report.ipynb").resolve():
        raise InputError(f"{out} holds the report's own source. Give --out another folder.")


def _html(notebook: Any, title: str) -> str:
    """The cells tagged "report", without their code, logs or widgets."""
    cells = [
        nbformat.from_dict(cell)
        for cell in notebook.cells
        if "report" in cell.metadata.get("tags", [])
    ]
    for cell in cells:
        if cell.cell_type == "code":
            cell.outputs = [
                output
                for output in cell.outputs
                if {"text/html", "image/png"} & set(output.get("data", {}))
            ]
    exporter = HTMLExporter(
        template_name="basic",
        exclude_input=True,
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    body, _ = exporter.from_notebook_node(nbformat.v4.new_notebook(cells=cells))
    return _PAGE.format(title=escape(title), body=body)
