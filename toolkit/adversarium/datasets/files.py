"""Users' data files."""

import zipfile
from pathlib import Path

import numpy as np

from adversarium.core.errors import InputError, describe
from adversarium.core.records import Records


def read(path: str | Path) -> Records:
    """Records from an `.npz` file with the arrays `x` and `y`. Nothing in it is unpickled.

    An array `class_names` names the classes; any other with one value a record is an attribute.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if not zipfile.is_zipfile(path):
        raise InputError(
            f"{path} is not an .npz file, or is cut short. Write it with np.savez(path, x=x, y=y)."
        )
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = {name: np.asarray(archive[name]) for name in archive.files}
    except Exception as error:  # NumPy passes on whatever zlib, zipfile or its own parser raises
        advice = (
            "Save text with .astype(str) and numbers with .astype(float)"
            if "pickle" in str(error)
            else "Save it again"
        )
        raise InputError(f"Can't read {path} ({describe(error)}). {advice}.") from error
    found = list(arrays)
    x, y = (_take(arrays, name, path, found) for name in ("x", "y"))
    class_names = arrays.pop("class_names", None)
    attributes = {
        name: values
        for name, values in arrays.items()
        if values.ndim == 1 and values.shape == x.shape[:1]
    }
    try:
        names = None if class_names is None else class_names.astype(str).ravel().tolist()
        return Records(x, y, class_names=names, attributes=attributes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _take(arrays: dict[str, np.ndarray], name: str, path: Path, found: list[str]) -> np.ndarray:
    for spelling in (name, name.upper()):
        if spelling in arrays:
            return arrays.pop(spelling)
    raise InputError(
        f"{path} has no array {name!r}, only {found}. Write it with np.savez(path, x=x, y=y)."
    )
