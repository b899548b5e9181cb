"""The attacker's own models, singly and as an ensemble, as blocks see them."""

import contextlib
import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from adversarium.core.arrays import exact_float, to_tensor
from adversarium.core.backends.pytorch import TorchBackend
from adversarium.core.batches import MemoryLimits
from adversarium.core.bound_model import BoundModel
from adversarium.core.diagnostics import Diagnostic
from adversarium.core.errors import InputError
from adversarium.core.evasion.problem import FEWEST_PASSES, Problem
from adversarium.core.optimize import optimized
from adversarium.core.preservation import private_copy
from adversarium.core.records import as_records, numeric
from adversarium.robustness.transfer.models import (
    bind_beside,
    named,
    require_gradients,
    with_channels_first,
)
from adversarium.robustness.transfer.tracing import Hooks, LayerName, Layers, Tracer, first_tensor


class _ReachedError(Exception):
    """Ends a pass at the layer that was asked for."""


class Surrogate:
    """A bound model that gives differentiable logits, and that blocks can reach inside.

    Attributes:
        original: The user's model, which is never changed.
        fast: What runs while there are no hooks. It may be a copy whose layers are fused.
        hooks: The changes that blocks have made at skip connections and ReLUs.
    """

    def __init__(self, model: BoundModel, x: Tensor) -> None:
        self.original = model
        self.fast = optimized(model, model.to_array(x), FEWEST_PASSES)
        self.hooks: tuple[Hooks, ...] = ()
        self.name, self.framework = model.name, model.framework
        self.batch_size = self.fast.batch_size
        self._sample = x[:1]

    def __call__(self, x: Tensor) -> Tensor:
        if not self.hooks:
            return self.fast.forward(x)
        model = self.unfused
        with Tracer(x, self.hooks):
            return model.forward(x)

    @property
    def has_weights(self) -> bool:
        """Whether it is a PyTorch module whose layers can be reached."""
        is_module = isinstance(self.original.backend, TorchBackend)
        return is_module and not isinstance(self.original.classifier.model, torch.jit.ScriptModule)

    @cached_property
    def unfused(self) -> BoundModel:
        """A private copy that keeps its layers and their names."""
        if not self.has_weights:
            raise InputError(f"{self.name!r} is no plain PyTorch module, so it can't be opened.")
        assert isinstance(self.original.backend, TorchBackend)
        return self._bound(private_copy(self.original.backend.module).eval().requires_grad_(False))

    @property
    def network(self) -> nn.Module:
        """The private copy of the PyTorch module. To change it, copy it for `with_network`."""
        assert isinstance(self.unfused.backend, TorchBackend)
        return self.unfused.backend.module

    @cached_property
    def layers(self) -> Layers:
        """The network's layers, skip connections and ReLUs."""
        return Layers(self.network, self.unfused.forward, self._sample)

    def features(self, x: Tensor, layer: LayerName) -> Tensor:
        """A layer's output. The layers after it are not run."""
        return self._tapped(x, layer, stop=True)[0]

    def features_and_logits(self, x: Tensor, layer: LayerName) -> tuple[Tensor, Tensor]:
        """A layer's output, and the logits that follow from it."""
        features, logits = self._tapped(x, layer, stop=False)
        return features, logits

    def with_hooks(self, hooks: Hooks) -> "Surrogate":
        """This surrogate with further changes at its skip connections or ReLUs."""
        self.layers  # noqa: B018 - traced once, for all copies
        changed = copy.copy(self)
        changed.hooks = (*self.hooks, hooks)
        return changed

    def with_network(self, network: nn.Module) -> "Surrogate":
        """This surrogate with other weights."""
        changed = copy.copy(self)
        changed.fast = changed.unfused = self._bound(network.eval().requires_grad_(False))
        return changed

    def trainable(self, network: nn.Module) -> Callable[[Tensor], Tensor]:
        """Logits from `network`, a copy of this one's, which runs in whichever mode it is in."""
        return self._bound(network).forward

    def _bound(self, network: nn.Module) -> BoundModel:
        fast = self.fast.backend
        assert isinstance(fast, TorchBackend)
        if fast.channels_last:
            network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        backend = TorchBackend(
            network, unsquash=fast.unsquash, channels_last=fast.channels_last, private=True
        )
        return replace(self.original, backend=backend)

    def _tapped(self, x: Tensor, layer: LayerName, *, stop: bool) -> list[Tensor]:
        found = []

        def tap(_module: Any, _inputs: Any, output: Any) -> Any:
            found.append(first_tensor(output))
            if stop:
                raise _ReachedError
            # The next layer may work in place.
            return output.clone() if isinstance(output, Tensor) else output

        module = self.network.get_submodule(self.layers.find(layer))
        with module.register_forward_hook(tap), contextlib.suppress(_ReachedError):
            found.append(self(x) if self.hooks else self.unfused.forward(x))
        return found


@dataclass
class Ensemble:
    """What an attack gets as `surrogates`, and a block as `state.team`.

    Attributes:
        models: The surrogates.
        pool: All audited records and their classes, for blocks that mix in other images.
        training: Records and classes on which the surrogates may be fine-tuned.
        limits: How far a lack of memory has lowered the batch sizes.
        diagnostics: What the attacks have reported.
        refined: The surrogates with new weights, by the blocks that made them.
    """

    models: list[Surrogate]
    pool: tuple[Tensor, Tensor]
    training: tuple[Tensor, Tensor] | None
    seed: int
    limits: MemoryLimits
    diagnostics: list[Diagnostic] = field(default_factory=list)
    refined: dict[tuple[Any, ...], list[Surrogate]] = field(default_factory=dict)

    def report(self, diagnostic: Diagnostic) -> None:
        """Keep a diagnostic for the result, once."""
        if diagnostic not in self.diagnostics:
            self.diagnostics.append(diagnostic)


def with_surrogates(problem: Problem, surrogates: Any, surrogate_data: Any) -> Problem:
    """`problem` with an `Ensemble`, from these two arguments of `robustness.audit`."""
    models = []
    for classifier in named(surrogates, "surrogates"):
        model = bind_beside(classifier, problem.original, problem.x, problem.y, "surrogate")
        require_gradients(model)
        models.append(Surrogate(model, problem.x))
    training = None if surrogate_data is None else _read_training(surrogate_data, problem.original)
    ensemble = Ensemble(
        models, (problem.x, problem.y), training, problem.seed, problem.model.limits
    )
    for each in models:
        for note in each.original.classifier.device_notes:
            ensemble.report(replace(note, message=f"Surrogate {each.name!r}: {note.message}"))
    return replace(problem, surrogates=ensemble)


def _read_training(surrogate_data: Any, target: BoundModel) -> tuple[Tensor, Tensor]:
    data = as_records(surrogate_data, "surrogate_data")
    values = exact_float(numeric(data, "surrogate_data"))
    # Images may come in the target's layout, or in the other one.
    as_target = values.shape[1:] == target.shape
    x = with_channels_first(values, values.ndim == 4 and as_target == target.channels_last)
    if x.ndim < 2 or len(x) < 2 or target.to_array(x[:1]).shape[1:] != target.shape:
        raise InputError(
            f"surrogate_data has shape {values.shape}. Give several records like the attacked ones."
        )
    target.space.box(target.to_array(x), "surrogate_data")
    return x, to_tensor(target.classes.columns(data.y, "surrogate_data"))
