"""Data sets by name, and users' data files."""

from adversarium.datasets.catalogue import load, names
from adversarium.datasets.files import read, read_predictions

__all__ = ["load", "names", "read", "read_predictions"]
