"""PGD-20 beside ART's and Foolbox's."""

import functools

import foolbox
import numpy as np
import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.estimators.classification import PyTorchClassifier
from measuring import Passes, against, fastest, model_alone

import adversarium as adv

SIZE, STEPS = 1000, 20
BATCH_SIZES = (32, 64, 128, 256, 1000)


def network():
    return adv.zoo.load("fashion-cnn").model


def with_art(data, eps, batch_size):
    model = PyTorchClassifier(
        network(), torch.nn.CrossEntropyLoss(), (1, 28, 28), 10, clip_values=(0, 1)
    )
    attack = ProjectedGradientDescent(
        model,
        eps=eps,
        eps_step=eps / 4,
        max_iter=STEPS,
        num_random_init=1,
        batch_size=batch_size,
        verbose=False,
    )
    return attack.generate(data.x, data.y)


def with_foolbox(data, eps, batch_size):
    model = foolbox.PyTorchModel(network(), bounds=(0, 1))
    attack = foolbox.attacks.LinfPGD(rel_stepsize=1 / 4, steps=STEPS, random_start=True)
    batches = zip(
        torch.tensor(data.x).split(batch_size), torch.tensor(data.y).split(batch_size), strict=True
    )
    return torch.cat([attack(model, x, y, epsilons=eps)[1] for x, y in batches]).numpy()


def with_ours(data, eps):
    model = adv.Classifier(network(), (0, 1))
    return adv.robustness.audit(
        model, data, adv.Threat("inf", eps), [f"pgd(steps={STEPS})"]
    ).examples


def run():
    """fashion-cnn, 1,000 images, Linf. Peers at their fastest batch size; ours is a whole audit."""
    data, judge = adv.datasets.load("fashion-small", "test")[:SIZE], adv.Classifier(network())
    right = judge.predict(data.x) == data.y
    peers = {}
    for name, attack in (("ART", with_art), ("Foolbox", with_foolbox)):
        times = fastest(
            {size: functools.partial(attack, data, 0.01, size) for size in BATCH_SIZES}, rounds=1
        )
        best = min(times, key=lambda size: times[size][0])
        peers[f"{name} (batch {best})"] = functools.partial(attack, batch_size=best)
    for case, levels, target in (("most hold", 2, 2.5), ("most fall", 32, 10)):
        attacks = {"ours": with_ours, **peers}
        runs = fastest(
            {
                name: functools.partial(attack, data, levels / 255)
                for name, attack in attacks.items()
            }
        )
        held = {
            name: np.mean(right & (judge.predict(examples) == data.y))
            for name, (_, examples) in runs.items()
        }
        for name, (seconds, _) in runs.items():
            print(
                f"{case}, eps {levels}/255: {name:<20} {seconds:6.2f} s, robust accuracy "
                f"{held[name]:.1%}"
            )
        ratio = min(runs[name][0] for name in peers) / runs["ours"][0]
        strong = held["ours"] <= min(held.values())
        print(
            f"  {ratio:.1f} times the faster peer",
            against(ratio >= target and strong, f"{target} times, at no higher accuracy"),
        )
        with (passes := Passes()).of_ours():
            with_ours(data, levels / 255)
        share = model_alone(judge, data, passes) / runs["ours"][0]
        print(f"  {share:.0%} of the model's own rate")
