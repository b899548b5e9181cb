"""`adversarium run`."""

from pathlib import Path
from typing import Annotated

import typer

from adversarium.compat import blackboxbench
from adversarium.core.errors import InputError
from adversarium.core.files import check_folder


def run(
    file: Annotated[Path, typer.Argument(help="A BlackboxBench query config.")],
    mappings: Annotated[
        list[str] | None,
        typer.Option(
            "--map", help="NAME=OURS: what one of its model or data set names stands for."
        ),
    ] = None,
    size: Annotated[int | None, typer.Option(help="Attack this many records instead.")] = None,
    output_dir: Annotated[Path, typer.Option(help="The folder for the result.")] = Path("results"),
) -> None:
    """Run a config file, and save a result that adversarium.load reads."""
    pairs = [text.partition("=") for text in mappings or []]
    if not all(name and ours for name, _, ours in pairs):
        raise InputError(f"--map is {mappings}. Write each as NAME=OURS, such as vgg=cifar10-cnn.")
    check_folder(output_dir)
    result = blackboxbench.run(file, {name: ours for name, _, ours in pairs}, size=size)
    result.save(path := output_dir / f"{file.stem}.result.json")
    typer.echo(f"{result.summary()}\n\nWrote {path}.")
