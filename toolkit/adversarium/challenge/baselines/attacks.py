"""The baseline attacks. Each returns its closest adversarial query."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from adversarium import zoo
from adversarium.challenge.attack_entry import round_to_8_bits, run_attack
from adversarium.core.arrays import per_record
from adversarium.core.classifier import Classifier
from adversarium.core.entries import Attack
from adversarium.core.evasion.bisection import bisect
from adversarium.core.evasion.oracle import Oracle
from adversarium.core.registry import ROBUSTNESS
from adversarium.core.threat import BoundThreat
from adversarium.robustness.query.decision_based.cgba import semicircular_search
from adversarium.robustness.query.loop import QueryLoop, l2_norm
from adversarium.robustness.query.steps import (
    boundary_search,
    initial_boundary_point,
    low_frequency_sampler,
    project_to_radius,
)

# None of these has a baseline model's weights, which would make the attacks white-box.
_SURROGATES = {"fashion": ("resnet", "vit", "cnn-decay"), "cifar10": ("resnet", "vit", "densenet")}
_RIVALS, _PATH_STEPS, _PATH_STEP = 3, 6, 0.25
_PROBES, _PROBE_RADIUS, _BISECTIONS = 40, 0.3, 6
_GRADIENTS_KEPT, _GRADIENT_SHARE = 15, 0.3
_BANDS = (1, 1 / 2, 1 / 5)  # the share of the DCT frequencies, on each side, that noise is made of
Ensemble = Sequence[Classifier]


def main(name: str, family: str) -> None:
    """The main.py of a baseline attack."""
    run_attack(baseline_attack(name, family))


def baseline_attack(name: str, family: str) -> Attack:
    """A baseline attack, with the surrogates of the zoo's `family` if it needs any."""
    if name == "boundary":
        return ROBUSTNESS.entries[name]
    functions: list[Callable[..., Tensor]] = [noise, salt_and_pepper, interpolation]
    simple = {function.__name__: function for function in functions}
    if name in simple:
        return Attack(name, simple[name], "labels")
    ensemble = [zoo.load(f"{family}-{each}") for each in _SURROGATES[family]]
    guided = transfer if name == "transfer" else champion
    return Attack(name, functools.partial(guided, ensemble=ensemble), "labels")


def noise(model: Oracle, x: Tensor, y: Tensor, threat: BoundThreat, *, rng: Generator) -> Tensor:
    """Adds the least Gaussian noise that changes the label (Rauber et al. 2017).

    Paper: the additive Gaussian noise attack in "Foolbox: A Python toolbox to benchmark the
    robustness of machine learning models", https://arxiv.org/abs/1707.04131

    Differences from the paper:
        It tries 100 draws, each scaled to within 90% of the best distance so far. Only a draw that
        is adversarial there gets a search, which is binary.
    """
    loop = QueryLoop(model, x, y, threat, rng)
    for _ in range(100):
        candidate = threat.confine(x + loop.gaussian(len(x)), x)
        candidate = project_to_radius(loop, candidate, 0.9 * per_record(model.closest.float(), x))
        boundary_search(loop, candidate, 8, loop.is_adversarial(candidate))
    return loop.result(x)


def salt_and_pepper(
    model: Oracle, x: Tensor, y: Tensor, threat: BoundThreat, *, rng: Generator
) -> Tensor:
    """Turns as few pixels as it can black or white (Rauber et al. 2017).

    Paper: the salt and pepper noise attack in "Foolbox: A Python toolbox to benchmark the
    robustness of machine learning models", https://arxiv.org/abs/1707.04131

    Differences from the paper:
        Each of 20 repetitions fixes a random order of the pixels and a colour for each, so that a
        binary search can find the share of pixels to change.
    """
    loop = QueryLoop(model, x, y, threat, rng)

    def is_adversarial(order: Tensor, colours: Tensor, share: Tensor) -> Tensor:
        return loop.is_adversarial(torch.where(order < share, colours, x))

    for _ in range(20):
        order = loop.uniform(len(x), 1, *x.shape[2:])
        colours = loop.uniform(*order.shape).round()
        bisect(functools.partial(is_adversarial, order, colours), loop.full(0), loop.full(1), 9)
    return loop.result(x)


