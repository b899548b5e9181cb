"""Making the reports that a grid still lacks. Workers compute, and this process alone writes."""

import hashlib
import json
from collections.abc import Callable
from concurrent.futures import Executor, as_completed
from pathlib import Path

import pandas as pd

from adversarium.core.errors import InputError, describe
from adversarium.core.files import check_folder, write_files
from adversarium.report import publishing
from adversarium.report.grid.config import Cell
from adversarium.report.grid.index import WAITING, Row, failed_row, finished_row, write_index
from adversarium.report.grid.stamps import Stamper

STAMP_FILE = "inputs.json"
_FILES = ("report.html", "report.json", "report.ipynb")


def run_grid(
    cells: list[Cell], base: Path, out: Path, executor: Executor, tell: Callable[[str], None]
) -> pd.DataFrame:
    """Write a report for each cell, and the index, whose table is returned.

    Relative paths start from `base`, which workers must see under the same name.
    """
    check_folder(out)
    stamper, stamps, rows = Stamper(base), {}, {}

    def settle(cell: Cell, row: Row, how: str) -> None:
        rows[cell.folder] = row
        tell(f"[{len(rows)}/{len(cells)}] {', '.join(cell.names)}: {how}")

    def index() -> pd.DataFrame:
        return write_index(cells, [rows.get(cell.folder, WAITING) for cell in cells], out)

    for cell in cells:
        try:
            stamps[cell.folder] = stamper.stamp(cell)
            if _is_current(out / cell.folder, stamps[cell.folder]):
                settle(cell, finished_row(out / cell.folder), "unchanged")
        except InputError as error:
            settle(cell, failed_row(str(error)), f"error: {error}")
    table = index()
    futures = {
        executor.submit(publishing.render, cell.parameters, base): cell
        for cell in cells
        if cell.folder not in rows
    }
    for future in as_completed(futures):
        cell = futures.pop(future)  # which frees its files once they are written
        try:
            files = future.result()
        except Exception as error:  # a lost worker arrives as the executor's own error
            message = str(error) if isinstance(error, InputError) else describe(error)
            settle(cell, failed_row(message), f"error: {message}")
        else:
            files[STAMP_FILE] = _seal(stamps[cell.folder], files)
            write_files({out / cell.folder / name: data for name, data in files.items()})
            row = finished_row(out / cell.folder)
            settle(cell, row, row["status"])
        table = index()
    return table


def _seal(stamp: str | None, files: dict[str, bytes]) -> bytes:
    """It names the outputs too, so that a kill between two files, or damage, is noticed."""
    outputs = {name: hashlib.sha256(files[name]).hexdigest() for name in _FILES}
    content = {"format": "adversarium.cell", "version": 1, "inputs": stamp, "outputs": outputs}
    return json.dumps(content, indent=1).encode()


def _is_current(folder: Path, stamp: str | None) -> bool:
    try:
        files = {name: (folder / name).read_bytes() for name in (*_FILES, STAMP_FILE)}
    except OSError:
        return False
    return stamp is not None and files[STAMP_FILE] == _seal(stamp, files)
