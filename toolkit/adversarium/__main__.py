"""`python -m adversarium` is the `adversarium` command."""

from adversarium.cli import main

main()
