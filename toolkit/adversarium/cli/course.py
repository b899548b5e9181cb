"""`adversarium lab`."""

import importlib.util
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from adversarium.core.errors import InputError
from adversarium.course import copy_course


def lab(
    folder: Annotated[Path, typer.Argument(help="Where the notebooks go.")] = Path("course"),
    student: Annotated[bool, typer.Option("--student", help="Leave out the solutions.")] = False,
    launch: Annotated[bool, typer.Option(help="Open JupyterLab there.")] = True,
) -> None:
    """Copy the course to a folder, never over an existing file, and open JupyterLab."""
    if launch and importlib.util.find_spec("jupyterlab") is None:
        raise InputError(
            "JupyterLab is not installed. Run `pip install jupyterlab`, or add --no-launch."
        )
    written, kept = copy_course(folder, student=student)
    typer.echo(
        f"Copied {len(written)} notebooks to {folder}"
        + (f", and kept {len(kept)} that were there." if kept else ".")
    )
    if launch:
        raise typer.Exit(subprocess.call([sys.executable, "-m", "jupyterlab"], cwd=folder))
