"""Rebuild a shipped file: `python -m adversarium.recipes NAME`."""

from pathlib import Path
from typing import Annotated

import typer

from adversarium.recipes import fashion

app = typer.Typer(
    help="Rebuild the data and models that ship with Adversarium.", add_completion=False
)
Out = Annotated[Path, typer.Option(help="The folder for the new files.")]
REBUILT = Path("rebuilt")


@app.command()
def fashion_small(source: Path, out: Out = REBUILT) -> None:
    """Cut the built-in subset from the official Fashion-MNIST files in SOURCE."""
    fashion.build_subset(source, out)


@app.command()
def fashion_cnn(out: Out = REBUILT) -> None:
    """Train the overfitted small CNN (under a minute)."""
    fashion.build_cnn(out)


app()
