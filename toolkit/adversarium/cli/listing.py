"""`adversarium list`."""

import typer

from adversarium import zoo
from adversarium.core.registry import MEMBERSHIP, ROBUSTNESS
from adversarium.datasets.catalogue import CATALOGUE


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
