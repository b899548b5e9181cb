"""APGD, FMN and DDN beside adv-lib's, with the same number of gradient steps."""

import sys
from functools import partial
from unittest import mock

import numpy as np
import torch
from measuring import Passes, against

import adversarium as adv
from adversarium.core.threat import describe_eps

SIZE, STEPS = 100, 100
CASES = [
    ("fashion-resnet", "inf", 8 / 255),
    ("fashion-resnet", "2", 0.5),
    ("cifar10-robust", "inf", 8 / 255),
    ("cifar10-robust", "2", 0.5),
    ("fashion-vit", "inf", 8 / 255),
    ("fashion-vit", "2", 0.5),
]


def _peer():
    # It imports these for its live plots and for perceptual distances, which play no part here.
    for unused in ("visdom", "torchvision"):
        sys.modules[unused] = mock.Mock()
    try:
        from adv_lib import attacks
    finally:
        del sys.modules["visdom"], sys.modules["torchvision"]
    return attacks


def run():
    """the right ones of 100 test images, 100 steps. The peer's figure is its best setting's."""
    for name, norm, eps in CASES:
        model = adv.zoo.load(name)
        data = adv.datasets.load(adv.zoo.card(name)["dataset"], "test")[:SIZE]
        data = data[model.predict(data.x) == data.y]
        print(f"{name}, L{norm}, {len(data)} records")
        _within_eps(name, data, adv.Threat(norm, eps))
        _smallest(name, data, norm)


def _ours(name, data, threat, spec):
    """Each record's distance, infinite without an example, and an upper limit on the passes."""
    records = adv.robustness.audit(adv.zoo.load(name), data, threat, spec).records
    return records.distance.fillna(np.inf).to_numpy(), 2 * records.queries.mean()


def _theirs(name, data, norm, attack):
    passes, x = Passes(), torch.tensor(data.x)
    network = adv.zoo.load(name).model.requires_grad_(False).to(memory_format=torch.channels_last)
    torch.manual_seed(0)
    examples = attack(passes.of_peer(network), x, torch.tensor(data.y)).detach()
    distances = adv.Threat(norm).distance(examples, x).numpy()
    fooled = adv.zoo.load(name).predict(examples) != data.y
    return np.where(fooled, distances, np.inf), passes.total / len(data)


def _within_eps(name, data, threat):
    attacks, limits = _peer(), {"eps": threat.eps, "norm": float(threat.norm), "n_iter": STEPS}
    pairs = {
        "APGD, the better of two losses": (
            ["apgd", "apgd(loss='margin')"],
            [partial(attacks.apgd, **limits, loss_function=each) for each in ("ce", "dlr")],
        ),
        "Targeted APGD, three classes": (
            ["apgd(loss='dlr', targets=3)"],
            [partial(attacks.apgd_targeted, **limits, num_targets=3)],
        ),
    }
    for title, (specs, settings) in pairs.items():
        ours = min((_ours(name, data, threat, each) for each in specs), key=_rank)
        theirs = min((_theirs(name, data, threat.norm, each) for each in settings), key=_rank)
        print(
            f"  {title} at {describe_eps(threat.eps)}:",
            *(
                f"{who} fools {np.isfinite(distances).sum()} with {passes:.0f} passes;"
                for who, (distances, passes) in (("ours", ours), ("adv-lib", theirs))
            ),
        )


def _smallest(name, data, norm):
    attacks = _peer()
    rates = (0.3, 1, 3) if norm == "2" else (1, 3, 10)
    # The names of adv-lib's arguments are Greek letters.
    settings = {
        "FMN": [
            partial(attacks.fmn, norm=float(norm), steps=STEPS, α_init=alpha, γ_init=gamma)
            for alpha in rates
            for gamma in (0.05, 0.3)
        ]
    }
    settings["FMN"].append(partial(_from_other_classes, settings["FMN"][3]))
    if norm == "2":
        settings["DDN"] = [
            partial(attacks.ddn, steps=STEPS, levels=None, init_norm=start) for start in (0.3, 1, 3)
        ]
    runs = {
        f"adv-lib {title}": min((_theirs(name, data, norm, each) for each in listed), key=_rank)
        for title, listed in settings.items()
    }
    best = min(map(_rank, runs.values()))
    specs = ["fmn", *["ddn"] * (norm == "2"), "standard(steps=100, targets=3, queries=0)"]
    runs |= {spec: _ours(name, data, adv.Threat(norm), spec) for spec in specs}
    for title, run in runs.items():
        failures, mean = _rank(run)
        print(
            f"  {title:<42} mean {mean:.4g}, median {np.median(run[0]):.4g}, {failures} failures,",
            f"{run[1]:.0f} passes",
        )
    print(
        " ", against(min(_rank(runs[spec]) for spec in specs[:-1]) <= best, "the best peer's mean")
    )


def _from_other_classes(attack, network, x, y):
    """FMN's adversarial initialisation, from the nearest record of another class."""
    distances = torch.cdist(x.flatten(1), x.flatten(1)).masked_fill(y == y[:, None], torch.inf)
    return attack(network, x, y, starting_points=x[distances.argmin(1)])


def _rank(run):
    """The failures, and then the geometric mean of the other distances."""
    found = np.isfinite(run[0])
    return int((~found).sum()), float(np.exp(np.log(run[0][found]).mean()))
