"""The members and non-members as samples: which rows are one unit, and whether the sets are apart.

Everything here is cheap, and needs no attack. docs/statistics.md describes the tests.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy  # which loads scipy.sparse on first use

from adversarium.core.diagnostics import Diagnostic
from adversarium.core.errors import InputError, unknown
from adversarium.core.preflight.accuracy import near_chance
from adversarium.core.records import Records
from adversarium.io.cells import is_gap
from adversarium.membership import copies
from adversarium.membership.diagnostics import swapped_sets
from adversarium.membership.signals import log_odds
from adversarium.membership.weights import Rows

_COARSE = 0.1  # the share of a set in the other above which equal rows may be different records
_HARMLESS_OVERLAP, _FEWEST_COPIES = 0.01, 5
_HARMLESS_GROUPS = 0.1


@dataclass(frozen=True)
class Units:
    """Numbers that the rows of one unit share, members first. None if each row is its own.

    Attributes:
        counted: The units that are counted as independent.
        together: The rows that must stay in one fold. It differs from `counted` where so many
            records are equal that only the number of copies is known, and not which rows they are.
    """

    counted: np.ndarray | None = None
    together: np.ndarray | None = None

    @property
    def known(self) -> np.ndarray | None:
        """The units, if it is known which rows they hold."""
        return self.counted if self.counted is self.together else None


def shared_attributes(members: Records, non_members: Records, group_by: Any) -> pd.DataFrame:
    """The attributes that both sets have, members first. `group_by` must name one, or be None."""
    both = pd.concat([members.attributes, non_members.attributes], join="inner", ignore_index=True)
    if not isinstance(group_by, str | None):
        raise InputError(
            f"group_by is a {type(group_by).__name__}. Give the name of an attribute of both sets, "
            "as in attributes={'patient': ids} with group_by='patient'."
        )
    if group_by is not None and group_by not in both:
        raise unknown("attribute", group_by, both.columns)
    return both.reindex(pd.RangeIndex(len(members) + len(non_members)))


def examine_sets(
    members: Records,
    non_members: Records,
    logits: np.ndarray,
    y: np.ndarray,
    group_by: str | None = None,
    *,
    has_inputs: bool = True,
) -> tuple[Units, list[Diagnostic]]:
    """The units, and whether the sets repeat records, overlap or look swapped.

    `logits` and the true classes' columns `y` are those of the members, then the non-members.
    """
    member = np.arange(len(y)) < len(members)
    rows, odds = Rows(member, y), log_odds(logits, y)
    groups, found = _examine_groups(members, non_members, group_by)
    if has_inputs:
        units, on_copies = _examine_inputs(members, non_members, odds, rows, groups)
    else:
        units, on_copies = _examine_answers(logits[np.arange(len(y)), y], rows, groups)
    units, found = _unless_single(units), found + on_copies
    # With the classes in the wrong order, members look worst although nothing was swapped.
    if not all(any(near_chance(y[side], logits[side], "records")) for side in (member, ~member)):
        lowest, highest = np.quantile(odds, [0.02, 0.98], method="nearest")
        scores = {"loss": odds, "accuracy": logits.argmax(1) == y}
        scores |= {"the highest losses": odds >= lowest, "the lowest losses": odds > highest}
        found += swapped_sets(Rows.of(member, y, units.counted), scores)
    return units, found


def examine_scores(
    members: Records, non_members: Records, scores: np.ndarray, group_by: str | None
) -> tuple[Units, list[Diagnostic]]:
    """The units, and whether the sets repeat records or overlap, from one score a record."""
    rows = Rows(np.arange(len(scores)) < len(members), np.zeros(len(scores), int))
    groups, found = _examine_groups(members, non_members, group_by)
    units, on_copies = _examine_answers(scores, rows, groups)
    return _unless_single(units), found + on_copies


def _unless_single(units: Units) -> Units:
    is_single = units.counted is not None and np.bincount(units.counted).max() == 1
    return Units() if is_single else units


def _examine_groups(
    members: Records, non_members: Records, group_by: str | None
) -> tuple[np.ndarray | None, list[Diagnostic]]:
    if group_by is None:
        return None, []
    values = pd.concat([each.attributes[group_by] for each in (members, non_members)])
    groups, missing = _groups(values)
    member = np.arange(len(groups)) < len(members)
    return groups, list(_on_groups(group_by, groups, missing, member))


def _groups(values: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, and whether its value is missing, which makes it a group of its own."""
    groups, names = pd.factorize(values)
    if values.dtype.kind not in "biuf":  # one file may hold 7 where the other holds "7" or 7.0
        words = pd.Series([str(name).strip().removesuffix(".0") for name in names], dtype=str)
        groups = np.append(pd.factorize(words.mask(is_gap(words)))[0], -1)[groups]
    missing = groups < 0
    return pd.factorize(np.where(missing, -1 - np.arange(len(groups)), groups))[0], missing


