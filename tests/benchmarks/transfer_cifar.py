"""Every transfer preset on CIFAR-10, and the momentum attack's speed beside ART's."""

import functools
import warnings

from measuring import against, fastest
from transfer_imagenet import STEPS, load, with_art

import adversarium as adv

transfer = adv.robustness.transfer
SIZE, TRAINING, EPS = 100, 1000, 8 / 255
TARGETS = ("resnet", "cnn", "densenet", "vit", "dcti", "robust")
BATCH_SIZES = (32, 64, 128, 500)


def table(names=None):
    """all presets from cifar10-resnet, 100 images, Linf 8/255, 10 steps: fooled of those right."""
    data = adv.datasets.load("cifar10", "test")[:SIZE]
    with warnings.catch_warnings(record=True) as caught:
        found = transfer.compare(
            load("cifar10-resnet"),
            {name: load(f"cifar10-{name}") for name in TARGETS},
            data,
            adv.Threat("inf", EPS),
            names or [name for name in transfer.presets() if name != "dra"],
            surrogate_data=adv.datasets.load("cifar10", size=TRAINING),
        )
    totals = found.groupby("target", sort=False).n_attacked.first()
    print("| Preset |", *(f"{name} (of {total}) |" for name, total in totals.items()))
    for name, rows in found.groupby("attack", sort=False):
        print(f"| `{name}` |", *(f"{count} |" for count in rows.n_fooled))
    print("`dra` is left out: it needs a checkpoint.", *(each.message for each in caught), sep="\n")


def speed():
    """mi_fgsm, 10 steps, fashion-cnn, 500 images. ART at its fastest batch size."""
    data = adv.datasets.load("fashion-small", "test")[:500]
    model, target, threat = load("fashion-cnn"), load("fashion-resnet"), adv.Threat("inf", EPS)
    peer = functools.partial(with_art, model.model, data, EPS, 10)
    times = fastest({size: functools.partial(peer, size) for size in BATCH_SIZES}, rounds=1)
    best, spec = min(times, key=lambda size: times[size][0]), f"mi_fgsm(steps={STEPS})"
    runs = fastest(
        {
            f"ART (batch {best})": functools.partial(peer, best),
            "ours": lambda: transfer.craft(model, data, threat, spec),
        }
    )
    right = target.predict(data.x) == data.y
    for name, (seconds, examples) in runs.items():
        fooled = (right & (target.predict(examples) != data.y)).sum()
        print(f"{name:<16} {seconds:5.2f} s, fools fashion-resnet on {fooled} of {right.sum()}")
    ratio = runs[f"ART (batch {best})"][0] / runs["ours"][0]
    print(f"  {ratio:.1f} times ART", against(ratio >= 1.5, "1.5 times"))
