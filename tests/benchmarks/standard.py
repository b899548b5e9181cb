"""`standard` beside AutoAttack, and `each_class` beside an ART subclass."""

import logging
import os
from functools import partial

import numpy as np
import torch
from art.estimators.classification import PyTorchClassifier
from custom_attack import CustomAttack
from measuring import against, fastest, timed
from pyautoattack import AutoAttack

import adversarium as adv

SIZE = int(os.environ.get("RECORDS", 500))
CASES = {"fashion-cnn": 8 / 255, "fashion-robust": 0.1}


def accuracy(name, data, examples):
    model = adv.zoo.load(name)
    return np.mean((model.predict(data.x) == data.y) & (model.predict(examples) == data.y))


def with_ours(name, data, eps, attack):
    return adv.robustness.audit(adv.zoo.load(name), data, adv.Threat("inf", eps), attack).examples


def with_autoattack(name, data, eps, batch_size, steps=None):
    attack = AutoAttack(adv.zoo.load(name).model, norm="Linf", eps=eps, seed=0)
    if steps:  # a short run, to choose its batch size
        attack.apgd.n_iter = attack.apgd_targeted.n_iter = attack.fab.n_iter = steps
        attack.square.n_queries = 50 * steps
    x, y = torch.tensor(data.x), torch.tensor(data.y)
    return attack.run_standard_evaluation(x, y, batch_size=batch_size)[0].numpy()


def standard():
    """Linf. AutoAttack's standard version at its fastest batch size; ours is a whole audit."""
    logging.getLogger("auto-attack").setLevel(logging.ERROR)
    data = adv.datasets.load("fashion-small", "test")[:SIZE]
    trial = partial(with_autoattack, "fashion-robust", data, 0.1, steps=1)
    times = fastest({size: partial(trial, size) for size in (64, 128, 250)}, rounds=1)
    batch_size = min(times, key=lambda size: times[size][0])
    for name, eps in CASES.items():
        runs = {
            "ours": timed(partial(with_ours, name, data, eps, "standard")),
            f"AutoAttack (batch {batch_size})": timed(
                partial(with_autoattack, name, data, eps, batch_size)
            ),
        }
        ratio, ours, theirs = report(name, data, eps, runs)
        print(
            f"  {ratio:.1f} times as fast",
            against(ratio >= 3 and ours <= theirs + 0.005, "3 times, within half a point"),
        )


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
        "ours": timed(partial(with_ours, name, data, eps, "each_class")),
        "ART subclass": timed(partial(peer.generate, data.x, data.y)),
    }
    ratio, ours, theirs = report(name, data, eps, runs)
    print(
        f"  {ratio:.1f} times as fast",
        against(ratio >= 8 and ours <= theirs, "8 times, at no higher accuracy"),
    )


def report(name, data, eps, runs):
    """Print both runs; return the ratio of their times, and their robust accuracies."""
    held = [accuracy(name, data, examples) for _, examples in runs.values()]
    for (who, (seconds, _)), share in zip(runs.items(), held, strict=True):
        print(f"{name}, eps {eps:.3g}: {who:<23} {seconds:6.1f} s, robust accuracy {share:.1%}")
    ours, theirs = (seconds for seconds, _ in runs.values())
    return theirs / ours, *held
