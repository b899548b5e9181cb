"""A grid's index: one row a report, as a page and as CSV."""

from pathlib import Path
from typing import Any

import pandas as pd

from adversarium.core.files import csv_bytes, write_files
from adversarium.display import markup
from adversarium.report.grid.config import Cell
from adversarium.report.measures import MEASURES, NUMBERS, with_interval
from adversarium.report.stored import read_report

Row = dict[str, Any]
DONE, PASSED, GATE_FAILED, ERROR = "done", "passed", "gate failed", "error"
WAITING: Row = {"status": "not finished"}
_COLUMNS = ["model", "threat", "attacks", "status", "verdict", "n_references", *NUMBERS]
_COLUMNS += ["message", "folder"]
_SHOWN = ("accuracy", "robust_accuracy", "advantage", "tpr_at_1pct")


def finished_row(folder: Path) -> Row:
    report = read_report(folder)
    failed = [f"Fails '{each['gate']}'." for each in report.gates if each["outcome"] != "passed"]
    warned = [f"Warnings: {len(report.warnings)}."] if report.warnings else []
    return {
        "status": GATE_FAILED if failed else PASSED if report.gates else DONE,
        "verdict": report.membership.verdict,
        "n_references": report.membership.n_references,
        **report.table().iloc[0][NUMBERS],
        "message": " ".join(failed + warned),
        "folder": folder.name,
    }


def failed_row(message: str) -> Row:
    return {"status": ERROR, "message": message}


def write_index(cells: list[Cell], rows: list[Row], out: Path) -> pd.DataFrame:
    """Write index.html and index.csv, and return their table."""
    empty = {"verdict": "", "message": "", "folder": ""}
    named = [
        dict(zip(_COLUMNS, cell.names, strict=False)) | empty | row
        for cell, row in zip(cells, rows, strict=True)
    ]
    table = pd.DataFrame(named, columns=_COLUMNS).astype(
        {"n_references": "Int64"} | dict.fromkeys(NUMBERS, float)
    )
    counts = ", ".join(f"{word}: {n}" for word, n in table["status"].value_counts().items())
    header = ["Model", "Threat", "Attacks", "Status", "Leakage", *map(MEASURES.__getitem__, _SHOWN)]
    body = (
        markup.heading("Audit reports", 1)
        + markup.paragraphs(
            f"Each model's name leads to its report ({counts}). Small type gives 95% intervals. "
            "Leakage advantage is 0 for guessing and 1 for a perfect attack. Attacks with "
            "reference models find more, so compare leakage only where their numbers match."
        )
        + markup.table(header, map(_cells, table.to_dict("records")))
    )
    page = markup.page("Audit reports", body).encode()
    write_files({out / "index.html": page, out / "index.csv": csv_bytes(table)})
    return table


def _cells(row: Any) -> list[object]:
    model = row["model"]
    return [
        markup.Link(model, f"{row['folder']}/report.html") if row["folder"] else model,
        row["threat"],
        row["attacks"],
        f"{row['status']}\n{row['message']}",
        f"{row['verdict']}\n{row['n_references'] or 'no'} reference models"
        if row["folder"]
        else "",
        *(with_interval(measure, row) if row["folder"] else "" for measure in _SHOWN),
    ]
