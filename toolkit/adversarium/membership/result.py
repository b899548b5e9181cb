"""The outcome of a membership audit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from adversarium.core.errors import InputError, unknown
from adversarium.core.results import Result
from adversarium.core.slicing import Slicing, attributes_of, read_slicing, slices
from adversarium.membership import measures, wording
from adversarium.membership.table import LEAK, build_table


@dataclass(frozen=True, eq=False, repr=False)
class MembershipResult(Result):
    """Scores for each record, and what they show.

    Attributes:
        records: One row an attack and record: attack, record, member, label, score, prediction,
            correct, and the records' attributes.
        table: One row an attack and slice. Its intervals are simultaneous: with 95% confidence,
            all of them hold at once. Without a leak, at most 5% of tables say "leak" anywhere.
        warnings: Reasons to distrust the audit.
    """

    kind = "membership"

    @property
    def verdict(self) -> str:
        """The verdict on all records, unless some row of the table says "leak"."""
        return LEAK if (self.table["verdict"] == LEAK).any() else str(self.table["verdict"].iloc[0])

    @property
    def strongest(self) -> str:
        """The attack with the highest advantage on all records, among any that show a leak."""
        return str(wording.strongest(self.select(slices="all"))["attack"])

    def resliced(self, slicing: Slicing) -> "MembershipResult":
        """The same scores, measured on other slices. The 5% risk applies to each table anew."""
        slicing = read_slicing(slicing, attributes_of(self.records, self.attribute_names))
        return replace(
            self, slicing=slicing, table=build_table(self.records, self.attacks, slicing, self.seed)
        )

    def roc(self, attack: str, slice_name: str = "all") -> pd.DataFrame:
        """The threshold, fpr and tpr of each point of an attack's ROC curve, ties kept together."""
        records = self._records_of(attack)
        groups = dict(slices(records, Slicing() if slice_name == "all" else self.slicing))
        if slice_name not in groups:
            raise unknown("slice", slice_name, groups)
        scores, member = (
            records[column].to_numpy()[groups[slice_name]] for column in ("score", "member")
        )
        if member.all() or not member.any():
            raise InputError(
                f"The slice {slice_name!r} has no ROC curve: it lacks members or non-members."
            )
        points = measures.roc_points(np.sort(scores[member]), np.sort(scores[~member]))
        return pd.DataFrame(dict(zip(("threshold", "fpr", "tpr"), points, strict=True)))

    def summary(self, attack: str | None = None, slices: str | Sequence[str] | None = None) -> str:
        """The findings in plain words, for the whole table or for some of its rows."""
        overall = self.select(attack, "all")
        finer = self.select(attack, slices).query("slice != 'all'")
        titled = finer.assign(slice=finer["slice"].map(self._slice_title))
        paragraphs = [
            wording.overall(overall, titled),
            wording.low_fpr(overall),
            wording.accuracy_gap(self._records_of(self.attacks[0])),
            wording.by_slice(titled),
            wording.limits(overall),
            *(f"Warning: {warning}" for warning in self.warnings),
        ]
        return "\n\n".join(filter(None, paragraphs))

    def to_dict(self) -> dict[str, Any]:
        """The findings as strict JSON types, without the records."""
        return super().to_dict() | {"verdict": self.verdict, "intervals": "simultaneous 95%"}
