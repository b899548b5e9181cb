"""The groups of records on which a result is reported."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from adversarium.core.errors import InputError, unknown

MAX_NUMERIC_VALUES = 12
MAX_VALUES = 200
_PREFIX = "attribute:"


@dataclass(frozen=True)
class Slicing:
    """Which slices to report beside "all".

    Args:
        by_class: One slice a true class, such as "class=3".
        by_correctness: "correct" and "incorrect".
        by: Names of attributes of the `Records`; one slice a value, such as "site=north".
            A numeric attribute with more than 12 values is cut at its quartiles.
    """

    by_class: bool = False
    by_correctness: bool = False
    by: Sequence[str] = ()

    def __post_init__(self) -> None:
        names = [self.by] if isinstance(self.by, str) else () if self.by is None else self.by
        object.__setattr__(self, "by", tuple(dict.fromkeys(names)))
        if self.by_class and "class" in self.by:
            raise InputError(
                "The attribute 'class' would name its slices as by_class does. Rename it."
            )


def read_slicing(slicing: Slicing | None, attributes: pd.DataFrame) -> Slicing:
    """`slicing`, once it is sure to apply to records with these attributes."""
    if slicing is None:
        return Slicing()
    if not isinstance(slicing, Slicing):
        raise InputError(f"slicing is {slicing!r}. Give a Slicing, as in Slicing(by_class=True).")
    for name in slicing.by:
        if name not in attributes:
            raise unknown("attribute", name, attributes.columns)
        _groups(name, attributes[name])
    return slicing


def with_attributes(records: pd.DataFrame, attributes: pd.DataFrame) -> pd.DataFrame:
    """`records` with the attributes as columns; one whose name is taken gets a prefix."""
    taken = {name: _PREFIX + name for name in attributes if name in records}  # type: ignore[operator]
    return pd.concat([records, attributes.rename(columns=taken)], axis=1)


def attributes_of(records: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The columns that `with_attributes` added, under their own names."""
    return pd.DataFrame(
        {name: records[_PREFIX + name if _PREFIX + name in records else name] for name in names}
    )


def slices(records: pd.DataFrame, slicing: Slicing) -> Iterator[tuple[str, np.ndarray]]:
    """Each slice's name and row positions, for a table with one row a record."""
    yield "all", np.arange(len(records))
    if slicing.by_correctness:
        correct = records["correct"].to_numpy()
        yield "correct", np.flatnonzero(correct)
        yield "incorrect", np.flatnonzero(~correct)
    if slicing.by_class:
        yield from _split("class", pd.Categorical(records["label"]))
    for name, values in attributes_of(records, slicing.by).items():
        yield from _split(str(name), _groups(str(name), values))


def family(slice_name: str) -> str:
    """The kind of a slice: "all", "correctness", "class" or an attribute's name."""
    return "correctness" if slice_name in ("correct", "incorrect") else slice_name.partition("=")[0]


def _groups(name: str, values: pd.Series) -> pd.Categorical:
    distinct = values.nunique()
    if values.dtype.kind in "iuf" and distinct > MAX_NUMERIC_VALUES:
        edges = np.unique(values.dropna().quantile([0.25, 0.5, 0.75], interpolation="lower"))
        words = [f"{edge:.10g}" for edge in edges]
        ranges = [f"({a}, {b}]" for a, b in zip(["-inf", *words], [*words, "inf"], strict=True)]
        codes = np.where(values.isna(), -1, np.searchsorted(edges, values))
        return pd.Categorical.from_codes(codes, pd.Index(ranges))  # type: ignore[return-value]
    if distinct > MAX_VALUES:
        raise InputError(
            f"The attribute {name!r} has {distinct} values. Group them into at most {MAX_VALUES}."
        )
    if values.dtype.kind == "f" and (values.dropna() % 1 == 0).all():
        values = values.astype("Int64")  # a gap turns a column of integers into floats
    return pd.Categorical(values)


def _split(name: str, groups: pd.Categorical) -> Iterator[tuple[str, np.ndarray]]:
    order = np.argsort(groups.codes, kind="stable")
    starts = np.searchsorted(groups.codes[order], np.arange(len(groups.categories)))
    missing, *parts = np.split(order, starts)
    for value, rows in [*zip(groups.categories, parts, strict=True), ("(missing)", missing)]:
        if len(rows):
            yield f"{name}={value}", rows
