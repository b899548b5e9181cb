"""The `adversarium` command."""

import importlib.util
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Annotated

import typer

from adversarium import zoo
from adversarium.compat import blackboxbench
from adversarium.core.errors import InputError
from adversarium.core.files import check_folder
from adversarium.core.registry import MEMBERSHIP, ROBUSTNESS
from adversarium.course import copy_course
from adversarium.datasets.catalogue import CATALOGUE

app = typer.Typer(
    help="What does a classifier leak about its training data, and how easily is it fooled?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def report(
    context: typer.Context,
    model: Annotated[
        str | None, typer.Option(help="A zoo name, file.py:function, or a .keras file.")
    ] = None,
    members: Annotated[
        str | None, typer.Option(help="Training records: .npz with x and y.")
    ] = None,
    non_members: Annotated[
        str | None, typer.Option(help="Records that the model never saw.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the report's files.")] = Path("report"),
) -> None:
    """Audit a model, and write report.html, report.json and report.ipynb.

    Set any parameter with -p NAME VALUE, as in -p eps 4/255: bounds, norm, eps, queries,
    attacks, slice_by, size, seed, references, framework, preprocessing, outputs, channels_first.
    """
    from adversarium.report.publishing import publish  # papermill and nbconvert are slow to import

    named = {"model": model, "members": members, "non_members": non_members}
    parameters = _parameters(
        context.args, {name: value for name, value in named.items() if value is not None}
    )
    content = publish(parameters, out)
    for audit in filter(None, (content["membership"], content["robustness"])):
        for text in (
            audit["summary"].partition("\n\n")[0],
            *(f"Warning: {each}" for each in audit["warnings"]),
        ):
            typer.echo(textwrap.fill(text, 100) + "\n")
    for note in content["notes"]:
        typer.echo(textwrap.fill(note, 100))
    typer.echo(f"Wrote {out / 'report.html'}, with report.json and report.ipynb beside it.")


@app.command()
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


@app.command()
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


@app.command("list")
def list_all() -> None:
    """Show the attacks, models and data sets."""
    groups = {
        f"{registry.kind.capitalize()}s": {
            name: entry.description for name, entry in registry.entries.items()
        }
        for registry in (MEMBERSHIP, ROBUSTNESS)
    }
    groups["Models"] = {name: zoo.card(name)["description"] for name in zoo.names()}
    groups["Data sets"] = {name: entry.description for name, entry in CATALOGUE.items()}
    for title, entries in groups.items():
        typer.echo(
            "\n".join([title, *(f"  {name:<18}{text}" for name, text in entries.items()), ""])
        )


def _parameters(words: list[str], named: dict[str, str]) -> dict[str, str]:
    """`named`, and the pairs in "-p NAME VALUE ...", an option that Typer can't express."""
    parameters = dict(named)
    for start in range(0, len(words), 3):
        flag, *pair = words[start : start + 3]
        if flag not in ("-p", "--parameter") or len(pair) != 2:
            raise InputError(
                f"Can't read {' '.join(words[start:])!r}. Set a parameter with -p NAME VALUE; see "
                "--help."
            )
        name = pair[0].replace("-", "_")
        if parameters.setdefault(name, pair[1]) != pair[1]:
            raise InputError(
                f"{name} is given twice, as {parameters[name]!r} and {pair[1]!r}. Give it once."
            )
    return parameters


def main() -> None:
    """Run the command line. Bad input exits with 2, and shows no traceback."""
    try:
        app()
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
