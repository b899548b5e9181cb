"""Refinements that give the surrogate other weights, and so make many models of one."""

import copy
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveInt
from safetensors.torch import load_file
from torch import Tensor, nn

from adversarium import register
from adversarium.core.errors import InputError, describe
from adversarium.robustness.transfer.blocks.tuning import Schedule, moments, refreshed, snapshots
from adversarium.robustness.transfer.pipeline import NonNegative, Positive, Share
from adversarium.robustness.transfer.state import State
from adversarium.robustness.transfer.surrogate import Surrogate

SLOT = "source_model_refinement"
CHECKPOINTS = (".safetensors", ".pt", ".pth", ".tar")


@register.block(SLOT, "sample_from_isotropic", needs=["weights"])
def sample_from_isotropic(
    surrogate: Surrogate,
    state: State,
    *,
    std: NonNegative = 0.005,
    n_models: PositiveInt = 10,
    update_bn: bool = True,
) -> list[Surrogate]:
    """Copies with Gaussian noise on every weight. Training data, if given, resets batch norm."""
    weights = list(surrogate.network.parameters())
    drawn = (_drawn(surrogate, weights, [std] * len(weights)) for _ in range(n_models))
    return [
        surrogate.with_network(refreshed(surrogate, each, state) if update_bn else each)
        for each in drawn
    ]


@register.block(SLOT, "stochastic_weight_collecting", needs=["training"])
def stochastic_weight_collecting(
    surrogate: Surrogate,
    state: State,
    *,
    mini_batch: PositiveInt = 512,
    epochs: PositiveInt = 10,
    lr: Positive | None = None,
    wd: NonNegative = 1e-4,
    momentum: Share = 0.9,
) -> list[Surrogate]:
    """Train on at a high, constant rate, and keep four copies an epoch."""
    lr = lr or _rate(state, small=0.005)
    trained = snapshots(surrogate, state, Schedule(mini_batch, epochs, lr, wd, momentum), 4)
    return [surrogate.with_network(copy.deepcopy(network)) for network in trained]


@register.block(SLOT, "stochastic_weight_averaging", needs=["training"])
def stochastic_weight_averaging(
    surrogate: Surrogate,
    state: State,
    *,
    mini_batch: PositiveInt = 512,
    epochs: PositiveInt = 10,
    lr: Positive | None = None,
    wd: NonNegative = 1e-4,
    momentum: Share = 0.9,
    lam: NonNegative = 1,
    gamma: Positive = 0.1,
) -> Surrogate:
    """Train on towards flat ground, and take the mean of the weights on the way."""
    lr = lr or _rate(state, small=0.001)
    mean, _ = moments(surrogate, state, Schedule(mini_batch, epochs, lr, wd, momentum, lam, gamma))
    network = _drawn(surrogate, mean, [0.0] * len(mean))
    return surrogate.with_network(refreshed(surrogate, network, state))


@register.block(SLOT, "sample_from_swag", needs=["training"])
def sample_from_swag(
    surrogate: Surrogate,
    state: State,
    *,
    beta: NonNegative = 0,
    scale: NonNegative = 1.5,
    n_models: PositiveInt = 50,
    mini_batch: PositiveInt = 512,
    epochs: PositiveInt = 10,
    lr: Positive | None = None,
    wd: NonNegative = 1e-4,
    momentum: Share = 0.9,
    lam: NonNegative = 1,
    gamma: Positive = 0.1,
) -> list[Surrogate]:
    """Train on likewise, and draw models from a Gaussian fitted to the weights on the way."""
    lr = lr or _rate(state, small=0.001)
    schedule = Schedule(mini_batch, epochs, lr, wd, momentum, lam, gamma)
    mean, variance = moments(surrogate, state, schedule)
    spread = [scale * (each + beta).sqrt() for each in variance]
    drawn = (_drawn(surrogate, mean, spread) for _ in range(n_models))
    return [surrogate.with_network(refreshed(surrogate, each, state)) for each in drawn]


@register.block(SLOT, "from_checkpoint", needs=["weights"])
def from_checkpoint(surrogate: Surrogate, state: State, *, path: str) -> list[Surrogate]:
    """The surrogate's architecture with the weights in a file, or in each file of a folder."""
    place = Path(path).expanduser()
    files = sorted(place.iterdir()) if place.is_dir() else [place]
    if not (files := [each for each in files if each.is_file() and each.suffix in CHECKPOINTS]):
        raise InputError(
            f"There is no checkpoint at {path!r}. Give a {', '.join(CHECKPOINTS)} file, or a "
            "folder of them."
        )
    return [surrogate.with_network(_loaded(surrogate, file)) for file in files]


def _rate(state: State, *, small: float) -> float:
    """The rate published for ImageNet wrecks small networks that train on few records."""
    return small if state.is_small else 0.05


def _drawn(surrogate: Surrogate, mean: list[Any], spread: list[Any]) -> nn.Module:
    network = copy.deepcopy(surrogate.network)
    for weight, centre, std in zip(network.parameters(), mean, spread, strict=True):
        weight.copy_(centre + std * torch.randn_like(weight))
    return network


def _loaded(surrogate: Surrogate, file: Path) -> nn.Module:
    network = copy.deepcopy(surrogate.network)
    try:
        # weights_only builds tensors and plain containers, and runs no code from the file.
        saved: Any = (
            load_file(file)
            if file.suffix == ".safetensors"
            else torch.load(file, "cpu", weights_only=True)
        )
        weights: dict[str, Tensor] = {
            name.removeprefix("module."): value  # as DataParallel saves them
            for name, value in saved.get("state_dict", saved).items()
        }
        # A hub model's own checkpoints lack the wrapper that normalises its input.
        inner = getattr(network, "network", network)
        (inner if weights.keys() == inner.state_dict().keys() else network).load_state_dict(weights)
    except Exception as error:
        raise InputError(
            f"Can't load the checkpoint {file} into {surrogate.name!r} ({describe(error)}). Give "
            "a state dict of that architecture."
        ) from error
    return network
