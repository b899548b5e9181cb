"""Handing out the notebooks."""

import re
from pathlib import Path
from typing import Any

import nbformat

from adversarium.core.files import write_files

_PICTURE = re.compile(r"(?<=\]\()[^()]*(images/threats/\w+\.png)(?=\))")


def notebooks_folder() -> Path:
    """Inside the package when installed from a wheel, else at the top of the checkout."""
    package = Path(__file__).resolve().parents[1]
    return (
        package / "notebooks"
        if (package / "notebooks").is_dir()
        else package.parents[1] / "notebooks"
    )


def lessons() -> dict[str, Path]:
    """Each lesson's source, by its number. 00 is the start page."""
    paths = sorted(notebooks_folder().glob("[0-9][0-9]_*.ipynb"))
    return {path.name[:2]: path for path in paths if path.name[:2] != "00"}


def tagged(notebook: Any, tag: str) -> list[Any]:
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def with_pictures_at(notebook: Any, prefix: str) -> dict[str, bytes]:
    """Point the notebook's diagrams to `prefix`, and return them by their path below it."""
    pictures = {}
    for cell in notebook.cells:
        for name in _PICTURE.findall(cell.source):
            pictures[name] = (notebooks_folder().parent / name).read_bytes()
        cell.source = _PICTURE.sub(lambda found: prefix + found[1], cell.source)
    return pictures


def edition(source: Path, *, student: bool) -> tuple[Any, dict[str, bytes]]:
    """A notebook as it is handed out, and the pictures that go beside it."""
    notebook = nbformat.read(source, 4)
    if student:
        notebook.cells = [
            cell for cell in notebook.cells if cell not in tagged(notebook, "solution")
        ]
    return notebook, with_pictures_at(notebook, "")


def copy_course(folder: Path, *, student: bool = False) -> tuple[list[Path], list[Path]]:
    """Copy the notebooks, for students without the solutions. Returns those written and those kept.

    A file that exists already is kept, since it may hold a learner's work.
    """
    contents: dict[Path, bytes] = {}
    for source in sorted(notebooks_folder().glob("*.ipynb")):
        notebook, pictures = edition(source, student=student)
        contents |= {folder / name: data for name, data in pictures.items()}
        contents[folder / source.name] = nbformat.writes(notebook).encode() + b"\n"
    kept = [path for path in contents if path.exists()]
    write_files(new := {path: data for path, data in contents.items() if path not in kept})
    return [p for p in new if p.suffix == ".ipynb"], [p for p in kept if p.suffix == ".ipynb"]
