"""Gathering the outcomes of several attacks on one problem into a result."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from adversarium.core.coding import Coding
from adversarium.core.diagnostics import Diagnostic
from adversarium.core.evasion.problem import Problem
from adversarium.core.evasion.verify import FOOLED, HELD, Outcome
from adversarium.core.slicing import Slicing, with_attributes
from adversarium.core.threat import Threat, limits
from adversarium.robustness.result import RobustnessResult
from adversarium.robustness.table import build_table


class Run(NamedTuple):
    """An `Outcome` without its examples."""

    name: str
    access: str
    table: pd.DataFrame
    history: pd.DataFrame


class Evaluation:
    """Keeps each attack's table, but only one example for each record, so that memory stays flat.

    That example is the closest that fooled the model or, failing that, the last valid attempt.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.runs: list[Run] = []
        self._attempts = problem.x.clone()
        self._probabilities = problem.clean.probabilities.clone()
        self._closest = np.full(len(problem.x), np.inf)

    def add(self, outcome: Outcome) -> None:
        status = outcome.table["status"].to_numpy()
        distance = np.where(status == FOOLED, outcome.table["distance"], np.inf)
        better = (distance < self._closest) | (np.isinf(self._closest) & (status == HELD))
        rows = torch.from_numpy(better)
        self._attempts[rows] = outcome.examples[rows]
        self._probabilities[rows] = outcome.probabilities[rows]
        self._closest = np.minimum(self._closest, distance)
        self.runs.append(Run(outcome.name, outcome.access, outcome.table, outcome.history))

    def result(
        self, attributes: pd.DataFrame, slicing: Slicing, diagnostics: list[Diagnostic]
    ) -> RobustnessResult:
        """The result, for records with these `attributes`."""
        problem, model, threat = self.problem, self.problem.original, self.problem.threat
        names = [run.name for run in self.runs]
        blocks = [with_attributes(self._rows_of(run), attributes) for run in self.runs]
        records = pd.concat(blocks, ignore_index=True)
        history = [
            run.history.assign(attack=run.name)[["attack", *run.history]] for run in self.runs
        ]
        clean, attempts = model.to_array(problem.x), model.to_array(self._attempts)
        tables = _tables(problem, clean, attempts)
        if model.backend.coding is not None:
            clean, attempts = map(model.backend.coding.with_gaps, (clean, attempts))
        return RobustnessResult(
            records=records,
            table=build_table(records, names, slicing, threat.eps),
            diagnostics=diagnostics,
            model_name=model.name,
            attacks=names,
            slicing=slicing,
            attribute_names=list(attributes.columns),
            class_names=model.classes.names_by_label(),
            seed=problem.seed,
            device=problem.model.backend.device_name(),
            threat=Threat(**limits(threat)),
            targeted=threat.targeted,
            channels_last=model.channels_last,
            clean=clean,
            clean_probabilities=problem.clean.probabilities.numpy(),
            attempts=attempts,
            attempt_probabilities=self._probabilities.numpy(),
            history=pd.concat(history, ignore_index=True),
            notes=[],
            **tables,
        )

    def _rows_of(self, run: Run) -> pd.DataFrame:
        """One attack's block of `result.records`, with labels in place of output columns."""
        problem, labels = self.problem, self.problem.original.classes.labels
        y = problem.y.numpy()
        names = pd.DataFrame({"attack": run.name, "record": np.arange(len(y)), "label": labels[y]})
        rows = pd.concat([names, run.table.drop(columns="code")], axis=1).assign(
            attacked_prediction=labels[run.table["attacked_prediction"].to_numpy()],
            prediction=labels[problem.clean.labels.numpy()],
            correct=problem.correct,
        )
        if problem.threat.targeted:
            rows["target"] = labels[problem.goals.numpy()]
        return rows


def _tables(problem: Problem, clean: np.ndarray, attempts: np.ndarray) -> dict[str, pd.DataFrame]:
    """A table's records and the attempts on them, in the user's columns, dtypes and units."""
    given, coding = problem.table, problem.original.backend.coding
    if given is not None:
        coding = coding or Coding(given)
    if coding is None:
        return {}
    index = pd.RangeIndex(len(clean)) if given is None else given.index
    return {
        "clean_frame": coding.rows_like(clean).set_axis(index),
        "attempts_frame": coding.rows_like(attempts).set_axis(index),
    }
