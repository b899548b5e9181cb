"""Trained models that ship with the package, each with a card and the record of its rows."""

from adversarium.zoo.loading import card, default_for, load, members, names, non_members

__all__ = ["card", "default_for", "load", "members", "names", "non_members"]
