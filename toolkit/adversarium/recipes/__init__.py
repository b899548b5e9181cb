"""Recipes that rebuild every shipped file. Run `python -m adversarium.recipes --help`."""
