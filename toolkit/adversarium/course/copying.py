"""Handing out the notebooks."""

from pathlib import Path

import nbformat

from adversarium.core.files import write_files


def notebooks_folder() -> Path:
    """Inside the package when installed from a wheel, else at the top of the checkout."""
    package = Path(__file__).resolve().parents[1]
    return (
        package / "notebooks"
        if (package / "notebooks").is_dir()
        else package.parents[1] / "notebooks"
    )


def copy_course(folder: Path, *, student: bool = False) -> tuple[list[Path], list[Path]]:
    """Copy the notebooks, for students without the solutions. Returns those written and those kept.

    A file that exists already is kept, since it may hold a learner's work.
    """
    contents, kept = {}, []
    for source in sorted(notebooks_folder().glob("*.ipynb")):
        if (target := folder / source.name).exists():
            kept.append(target)
            continue
        notebook = nbformat.read(source, 4)
        if student:
            notebook.cells = [
                cell for cell in notebook.cells if "solution" not in cell.metadata.get("tags", [])
            ]
        contents[target] = nbformat.writes(notebook).encode() + b"\n"
    write_files(contents)
    return list(contents), kept
