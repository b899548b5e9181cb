"""Running one attack on a problem, and surviving whatever the attack does."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from adversarium.core.arrays import per_record
from adversarium.core.batches import is_out_of_memory
from adversarium.core.devices import share_of_memory
from adversarium.core.entries import Attack
from adversarium.core.errors import InputError, describe
from adversarium.core.evasion.oracle import BudgetSpent, ContractError, Oracle, Reason
from adversarium.core.evasion.problem import Problem
from adversarium.core.evasion.search import smallest_examples
from adversarium.core.evasion.voting import predict
from adversarium.core.runtime.progress import progress_bar
from adversarium.core.threat import BoundThreat

_BATCHES_PER_CHUNK = 8  # enough that batches stay full as fooled records drop out


@dataclass(eq=False, repr=False)
class Proposal:
    """An attack's candidates, which nobody has checked yet, and what its queries showed.

    Examples that exist already need only `Proposal(name, examples)`.

    Attributes:
        candidates: One for each record of the problem, laid out as `problem.x` is.
        access, minimal: The attack's traits; see `register.attack`.
        crashes: By record, why the attack gave no candidate.
        faults: By record, a failure of the model that makes the attack's failure prove nothing.
        history: The record, queries and distance each time that a fooling query got closer.
        queries: The queries spent on each record.
        closest: The distance of each record's closest query that fooled the model.
        zero_gradient: The records for which the attack met only gradients of zero.
    """

    name: str
    candidates: Tensor
    access: str = "labels"
    minimal: bool = False
    crashes: dict[int, Reason] = field(default_factory=dict)
    faults: dict[int, Reason] = field(default_factory=dict)
    history: list[tuple[int, int, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        size = len(self.candidates)
        self.queries = np.zeros(size, np.int64)
        self.closest = np.full(size, np.inf)
        self.zero_gradient = np.zeros(size, bool)


def run(
    problem: Problem,
    attack: Attack,
    *,
    rows: np.ndarray | None = None,
    make_oracle: Callable[..., Oracle] = Oracle,
    raise_errors: bool = False,
) -> Proposal:
    """Let `attack` propose a candidate for each record, a chunk of records at a time.

    Args:
        problem: What to attack.
        attack: A resolved entry of the registry.
        rows: The positions of the records to attack. By default, those that the model gets right.
        make_oracle: What stands between the attack and the model, called as `Oracle` is.
        raise_errors: Let an attack's exception through, instead of noting it under `crashes`.
    """
    model, threat = problem.model, problem.threat
    given, needs_search = _as_given(threat, attack), threat.eps is None and not attack.minimal
    if needs_search and threat.norm == "0":
        raise InputError(f"The attack {attack.name!r} needs an eps, as in Threat('0', eps=1).")
    rows = np.flatnonzero(problem.correct) if rows is None else rows
    proposal = Proposal(attack.name, problem.x.clone(), attack.access, attack.minimal)
    rng = torch.Generator(model.device).manual_seed(problem.seed % 2**63)

    def attack_part(chunk: np.ndarray, part: slice) -> None:
        chunk = chunk[part]
        x, y = problem.x[chunk].to(model.device), problem.goals[chunk].to(model.device)
        oracle = make_oracle(model, x, y, threat, attack.access, problem.is_random)
        call = partial(_call, attack, problem, chunk, rng)
        try:
            try:
                if needs_search:
                    candidates = smallest_examples(call, oracle, x, y, given)
                else:
                    candidates = call(oracle, x, y, given)
                if needs_search or given is not threat:
                    candidates = threat.with_rules_kept(candidates, x)
            except BudgetSpent:
                candidates = _after_the_budget(oracle, x, threat)
            proposal.candidates[chunk] = _or_best_query(problem, oracle, candidates, x, y).cpu()
        except Exception as error:
            # A new start discards all that the queries showed, but a server still counts them.
            needs_fewer = is_out_of_memory(error) and len(chunk) > 1 and not model.backend.metered
            if raise_errors or needs_fewer or isinstance(error, InputError):
                raise
            reason = Reason("attack-raised", describe(error))
            if isinstance(error, ContractError):
                reason = error.reason
            proposal.crashes |= dict.fromkeys(chunk.tolist(), reason)
        _note_queries(proposal, chunk, oracle)
        bar.update(len(chunk))

    with progress_bar(len(rows), attack.name) as bar:
        for chunk in chunks(problem, rows, attack.access):
            model.limits.in_batches(
                attack.name, len(chunk), len(chunk), partial(attack_part, chunk)
            )
    return proposal


def _as_given(threat: BoundThreat, attack: Attack) -> BoundThreat:
    """The threat for an attack. The published ones know no whole numbers, so we round for them.

    They search among fractions, while the oracle answers for the rounded points.
    """
    is_published = attack.is_built_in or hasattr(attack.function, "art_class")
    return threat.relaxed() if is_published else threat


def chunks(problem: Problem, rows: np.ndarray, access: str) -> list[np.ndarray]:
    """`rows` in nearly equal parts, which bound the memory that an attack and `verify` need."""
    size = _BATCHES_PER_CHUNK * problem.model.batch_size
    if access != "gradients":
        # Query attacks keep dozens of copies of each record, at four bytes a value.
        values = share_of_memory(problem.model.device, parts=256, on_cpu=2**19)
        size = max(1, min(size, values // problem.x[0].numel()))
    return np.array_split(rows, -(-len(rows) // size)) if len(rows) else []


def _call(
    attack: Attack,
    problem: Problem,
    chunk: np.ndarray,
    rng: torch.Generator,
    oracle: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
) -> Tensor:
    """Call the attack's function once, and check that it returns one candidate for each record."""
    starts = None
    if attack.takes("starts"):
        rows = torch.from_numpy(chunk[oracle.records])
        starts = problem.starts.for_records(rows, x, y, threat.targeted)
    keywords = attack.keywords(rng=rng, starts=starts, surrogates=problem.surrogates)
    with torch.enable_grad(), attack.own_modules():
        # Copies, so that no attack can move the records or limits by which it is verified.
        answer = attack.function(oracle, x.clone(), y.clone(), copy.deepcopy(threat), **keywords)
    if not isinstance(answer, Tensor | np.ndarray) or answer.shape != x.shape:
        shape = getattr(answer, "shape", None)
        found = f"a {type(answer).__name__}" if shape is None else f"shape {tuple(shape)}"
        raise ContractError(
            "wrong-shape", f"the attack returned {found}, not a tensor of shape {tuple(x.shape)}"
        )
    return torch.as_tensor(answer).detach().to(x)