def _on_groups(
    name: str, groups: np.ndarray, missing: np.ndarray, member: np.ndarray
) -> Iterator[Diagnostic]:
    n_members, n_others = (copies.counts_of(groups, member) > 0).sum(1).tolist()
    message = (
        f"Rows with the same {name!r} count as one unit: the members have {n_members:,} units, and "
        f"the non-members {n_others:,}."
    )
    if missing.any():
        message += f" Each of the {missing.sum():,} rows without a value is a unit of its own."
    figures = {"members": n_members, "non_members": n_others, "missing": int(missing.sum())}
    yield Diagnostic("grouped-records", "note", message, figures=figures)
    shared = copies.in_both_sets(groups, member)
    if _larger_share(shared, member) > _HARMLESS_GROUPS:
        count = len(np.unique(groups[shared]))
        yield Diagnostic(
            "shared-groups",
            "understates",
            f"{count:,} values of {name!r} have rows in both sets. The model has seen those units, "
            "so the audit can miss that it reveals which units it was trained on.",
            f"Take non-members whose {name!r} was not in the training data.",
            {"count": count},
        )


def _examine_inputs(
    members: Records, non_members: Records, odds: np.ndarray, rows: Rows, groups: np.ndarray | None
) -> tuple[Units, list[Diagnostic]]:
    exact, points = (
        copies.equal_inputs(members, non_members),
        copies.as_points(members, non_members),
    )
    kinds, member = copies.with_rounded_copies(exact, points), rows.member
    units, found = Units(groups, groups), []
    kept = _one_of_each(kinds, member, groups)
    is_coarse = _larger_share(copies.in_both_sets(kinds, member), member) > _COARSE
    is_detailed = copies.are_detailed(kinds, points)

    # To be wrong about a coarse table would cost far more precision.
    if copies.evidence_of_repeats(kinds[kept], rows[kept]) > np.log(1000 if is_coarse else 50):
        if is_detailed or not is_coarse:
            merged = exact if groups is None else _connected(exact, groups)
            units = Units(merged, merged)
        elif groups is None:
            units = Units(_runs(odds, member, np.full(2, copies.design_effect(kinds, rows))), kinds)
        if units.counted is not groups:
            found.append(_repeated_records(units, member))
        if is_detailed:  # the repeats would make chance seem to explain an overlap
            kept = _one_of_each(kinds, member, kinds)

    exact, kinds = (copies.pairs_of(each, rows.classes) for each in (exact, kinds))
    shared = copies.in_both_sets(exact, member)
    excess = [copies.overlap(kinds[kept], rows[kept], s[kept]).copied for s in (member, ~member)]
    if is_detailed and copies.counts_of(exact[kept], member[kept]).max() == 1:  # nothing by chance
        excess.append(_larger_share(shared, member) * (shared[kept].sum() >= 2 * _FEWEST_COPIES))
    if max(excess) > _HARMLESS_OVERLAP or copies.are_mirrored(kinds[kept], rows[kept]):
        found.append(_shared_records(copies.in_both_sets(kinds, member), member, "are also"))
    elif shared.any():
        found.append(_shared_by_chance(shared, member))
    return units, found


