"""The `adversarium` command."""

import sys

import typer

from adversarium.cli import challenge, configs, course, listing, reports
from adversarium.core.errors import InputError

app = typer.Typer(
    help="What does a classifier leak about its training data, and how easily is it fooled?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
    reports.report
)
app.command()(reports.compare)
app.command()(reports.grid)
app.command()(configs.run)
for command in (course.lab, course.grade, course.site, course.stamp):
    app.command()(command)
app.add_typer(challenge.app, name="challenge")
app.command("list")(listing.list_all)


def main() -> None:
    """Run the command line. Bad input exits with 2, and shows no traceback."""
    try:
        app()
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
