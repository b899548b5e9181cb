"""`standard` beside AutoAttack, and `each_class` beside an ART subclass."""

import logging
import os
from functools import partial

import numpy as np
import torch
from art.estimators.classification import PyTorchClassifier
from custom_attack import CustomAttack
from measuring import Passes, against, fastest, model_alone, timed
from pyautoattack import AutoAttack

import adversarium as adv
from adversarium.core.devices import pick_device
from adversarium.core.threat import describe_eps
from adversarium.datasets import cifar

SIZE = int(os.environ.get("RECORDS", 250))
# The rounds were tuned on fashion-cnn, fashion-robust and cifar10-cnn, with other test images.
CASES = [
    ("fashion-robust", "inf", 0.1),
    ("fashion-robust", "2", 1.0),
    ("fashion-cnn", "inf", 8 / 255),
    ("fashion-resnet", "2", 0.5),
    ("fashion-vit", "inf", 8 / 255),
    ("cifar10-robust", "inf", 8 / 255),
    ("cifar10-robust", "2", 0.5),
    ("cifar10-resnet", "inf", 1 / 255),
    ("cifar10-densenet", "2", 0.2),
]


def held(name, data, examples):
    model = adv.zoo.load(name)
    return (model.predict(data.x) == data.y) & (model.predict(examples) == data.y)


def with_ours(name, data, threat, attack):
    return adv.robustness.audit(adv.zoo.load(name), data, threat, attack).examples


def with_autoattack(network, data, threat, batch_size, steps=None):
    device = pick_device(None)
    attack = AutoAttack(
        network.to(device), norm=f"L{threat.norm}", eps=threat.eps, seed=0, device=device
    )
    if steps:  # a short run, to choose its batch size
        attack.apgd.n_iter = attack.apgd_targeted.n_iter = attack.fab.n_iter = steps
        attack.square.n_queries = 50 * steps
    x, y = torch.tensor(data.x), torch.tensor(data.y)
    return attack.run_standard_evaluation(x, y, batch_size=batch_size)[0].cpu().numpy()


def standard():
    """AutoAttack's standard version at its fastest batch size; ours is a whole audit."""
    logging.getLogger("auto-attack").setLevel(logging.ERROR)
    cases = [case for case in CASES if case[0].startswith("fashion") or cifar.local_copy()]
    first = _test_images("fashion-robust"), adv.Threat("inf", 0.1)
    trial = partial(with_autoattack, adv.zoo.load("fashion-robust").model, *first, steps=1)
    times = fastest({size: partial(trial, size) for size in (64, 128, 250)}, rounds=1)
    batch_size = min(times, key=lambda size: times[size][0])
    print(f"AutoAttack's batch size is {batch_size}. Each pair of figures is ours, then theirs.")
    rows = np.array([_compare(name, adv.Threat(*rest), batch_size) for name, *rest in cases])
    seconds, counts = rows[:, :2], rows[:, 2:]
    ratios, excess = seconds[:, 1] / seconds[:, 0], (counts[:, 0] - counts[:, 1]) / SIZE
    print(
        f"Pooled over {len(rows) * SIZE:,} records:",
        " and ".join(f"{each:.2%}" for each in counts.mean(0) / SIZE),
        against(excess.mean() <= 0.001 and excess.max() <= 0.006, "0.1 points, and 0.6 on each"),
        f"{seconds[:, 1].sum() / seconds[:, 0].sum():.1f} times as fast, least {ratios.min():.1f}",
        against(ratios.min() >= 6, "6 times"),
    )


def _test_images(name):
    return adv.datasets.load(adv.zoo.card(name)["dataset"], "test")[:SIZE]


def _compare(name, threat, batch_size):
    """Print one case. Return the two times, and the two counts of records that held."""
    data, own, peers = _test_images(name), Passes(), Passes()
    with own.of_ours():
        seconds, examples = timed(partial(with_ours, name, data, threat, "standard"))
    network = peers.of_peer(adv.zoo.load(name).model)
    theirs, their_examples = timed(partial(with_autoattack, network, data, threat, batch_size))
    ours_held, theirs_held = held(name, data, examples), held(name, data, their_examples)
    print(
        f"{name}, L{threat.norm} {describe_eps(threat.eps)}:",
        f"{ours_held.mean():.1%} and {theirs_held.mean():.1%};",
        f"fooled by one alone {sum(theirs_held & ~ours_held)} and {sum(ours_held & ~theirs_held)};",
        f"passes a record {own.total / SIZE:.0f} and {peers.total / SIZE:.0f};",
        f"{seconds:.1f} s and {theirs:.0f} s, {theirs / seconds:.1f} times;",
        f"{model_alone(adv.zoo.load(name), data, own) / seconds:.0%} of the model's own rate",
        flush=True,
    )
    return seconds, theirs, ours_held.sum(), theirs_held.sum()


def each_class():
    """fashion-cnn, 50 images, Linf 8/255, 20 steps a class; the peer steps as in the tutorial."""
    name, eps = "fashion-cnn", 8 / 255
    data = adv.datasets.load("fashion-small", "test")[:50]
    estimator = PyTorchClassifier(
        adv.zoo.load(name).model, torch.nn.CrossEntropyLoss(), (1, 28, 28), 10, clip_values=(0, 1)
    )
    peer = CustomAttack(
        estimator, eps=eps, eps_step=0.007, max_iter=20, num_random_init=1, verbose=False
    )
    runs = {
        "ours": timed(partial(with_ours, name, data, adv.Threat("inf", eps), "each_class")),
        "ART subclass": timed(partial(peer.generate, data.x, data.y)),
    }
    ours, theirs = (held(name, data, examples).mean() for _, examples in runs.values())
    for (who, (seconds, _)), share in zip(runs.items(), (ours, theirs), strict=True):
        print(f"{who:<13} {seconds:6.1f} s, robust accuracy {share:.1%}")
    ratio = runs["ART subclass"][0] / runs["ours"][0]
    print(
        f"  {ratio:.1f} times as fast",
        against(ratio >= 8 and ours <= theirs, "8 times, at no higher accuracy"),
    )