def interpolation(
    model: Oracle, x: Tensor, y: Tensor, threat: BoundThreat, *, rng: Generator, starts: Tensor
) -> Tensor:
    """Blends the image, as little as will do, with one of another class or of the target.

    Paper: the Boundary Attack starts from such an image when it is targeted. See Brendel et al.
    2018, "Decision-Based Adversarial Attacks", https://arxiv.org/abs/1712.04248

    Args:
        starts: For each image, the nearest public images of a suitable class.

    Differences from the paper:
        It compares several starts by binary search, and never walks along the boundary.
    """
    loop = QueryLoop(model, x, y, threat, rng)
    return loop.result(initial_boundary_point(loop, starts))


def transfer(
    model: Oracle, x: Tensor, y: Tensor, threat: BoundThreat, *, rng: Generator, ensemble: Ensemble
) -> Tensor:
    """Follows an ensemble's gradients, and queries only to learn how far to go (Liu et al. 2017).

    Paper: "Delving into Transferable Adversarial Examples and Black-box Attacks",
    https://arxiv.org/abs/1611.02770

    Args:
        ensemble: The surrogate models.

    Differences from the paper:
        It sums the surrogates' normalised gradients instead of fusing their outputs. It makes
        three directions, and a binary search on the attacked model finds the length of each.
    """
    loop = QueryLoop(model, x, y, threat, rng)
    return loop.result(initial_boundary_point(loop, _transfer_starts(loop, ensemble)))


def champion(
    model: Oracle,
    x: Tensor,
    y: Tensor,
    threat: BoundThreat,
    *,
    rng: Generator,
    starts: Tensor,
    ensemble: Ensemble,
) -> Tensor:
    """CGBA (Reza et al. 2023) with the biased sampling of Brunner et al. 2019.

    Papers: "CGBA: Curvature-aware Geometric Black-box Attack", https://arxiv.org/abs/2308.03163,
    and "Guessing Smart: Biased Sampling for Efficient Black-Box Adversarial Attacks",
    https://arxiv.org/abs/1812.09803, which came second in the original's targeted track.

    Args:
        starts: For each image, the nearest public images of a suitable class.
        ensemble: The surrogate models.

    Differences from the papers:
        Brunner et al. bias the Boundary Attack's steps with low frequencies, a regional mask and
        surrogate gradients. Here those three priors shape the probes from which CGBA estimates the
        normal, and each image chooses its own band of frequencies. The probes are long enough to
        survive rounding to 8 bits. The start is the better of `transfer` and `interpolation`.
    """
    loop = QueryLoop(model, x, y, threat, rng)
    starts = torch.cat([_transfer_starts(loop, ensemble), starts[:4]])
    boundary = initial_boundary_point(loop, starts, 4)
    max_angle, overshoot = loop.full(math.pi / 2), loop.full(1)
    gradients, rivals = x[None][:0], y.clone()
    samplers = [low_frequency_sampler(loop, math.ceil(band * x.shape[-1])) for band in _BANDS]
    gains, images = x.new_ones(len(samplers), len(x)), torch.arange(len(x))
    for t in loop.iterations():
        if not threat.targeted:
            rivals[loop.rows()] = model(boundary[loop.rows()], loop.rows())
        # Gradients are taken at a random point near the path, so each iteration brings new ones.
        share = 1.3 * per_record(loop.uniform(len(x)), x)
        nearby = x + share * (boundary - x) + 0.03 * loop.gaussian(len(x))
        new = _surrogate_gradients(loop, ensemble, nearby.clamp(0, 1), rivals)
        gradients = torch.cat([_unit(_within_bounds(new, boundary)), gradients])[:_GRADIENTS_KEPT]
        # Plain models heed high frequencies and robust ones low, so each image takes what has paid.
        band, before = gains.argmax(0), l2_norm(boundary - x)
        noise = torch.stack([samplers[each](_PROBES) for each in band], 1)
        normal, balance = _estimate_normal(loop, x + overshoot * (boundary - x), noise, gradients)
        # The boundary curves, so long probes land on both sides only from a little beyond it.
        overshoot = overshoot - 0.1 * _PROBE_RADIUS * per_record(balance, x)
        normal = _within_bounds(normal, boundary)
        boundary, max_angle = semicircular_search(loop, boundary, normal, max_angle, _BISECTIONS)
        gain = 1 - (l2_norm(boundary - x) / before.clamp_min(1e-9)).flatten()
        gains[band, images] = gains[band, images].lerp(gain, 1 if t < len(samplers) else 0.5)
    return loop.result(x)


