"""The membership audit: query the model once, score each record, and measure."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from adversarium.core.arrays import to_numpy
from adversarium.core.bound_model import bind
from adversarium.core.classifier import Classifier, borrowing
from adversarium.core.entries import AttackSpec, require_access
from adversarium.core.errors import whole_number
from adversarium.core.frameworks import random_state_kept
from adversarium.core.optimize import optimized
from adversarium.core.outputs import LOG_OF_ZERO
from adversarium.core.preflight.checks import check_members
from adversarium.core.preflight.scores import saturated_scores
from adversarium.core.preflight.stability import varying_records
from adversarium.core.records import as_records, pooled
from adversarium.core.registry import MEMBERSHIP
from adversarium.core.slicing import Slicing, read_slicing, with_attributes
from adversarium.membership import diagnostics, scoring, signals
from adversarium.membership.attacks.label_only import boundary_distances
from adversarium.membership.references import References, match, refuse_audited_model
from adversarium.membership.result import MembershipResult
from adversarium.membership.sets import examine_sets, shared_attributes
from adversarium.membership.table import build_table
from adversarium.membership.weights import UNIT, Rows

DEFAULT_ATTACKS = ("rule", "loss", "confidence", "entropy", "modified_entropy")
REFERENCE_ATTACKS = ("lira", "rmia")
Attacks = AttackSpec | Iterable[AttackSpec] | None


class _SavedPredictions(Classifier):
    """The identity function, for records that hold a model's answers in place of its inputs."""


