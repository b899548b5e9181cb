"""Transfer between ImageNet models. With BENCH_CACHE set to a folder, a stopped run resumes."""

import functools
import hashlib
import os
from pathlib import Path

import numpy as np
import torch
from art.attacks.evasion import MomentumIterativeMethod
from art.estimators.classification import PyTorchClassifier
from measuring import against

import adversarium as adv
from adversarium.core.stats import describe_rate
from adversarium.zoo.hub import without_resizing

FOLDER = Path(os.environ.get("ADVERSARIUM_SHARED", "")) / "data" / "nips2017"
SURROGATE = "hf:microsoft/resnet-18"
TARGETS = ("hf:microsoft/resnet-50", "hf:google/vit-base-patch16-224")
EPS, STEPS = 16 / 255, 10
ATTACKS = {
    "ART's momentum": None,
    "I-FGSM": "i_fgsm",
    "MI": "mi_fgsm",
    "DI": "mi_di",
    "SGM": "sgm(update_dir_calculation='momentum')",
    "BSR": "bsr(input_transformation='BSR(n_copies=2)')",
    "transfer": "transfer",
}
# Each rival gets the step size of `transfer` too, since that may be all that sets them apart.
AT_EQUAL_GRADIENTS = {
    "5: MI, DI, SI": "mi_di(input_transformation='SI|DI(growth=4/3)', pace=2)",
    "5: SIA": "sia(input_transformation='SIA(n_copies=5)', pace=2)",
    "5: BSR": "bsr(input_transformation='BSR(n_copies=5)', pace=2)",
    "5: transfer": "transfer",
    "20: BSR": "bsr",
    "20: transfer": "transfer(input_transformation='SIA(n_copies=20)')",
}
SAMPLE = 25


@functools.cache
def load(name):
    """As in the papers, the networks are given the 224 pixels without their processors' crop."""
    return without_resizing(adv.zoo.load(name))


def cached(key, compute):
    if "BENCH_CACHE" not in os.environ:
        return compute()
    path = Path(os.environ["BENCH_CACHE"]) / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.npy"
    if not path.exists():
        np.save(path, compute())
    return np.load(path)


def with_art(network, data, eps, n_classes, batch_size):
    model = PyTorchClassifier(
        network, torch.nn.CrossEntropyLoss(), data.x.shape[1:], n_classes, clip_values=(0, 1)
    )
    attack = MomentumIterativeMethod(
        model, eps=eps, eps_step=eps / STEPS, max_iter=STEPS, batch_size=batch_size, verbose=False
    )
    return attack.generate(data.x, data.y)


def examples(spec, data):
    if spec is None:
        return cached("art", lambda: with_art(load(SURROGATE).model, data, EPS, 1000, 4))
    transfer, threat = adv.robustness.transfer, adv.Threat("inf", EPS)
    key = f"{transfer.preset(spec).spec} on {len(data)}"
    return cached(key, lambda: transfer.craft(load(SURROGATE), data, threat, spec))


def predictions(target, x):
    key = target + hashlib.sha256(x.tobytes()).hexdigest()
    return cached(key, lambda: load(target).predict(x))


def at_equal_gradients():
    """as transfer-imagenet, on 25 images, with 5 and with 20 gradients a step."""
    run(AT_EQUAL_GRADIENTS, SAMPLE)


def run(attacks=ATTACKS, size=100):
    """ResNet-18 to ResNet-50 and ViT-B/16, NIPS 2017 images at 224 pixels, 16/255, 10 steps."""
    data, rates = adv.datasets.read_nips2017(FOLDER, size=size), {}
    right = {target: predictions(target, data.x) == data.y for target in TARGETS}
    for name, spec in attacks.items():
        x = examples(spec, data)
        assert np.abs(x - data.x).max() <= EPS + 1e-6
        assert 0 <= x.min() <= x.max() <= 1
        fooled = [predictions(each, x[rows]) != data.y[rows] for each, rows in right.items()]
        rates[name] = np.array([each.mean() for each in fooled])
        cells = (describe_rate(each.sum(), len(each)) for each in fooled)
        print(f"{name:<16}", *cells, sep="  ", flush=True)
    if {"transfer", "ART's momentum"} <= rates.keys():
        leads = 100 * (rates["transfer"] - rates["ART's momentum"])
        for target, lead in zip(TARGETS, leads, strict=True):
            print(f"  {lead:.0f} points above ART on {target}", against(lead >= 25, "25 points"))