def _transfer_starts(loop: QueryLoop, ensemble: Ensemble) -> Tensor:
    """Far points in the directions that lead the surrogates to the target, or to close rivals."""
    x, y = loop.x, loop.y
    with torch.no_grad():
        scores = torch.stack([surrogate(x).log_softmax(1) for surrogate in ensemble]).sum(0)
    closest = scores.scatter(1, y[:, None], -torch.inf).topk(_RIVALS).indices.T
    points = []
    for number, rivals in enumerate(closest):
        delta, step = torch.zeros_like(x), _PATH_STEP * (2**number if loop.threat.targeted else 1)
        for _ in range(_PATH_STEPS):
            point = (x + delta).clamp(0, 1)
            gradients = _surrogate_gradients(loop, ensemble, point, rivals)
            delta += step * loop.normalize(_unit(_within_bounds(gradients, point)).sum(0))
        points.append(x + 20 * step * loop.normalize(delta))
    return torch.stack(points)


def _surrogate_gradients(
    loop: QueryLoop, ensemble: Ensemble, points: Tensor, rivals: Tensor
) -> Tensor:
    """Each surrogate's gradients towards the target, or from the label towards the rival class."""
    inputs, rows, gradients = points.detach().requires_grad_(), torch.arange(len(points)), []
    for surrogate in ensemble:
        logits = surrogate(inputs)
        margin = logits[rows, rivals] - logits[rows, loop.y]
        loss = loop.threat.loss(logits, loop.y) if loop.threat.targeted else margin
        gradients.append(torch.autograd.grad(loss.sum(), inputs)[0])
    return torch.stack(gradients)


def _estimate_normal(
    loop: QueryLoop, centre: Tensor, noise: Tensor, gradients: Tensor
) -> tuple[Tensor, Tensor]:
    """The boundary's normal at `centre`, and the mean answer, from -1 (none adversarial) to 1."""
    rows, delta = loop.rows(), centre - loop.x
    # Surrogates know which pixels matter far better than which way they should move.
    energy = _relative(delta.square())
    mask = (energy + _blur(energy)) / 2 + _relative(_blur(gradients.square().mean(0))) + 0.02
    weights = loop.gaussian(_PROBES, *gradients.shape[:2])
    mixed_gradients = torch.einsum("pgn,gn...->pn...", weights, gradients)
    probes = _unit(noise * mask.sqrt()) + _GRADIENT_SHARE * _unit(mixed_gradients)
    outwards = loop.normalize(delta)
    probes = _unit(probes - (probes * outwards).sum((-3, -2, -1), keepdim=True) * outwards)
    points = round_to_8_bits(centre + _PROBE_RADIUS * l2_norm(delta) * probes)
    answers = centre.new_zeros(_PROBES, len(centre))
    asked = loop.query(points[:, rows].flatten(0, 1), np.tile(rows, _PROBES))
    answers[:, rows] = asked.view(_PROBES, -1).nan_to_num(0)
    balance = answers.mean(0)
    centred = answers - balance * (balance.abs() < 1)
    # The offsets that count are those that rounding and the bounds have left.
    return torch.einsum("pn,pn...->n...", centred, points - centre), balance


def _unit(images: Tensor) -> Tensor:
    return F.normalize(images.flatten(-3), dim=-1).view_as(images)


def _within_bounds(direction: Tensor, point: Tensor) -> Tensor:
    """`direction` without the parts that push `point` against the bounds."""
    return direction * torch.where(direction > 0, point < 1, point > 0)


def _relative(energy: Tensor) -> Tensor:
    return energy / energy.mean((1, 2, 3), keepdim=True).clamp_min(1e-30)


def _blur(images: Tensor) -> Tensor:
    return F.avg_pool2d(images, 3, stride=1, padding=1)
