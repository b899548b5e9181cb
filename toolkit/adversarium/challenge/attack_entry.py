"""Entering an attack that is written for the audits, with every query rounded to 8 bits."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from adversarium.challenge import entry
from adversarium.challenge.rules import TARGETED, Labelled
from adversarium.core.bound_model import bind_to_inputs
from adversarium.core.classifier import Classifier
from adversarium.core.entries import Attack, AttackSpec
from adversarium.core.errors import InputError
from adversarium.core.evasion.oracle import BudgetSpent, Oracle, Rows
from adversarium.core.evasion.problem import Problem
from adversarium.core.evasion.run import run
from adversarium.core.evasion.starts import Starts
from adversarium.core.registry import ROBUSTNESS
from adversarium.core.threat import BoundThreat
from adversarium.robustness.query.loop import DEFAULT_QUERIES

_VALUES_AT_A_TIME = 2**17  # within one chunk of `run`, so that its oracle numbers images as we do
Ask = Callable[[np.ndarray, list[int]], np.ndarray]  # 8-bit images, and whose budget pays for each


def run_attack(attack: AttackSpec, *, seed: int = 0) -> None:
    """Attack every image with a decision-based attack, such as "cgba", as an entry's main.py.

    Each query is rounded to 8 bits, and the closest adversarial one is handed in.

    Args:
        attack: A spec, or a function. That is called as in an audit, with `threat.eps` None.
        seed: Seeds the attack's `rng`.
    """
    (resolved, *others) = ROBUSTNESS.resolve(attack)
    needs_more = isinstance(attack, str) and resolved.access != "labels"
    if others or needs_more or resolved.takes("surrogates"):
        raise InputError(f"attack is {attack!r}. Give one that needs only labels, such as 'cgba'.")
    server = entry.load_model().connection
    names, images, goals = zip(*entry.read_images(), strict=True)
    queries = min((server.remaining() or {"": DEFAULT_QUERIES}).values())
    n_classes, public = server.info.n_classes, entry.public_images()
    targeted = os.environ.get("CHALLENGE_TRACK") == TARGETED
    step = max(1, _VALUES_AT_A_TIME // images[0].size)
    for start in range(0, len(names), step):
        part = slice(start, start + step)

        def ask(pixels: np.ndarray, owners: list[int], start: int = start) -> np.ndarray:
            return server.labels(pixels, [names[start + owner] for owner in owners])

        x, y = np.stack(images[part]), np.array(goals[part])
        examples = closest_examples(resolved, ask, x, y, public, n_classes, queries, targeted, seed)
        for name, image, example in zip(names[part], images[part], examples, strict=True):
            entry.store_adversarial(name, example if (example != image).any() else None)


def closest_examples(
    attack: Attack,
    ask: Ask,
    images: np.ndarray,
    goals: np.ndarray,
    public: Labelled,
    n_classes: int,
    queries: int,
    targeted: bool,
    seed: int,
) -> np.ndarray:
    """Each image's closest adversarial query in L2, or else the image itself.

    What the attack returns is ignored, since no budget is left with which to verify it.
    """
    x, y = as_tensor(images), torch.as_tensor(goals).long()
    # It only gives the shape and classes, because a real query must name the image that pays.
    stand_in = Classifier(
        lambda x: np.zeros((len(x), n_classes)), (0, 1), outputs="logits", channels_first=True
    )
    model = bind_to_inputs(stand_in, x[:1].numpy())
    bounds = torch.zeros_like(x[0]), torch.ones_like(x[0])
    threat = BoundThreat("2", None, queries, bounds=bounds, targeted=targeted)
    starts = Starts(as_tensor(public[0]), torch.as_tensor(public[1]))

    def only_query(model: Oracle, x: Tensor, *rest: Any, rng: Any, starts: Tensor) -> Tensor:
        with contextlib.suppress(BudgetSpent):
            attack(model, x.clone(), *rest, rng=rng, starts=starts)
        return x

    proposal = run(
        Problem(model, model, threat, x, y, y, starts, seed),
        Attack(attack.name, only_query, "labels", minimal=True),
        rows=np.arange(len(x)),
        make_oracle=functools.partial(_PixelOracle, ask),
        raise_errors=True,
    )
    return _as_pixels(proposal.candidates)


class _PixelOracle(Oracle):
    """Rounds each query, so that the closest one is closest as the tournament will measure it."""

    def __init__(self, ask: Ask, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._send = ask

    def __call__(self, x: Tensor, rows: Rows | None = None) -> Tensor:
        in_turn = torch.arange(len(x)) % len(self.records)
        return super().__call__(round_to_8_bits(x), in_turn if rows is None else rows)

    def _ask(self, x: Tensor, owners: np.ndarray) -> tuple[Tensor, dict[int, str]]:
        labels = torch.as_tensor(self._send(_as_pixels(x), owners.tolist()) if len(x) else [])
        return F.one_hot(labels.long(), self.n_classes).float(), {}


def as_tensor(pixels: np.ndarray) -> Tensor:
    """8-bit images as attacks see them: from 0 to 1, with their channels first."""
    return torch.tensor(pixels).movedim(-1, 1).float().contiguous() / 255


def _as_pixels(x: Tensor) -> np.ndarray:
    return (255 * x.detach()).round().clamp(0, 255).byte().movedim(1, -1).numpy()


def round_to_8_bits(x: Tensor) -> Tensor:
    return (255 * x).round().clamp(0, 255) / 255