def _after_the_budget(oracle: Oracle, x: Tensor, threat: BoundThreat) -> Tensor:
    """An attack that is stopped hands in nothing, since the oracle has kept its best queries."""
    if not oracle.queries.any():
        raise ContractError(
            "budget-too-small", f"the budget of {threat.queries} queries is too small to start"
        )
    return x


def _or_best_query(
    problem: Problem, oracle: Oracle, candidates: Tensor, x: Tensor, y: Tensor
) -> Tensor:
    """A query that fooled the model stands, unless the attack hands in a closer example."""
    threat = problem.threat
    stands = threat.allows(oracle.closest)
    moved = (candidates != x).flatten(1).any(1)
    closer = stands & moved & (threat.length(candidates - x) < oracle.closest)
    if closer.any():
        labels = predict(problem.original, candidates[closer], problem.is_random).labels
        stands[closer] = ~threat.fooled(labels, y[closer])
    return torch.where(per_record(stands, x), oracle.best(), candidates)


def _note_queries(proposal: Proposal, chunk: np.ndarray, oracle: Oracle) -> None:
    log, records = oracle.log, chunk.tolist()
    proposal.queries[chunk], proposal.closest[chunk] = log.queries, log.closest
    proposal.zero_gradient[chunk] = log.had_zero_gradient & ~log.had_gradient
    proposal.faults |= {records[row]: reason for row, reason in log.faults.items()}
    proposal.history += [(records[row], spent, distance) for row, spent, distance in log.history]