@random_state_kept()  # even the first import of scikit-learn or ART draws a number
def audit(
    model: Any,
    members: Any,
    non_members: Any,
    attacks: Attacks = None,
    *,
    references: References | None = None,
    slicing: Slicing | None = None,
    group_by: str | None = None,
    seed: int = 0,
) -> MembershipResult:
    """Measure how well attacks tell the model's training records from others.

    Args:
        model: A `Classifier`, or anything that it wraps.
        members: Records on which the model was trained: `(x, y)`, `Records`, a data set or loader.
        non_members: Records from the same source on which it was not.
        attacks: Specs or functions. By default, the threshold attacks that the model allows,
            and with `references` also "lira" and "rmia".
        references: From `train_references` or `load_references`; they must cover all the records.
        slicing: The groups to report beside "all".
        group_by: The name of an attribute, such as "patient". Rows that share a value are one unit,
            and count as one record. Repeated inputs are one unit in any case.
        seed: Fixes the folds on which attacks are fitted, and any randomness in the model.
    """
    # Read the arguments.
    has_inputs = not isinstance(model, _SavedPredictions)
    defaults = DEFAULT_ATTACKS if references is None else DEFAULT_ATTACKS + REFERENCE_ATTACKS
    chosen = MEMBERSHIP.resolve(defaults if attacks is None else attacks)
    seed = whole_number("seed", seed, minimum=0)
    given = {"members": members, "non_members": non_members}
    sets = {name: as_records(data, name) for name, data in given.items()}
    members, non_members = sets.values()
    member = np.repeat([True, False], [len(members), len(non_members)])
    scoring.check_needs(chosen, member, references is not None, has_inputs)
    attributes = shared_attributes(members, non_members, group_by)
    slicing = read_slicing(slicing, attributes)

    # Bind the model, check that the attacks and references suit it, and query it once.
    with borrowing(model, seed=seed):
        # Saved predictions cost nothing to read, so all of them show what kind of output they are.
        bound = bind(model, **sets) if has_inputs else bind(model, len(member), **sets)
        classes = bound.classes
        y = np.concatenate([classes.columns(records.y, name) for name, records in sets.items()])
        if attacks is None:
            chosen = [attack for attack in chosen if attack.runs_with(bound.access)]
        require_access(chosen, bound.access, bound.framework)
        matched = None if references is None else match(references, sets, bound.n_classes)
        fast = optimized(bound, members.x)
        logits = np.concatenate([fast.logits(members.x), fast.logits(non_members.x)])
        found = list(bound.diagnostics)  # before anything else is asked of the model
        if matched is not None and matched.whole.augmentation.copies:
            ask = matched.whole.augmentation.log_odds
            odds = ask(fast, members.x, y[member]), ask(fast, non_members.x, y[~member])
            matched = replace(matched, audited_odds=np.concatenate(odds))
        inputs, spelled = members.x if has_inputs else None, classes.spelled_like(members.y)
        found += check_members(fast, inputs, y[member], logits[member], spelled)
    if matched is not None:
        refuse_audited_model(matched, signals.log_odds(logits, y))
    predictions = logits.argmax(1)
    units, on_sets = examine_sets(members, non_members, logits, y, group_by, has_inputs=has_inputs)

    # Run the attacks.
    def distances(rows: np.ndarray, spec: str, queries: int) -> np.ndarray:
        records = pooled(members, non_members)[rows]
        return boundary_distances(bound.classifier, records, spec, queries, seed=seed)

    blocks, by_references = [], {}
    for attack in chosen:
        scores, folds = scoring.score(
            attack, logits, y, member, units.together, matched, distances, seed
        )
        if attack.takes("references"):
            by_references[attack.name] = scores
        block = {
            "attack": attack.name,
            "record": np.concatenate([np.arange(len(members)), np.arange(len(non_members))]),
            "member": member,
            "label": classes.labels[y],
            "score": scores,
            "prediction": classes.labels[predictions],
            "correct": predictions == y,
            "fold": folds,
        }
        if units.counted is not None:
            block[UNIT] = units.counted
        blocks.append(with_attributes(pd.DataFrame(block), attributes))

    # Diagnose.
    found += saturated_scores(bound, logits, member)
    for name, data in given.items():
        found += varying_records(data, sets[name], name)
    found += on_sets
    rows = Rows.of(member, y, units.counted)
    if by_references and all(each.code != "swapped-sets" for each in found):
        found += diagnostics.swapped_sets(rows, by_references)  # they see what the loss does not
    found += diagnostics.distribution_shift(
        members, non_members, units.known, group_by, seed, has_inputs=has_inputs
    )
    if matched is not None:
        found += diagnostics.reference_mismatch(matched, predictions == y, member)

    # Tabulate.
    records, names = pd.concat(blocks, ignore_index=True), [attack.name for attack in chosen]
    table = build_table(records, names, slicing, seed)
    if table["within_classes"].iloc[0]:
        found += diagnostics.class_shares(rows)
    return MembershipResult(
        records=records,
        table=table,
        diagnostics=found,
        model_name=bound.name,
        attacks=names,
        slicing=slicing,
        attribute_names=list(attributes.columns),
        class_names=classes.names_by_label(),
        seed=seed,
        device=bound.backend.device_name() if has_inputs else None,
        n_references=len(references) if references and by_references else 0,
    )


def audit_predictions(
    members: Any,
    non_members: Any,
    attacks: Attacks = None,
    *,
    outputs: str | None = None,
    slicing: Slicing | None = None,
    group_by: str | None = None,
    seed: int = 0,
) -> MembershipResult:
    """Audit from a model's saved answers, without the model or its inputs.

    `members` and `non_members` are each `(predictions, y)`, or `Records` of them. `outputs` is as
    for `Classifier`, and the rest as for `audit`. Without the inputs, references can't be used,
    a shift between the sets' inputs goes unnoticed, and copies show only in equal predictions.
    """
    model = _SavedPredictions(lambda answers: answers, outputs=outputs, name="saved predictions")
    members, non_members = _as_rows(members), _as_rows(non_members)
    return audit(
        model, members, non_members, attacks, slicing=slicing, group_by=group_by, seed=seed
    )


def _as_rows(data: Any) -> Any:
    """`(predictions, y)` in the form that `Records` takes: one finite row a record."""
    if not (isinstance(data, tuple | list) and len(data) == 2):
        return data
    answers = to_numpy(data[0], "predictions")
    if answers.dtype.kind == "f":  # log(0) is a fair log-probability
        answers = np.where(answers == -np.inf, LOG_OF_ZERO, answers)
    return answers[:, None] if answers.ndim == 1 else answers, data[1]