def _examine_answers(
    answers: np.ndarray, rows: Rows, groups: np.ndarray | None
) -> tuple[Units, list[Diagnostic]]:
    """Without inputs, a score or the model's answer for the true class stands in for a record."""
    places, member = np.unique(answers, return_inverse=True)[1], rows.member
    units, found = Units(groups, groups), []
    kept = _one_of_each(places, member, groups)
    repeats = copies.repeats_of_answers(places[kept], member[kept])
    shared = copies.in_both_sets(places, member)
    if repeats.max() > 1:
        sizes = np.bincount(places)
        saturates = max(sizes[0], sizes[-1]) > sizes[1:-1].max()
        if groups is None and (saturates or _larger_share(shared, member) > _COARSE):
            units = Units(_runs(places, member, repeats), places)
        elif groups is None:
            units = Units(places, places)
        found.append(_repeated_predictions(1 + places.max(), len(places)))

    # A leak makes a coarse model's ties uneven, so only ties that far outnumber chance's count.
    kept = kept[(places[kept] > 0) & (places[kept] < places.max())]
    if shared[kept].any():
        sides = [copies.overlap(places[kept], rows[kept], s[kept]) for s in (member, ~member)]
        beyond_chance = all(each.found > 3 * each.by_chance for each in sides)
        if beyond_chance and max(each.copied for each in sides) > _HARMLESS_OVERLAP:
            found.append(_shared_records(shared, member, "have predictions that are also"))
    return units, found


def _one_of_each(kinds: np.ndarray, member: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The positions of the rows, without those that repeat another of their group and set."""
    if groups is None:
        return np.arange(len(kinds))
    return np.unique(2 * copies.pairs_of(kinds, groups) + member, return_index=True)[1]


def _connected(kinds: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Units in which rows are together if a chain of equal inputs and groups joins them."""
    size = len(kinds)
    links = scipy.sparse.coo_array((np.ones(size), (kinds, size + groups)), (2 * size, 2 * size))
    return copies.numbered(scipy.sparse.csgraph.connected_components(links)[1][kinds])


def _runs(scores: np.ndarray, member: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """Units of as many rows as a record fills in each set, made of rows with like scores."""
    runs = np.empty(len(scores), int)
    for side, length in zip((member, ~member), np.ceil(repeats.round(1)).clip(min=1), strict=True):
        runs[np.flatnonzero(side)[np.argsort(scores[side])]] = np.arange(side.sum()) // length
    return copies.numbered(2 * runs + member)


def _larger_share(marked: np.ndarray, member: np.ndarray) -> float:
    return float(max(marked[member].mean(), marked[~member].mean()))


def _repeated_records(units: Units, member: np.ndarray) -> Diagnostic:
    assert units.counted is not None
    n_members, n_others = (copies.counts_of(units.counted, member) > 0).sum(1).tolist()
    return Diagnostic(
        "repeated-records",
        "note",
        f"Inputs repeat within a set, and a copy is no new evidence. The members count as "
        f"{n_members:,} units, and the non-members as {n_others:,}.",
        "If rows also belong together in other ways, name their column as group_by.",
        {"members": n_members, "non_members": n_others},
    )


def _repeated_predictions(distinct: int, total: int) -> Diagnostic:
    return Diagnostic(
        "repeated-predictions",
        "overstates",
        f"Predictions repeat within a set more than the model's ties explain: {total:,} rows have "
        f"{distinct:,} distinct ones. Rows that belong to one record can make chance look like a "
        "leak, and without the inputs it is uncertain which do.",
        "Give each record once, or name the column that identifies it as group_by.",
        {"distinct": int(distinct), "total": total},
    )


def _shared_records(shared: np.ndarray, member: np.ndarray, are_also: str) -> Diagnostic:
    figures = _overlap(shared, member)
    return Diagnostic(
        "shared-records",
        "understates",
        f"{figures['count']:,} of the {figures['total']:,} non-members {are_also} among the "
        f"members (first: non-member {figures['first']}), and match {shared[member].mean():.0%} of "
        "them. No attack can tell a record from its copy, so the leak is understated.",
        "Remove the copies from the non-members.",
        figures,
    )


def _shared_by_chance(shared: np.ndarray, member: np.ndarray) -> Diagnostic:
    figures = _overlap(shared, member)
    message = (
        f"{figures['count']:,} of the {figures['total']:,} non-members equal a member. They are "
        "too few to matter, or no more than chance gives in such data, and they were kept."
    )
    return Diagnostic("equal-records", "note", message, figures=figures)


def _overlap(shared: np.ndarray, member: np.ndarray) -> dict[str, int]:
    others = shared[~member]
    return {"count": int(others.sum()), "total": len(others), "first": int(others.argmax())}
