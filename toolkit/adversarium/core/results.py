"""What both kinds of result share: selecting rows, saving and loading.

The file format is described in docs/formats.md.
"""

import base64
import dataclasses
import importlib
import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from adversarium.core.diagnostics import Diagnostic, as_warnings
from adversarium.core.errors import InputError, describe, unknown
from adversarium.core.files import check_format, plain, read_json, write_files
from adversarium.core.paths import user_path
from adversarium.core.slicing import Slicing, family
from adversarium.core.threat import RULES, Threat

FORMAT_VERSION = 1
EMBEDDED = "adversarium"  # the key that holds a result within another tool's file
UNCLASSIFIED = "unclassified"  # the code of a warning that was stored as a bare sentence
_KINDS = {"membership": "MembershipResult", "robustness": "RobustnessResult"}
_FRAMES = ("clean_frame", "attempts_frame")  # the user's own tables, which keep their dtypes
_HAS_STR_DTYPE = pd.Series([""]).dtype == "str"  # older pandas would write a gap as "None"
_SETTINGS = {"Slicing": Slicing, "Threat": Threat}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """An audit's outcome. Nothing here queries the model again.

    `device` names where the model ran, such as "cuda:0 (Tesla T4)". It is None for saved
    predictions or scores, and in files from before it was recorded.
    """

    kind: ClassVar[str]

    records: pd.DataFrame
    table: pd.DataFrame
    diagnostics: list[Diagnostic]
    model_name: str
    attacks: list[str]
    slicing: Slicing
    attribute_names: list[str]
    class_names: dict[str, str]
    seed: int
    device: str | None = dataclasses.field(default=None, kw_only=True)

    @property
    def warnings(self) -> list[str]:
        """The text of those `diagnostics` that understate or overstate the risk."""
        return as_warnings(self.diagnostics)

    def select(
        self, attack: str | None = None, slices: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Rows of `table`, unchanged.

        `slices` holds slice names, or whole families: "class", "correctness" or an attribute.
        """
        rows = self.table
        if attack is not None:
            if attack not in set(rows["attack"]):
                raise unknown("attack", attack, set(rows["attack"]))
            rows = rows[rows["attack"] == attack]
        if slices is None:
            return rows
        wanted = {slices} if isinstance(slices, str) else set(slices)
        families = rows["slice"].map(family)
        for name in wanted - {*rows["slice"], *families}:
            raise unknown("slice", name, {*rows["slice"], *families})
        return rows[rows["slice"].isin(wanted) | families.isin(wanted)]

    @property
    @abstractmethod
    def strongest(self) -> str:
        """The entry in the table's attack column that did best on all records."""

    @abstractmethod
    def summary(self, attack: str | None = None, slices: str | Sequence[str] | None = None) -> str:
        """The findings in plain words, for the whole table or for some of its rows."""

    def to_dict(self) -> dict[str, Any]:
        """The findings as strict JSON types, without the records."""
        findings: dict[str, Any] = plain(
            {
                "kind": self.kind,
                "version": FORMAT_VERSION,
                "model": self.model_name,
                "attacks": self.attacks,
                "seed": self.seed,
                "summary": self.summary(),
                "warnings": self.warnings,
                "diagnostics": [dataclasses.asdict(each) for each in self.diagnostics],
                "table": self.table,
            }
        )
        return findings if self.device is None else findings | {"device": self.device}

    def save(self, path: str | Path) -> None:
        """Write the whole result to one JSON file, which `adversarium.load` reads."""
        write_files({user_path(path): json.dumps(stored(self), allow_nan=False).encode()})

    def __repr__(self) -> str:
        return self.summary()


def records_of(result: Result, attack: str) -> pd.DataFrame:
    """One row a record. `result.records` holds such a block for each attack, in order."""
    if attack not in result.attacks:
        raise unknown("attack", attack, result.attacks)
    size = len(result.records) // len(result.attacks)
    return result.records.iloc[result.attacks.index(attack) * size :][:size]


def slice_title(result: Result, name: str) -> str:
    """A slice's name, with its class's name if it has one."""
    label = name.removeprefix("class=")
    class_name = result.class_names.get(label, label) if name.startswith("class=") else label
    return name if class_name == label else f"{name} ({class_name})"


def stored(result: Result) -> dict[str, Any]:
    """The content of a saved result's file."""
    fields = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    # Beside `fields`, so that programs which know only `warnings` can still read the file.
    diagnostics = [dataclasses.asdict(each) for each in fields.pop("diagnostics")]
    fields["warnings"] = result.warnings
    device = fields.pop("device")
    frames = {name: fields.pop(name) for name in _FRAMES if name in fields}
    return {
        "format": "adversarium.result",
        "version": FORMAT_VERSION,
        "kind": result.kind,
        "fields": {name: _encode(value) for name, value in fields.items()},
        "diagnostics": plain(diagnostics),
        "device": device,
        "frames": {name: _encode_frame(each) for name, each in frames.items() if each is not None},
    }


def load(path: str | Path) -> Any:
    """Read a result written by its `save` method. Nothing in the file is run."""
    content = read_json(path)
    if isinstance(content, dict) and EMBEDDED in content:
        content = content[EMBEDDED]
        if content is None:
            raise InputError(f"{path} is from a run without an attack, so it holds only metrics.")
    wanted = "a saved result. Give a file written by result.save()"
    check_format(path, content, "adversarium.result", FORMAT_VERSION, wanted)
    try:
        class_name = _KINDS[content["kind"]]
        fields = {name: _decode(item) for name, item in content["fields"].items()}
        fields |= {name: _decode_frame(item) for name, item in content.get("frames", {}).items()}
        fields["device"] = content.get("device")
        warnings = fields.pop("warnings")
        if "diagnostics" in content:
            diagnostics = [Diagnostic(**each) for each in content["diagnostics"]]
        else:  # the file holds only the sentences, so assume the worst of each
            diagnostics = [Diagnostic(UNCLASSIFIED, "understates", text) for text in warnings]
        audit_package = importlib.import_module(f"adversarium.{content['kind']}")
        return getattr(audit_package, class_name)(diagnostics=diagnostics, **fields)
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({describe(error)}). Save it again.") from error


def _encode(value: Any) -> dict[str, Any]:
    if isinstance(value, pd.DataFrame):
        return {"type": "table", "columns": {name: _encode_column(value[name]) for name in value}}
    if isinstance(value, np.ndarray):
        data = base64.b64encode(zlib.compress(value.tobytes(), 1)).decode()
        return {"type": "array", "dtype": value.dtype.str, "shape": value.shape, "data": data}
    if isinstance(value, Slicing | Threat):
        given = dataclasses.asdict(value).items()
        # An empty rule is left out, so that programs which don't know it can read the file.
        kept = {name: each for name, each in given if each != () or name not in RULES[1:]}
        return {"type": type(value).__name__, "value": kept}
    return {"type": "plain", "value": value}


def _encode_column(column: pd.Series) -> dict[str, Any]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufmM":
        return _encode(column.to_numpy())
    codes, values = pd.factorize(column)
    simple = [
        each if isinstance(each, bool | int | float | str) else str(each)
        for each in values.tolist()
    ]
    return {"type": "text", "values": plain(simple), "codes": _encode(codes.astype(np.int32))}


def _encode_frame(frame: pd.DataFrame) -> dict[str, Any]:
    columns = []
    for name, column in frame.items():
        item = {"name": plain(name), "dtype": str(column.dtype), "cells": _encode_column(column)}
        if isinstance(column.dtype, pd.CategoricalDtype):
            categories = _encode_column(pd.Series(column.cat.categories))
            item |= {"categories": categories, "ordered": bool(column.cat.ordered)}
        columns.append(item)
    return {"index": _encode_column(pd.Series(frame.index.to_flat_index())), "columns": columns}


def _decode_frame(item: dict[str, Any]) -> pd.DataFrame:
    columns = []
    for each in item["columns"]:
        dtype = object if each["dtype"] == "str" and not _HAS_STR_DTYPE else each["dtype"]
        if "categories" in each:
            dtype = pd.CategoricalDtype(_decode(each["categories"]).tolist(), each["ordered"])
        columns.append(pd.Series(_decode(each["cells"]), name=str(each["name"]), dtype=dtype))
    names = [each["name"] for each in item["columns"]]
    return pd.concat(columns, axis=1).set_axis(names, axis=1).set_axis(_decode(item["index"]))


def _decode(item: dict[str, Any]) -> Any:
    match item["type"]:
        case "table":
            return pd.DataFrame({name: _decode(column) for name, column in item["columns"].items()})
        case "array":
            data = bytearray(zlib.decompress(base64.b64decode(item["data"])))
            return np.frombuffer(data, item["dtype"]).reshape(item["shape"])
        case "text":
            return np.array([*item["values"], None], object)[_decode(item["codes"])]
        case "plain":
            return item["value"]
        case other:
            return _SETTINGS[other](**item["value"])
