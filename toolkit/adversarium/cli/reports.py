"""`adversarium report`."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from adversarium.core.errors import InputError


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
