"""`adversarium report`, `compare` and `grid`."""

import contextlib
import functools
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from adversarium.core.errors import InputError

Text = str | None
Workers = Annotated[int | None, typer.Option(help="Local processes; by default one a core.")]
Scheduler = Annotated[Text, typer.Option(help="A Dask scheduler's address, to use instead.")]


def report(
    context: typer.Context,
    model: Annotated[
        Text, typer.Option(help="A model file, file.py:function, a zoo name, hf:NAME or a URL.")
    ] = None,
    members: Annotated[
        Text, typer.Option(help="Training records: a table, .npz, .npy or a folder of images.")
    ] = None,
    non_members: Annotated[
        Text, typer.Option(help="Records that it never saw. Alone, they test robustness.")
    ] = None,
    predictions: Annotated[
        Text,
        typer.Option(help="Or a table with member, and either label, p_0, p_1, ... or a loss."),
    ] = None,
    label: Annotated[
        Text, typer.Option(help="A table's column of classes, if not 'label'.")
    ] = None,
    slice_by: Annotated[Text, typer.Option(help="Columns whose groups to compare: a,b.")] = None,
    group_by: Annotated[
        Text, typer.Option(help="A column whose equal values mark one unit, such as a patient.")
    ] = None,
    effort: Annotated[Text, typer.Option(help="quick, standard (the default) or thorough.")] = None,
    fail_if: Annotated[
        list[str] | None, typer.Option(help='A gate, such as "robust_accuracy < 0.4". Repeatable.')
    ] = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(help="A warning's code, in spite of which gates may pass. Repeatable."),
    ] = None,
    target: Annotated[Text, typer.Option(help="The class that attacks must reach.")] = None,
    title: Annotated[Text, typer.Option(help="The report's title.")] = None,
    sections: Annotated[
        Path | None, typer.Option(help="A notebook whose cells are added to the report.")
    ] = None,
    train: Annotated[
        Text, typer.Option(help="file.py:function, to train reference models: train(x, y, seed).")
    ] = None,
    device: Annotated[
        Text, typer.Option(help="Where a PyTorch model runs: cpu, cuda or cuda:1. Else any GPU.")
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(help="Records a pass. Else it suits the device's memory.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    show_records: Annotated[
        bool, typer.Option("--show-records", help="Show the most exposed training records.")
    ] = False,
    allow_pickle: Annotated[
        bool, typer.Option("--allow-pickle", help="Open a model file that can run any code.")
    ] = False,
    parameters_file: Annotated[
        Path | None, typer.Option("--parameters-file", "-f", help="Parameters in a YAML file.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the report's files.")] = Path("report"),
) -> None:
    """Audit a model, and write report.html, report.md, report.json and report.ipynb.

    Set any parameter with -p NAME VALUE, as in -p eps 4/255: bounds, norm, eps, frozen, integer,
    increase_only, decrease_only, queries, attacks, size, seed, references, features, class_names,
    image_size, framework, preprocessing, outputs, channels_first. A failed gate exits with 1, and
    bad input or a crash with 2.
    """
    from adversarium.io.config import read_yaml
    from adversarium.report.settings import merge_parameters
    from adversarium.report.summary import for_terminal

    options = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in context.params.items()
        if name not in ("parameters_file", "out", "sections") and (value or type(value) is int)
    }
    in_file = {} if parameters_file is None else read_yaml(parameters_file)
    with _stoppable("Stopped. No report was left half-written."):
        from adversarium.report.notebook import write_report

        parameters = merge_parameters(in_file, _parameters(context.args, options))
        content = write_report(parameters, out, functools.partial(typer.echo, err=True), sections)
    for text in for_terminal(content):
        typer.echo(textwrap.fill(text, 100) + "\n")
    typer.echo(
        f"Wrote {out / 'report.html'}, with report.md, report.json and report.ipynb beside it."
    )
    raise typer.Exit(0 if content["passed"] else 1)


def compare(
    before: Annotated[Path, typer.Argument(help="A report's folder, or its report.json.")],
    after: Annotated[Path, typer.Argument(help="Another one.")],
    out: Annotated[
        Path | None, typer.Option(help="A folder for comparison.html and comparison.csv.")
    ] = None,
) -> None:
    """Show what changed between two reports."""
    from adversarium.report.comparison import compare as compare_reports

    comparison = compare_reports(before, after)
    typer.echo(repr(comparison))
    if out is not None:
        comparison.save(out)
        typer.echo(f"\nWrote {out / 'comparison.html'}, with comparison.csv beside it.")


def grid(
    file: Annotated[Path, typer.Argument(help="A YAML file of models, threats and attacks.")],
    out: Annotated[Path, typer.Option(help="The folder for the reports.")] = Path("reports"),
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a report for each model, threat and attack in a file, and an index page.

    Reports whose inputs are unchanged are kept. A failed gate exits with 1, and an error with 2.
    """
    with _stoppable("Stopped. Finished reports are kept, and the same command goes on from there."):
        from adversarium.core.runtime.executors import open_executor
        from adversarium.report.grid import read_grid, run_grid
        from adversarium.report.grid.index import ERROR, GATE_FAILED

        cells = read_grid(file)
        with open_executor(workers, scheduler) as executor:
            table = run_grid(cells, file.resolve().parent, out, executor, typer.echo)
    typer.echo(f"Wrote {out / 'index.html'}, with index.csv beside it.")
    statuses = set(table["status"])
    raise typer.Exit(2 if ERROR in statuses else int(GATE_FAILED in statuses))


@contextlib.contextmanager
def _stoppable(message: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        typer.echo(message, err=True)
        raise typer.Exit(130) from None


def _parameters(words: list[str], named: dict[str, Any]) -> dict[str, Any]:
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
