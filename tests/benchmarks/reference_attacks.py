"""LiRA beside SACRO-ML's, and what augmented queries add to LiRA and RMIA."""

import itertools
import logging
import tempfile
import warnings

import numpy as np
import pandas as pd
import torch
from measuring import against, timed
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.neural_network import MLPClassifier
from stand_ins import ADULT
from torch.nn import functional as F

import adversarium as adv
from adversarium.zoo.architectures import ARCHITECTURES

N_REFERENCES = 16
SACRO_MODES = ("online-carlini", "offline", "offline-carlini")


def figures(scores):
    """The AUC, and the TPR at 1% and at 0.1% FPR. The first half of the scores are members'."""
    member = np.arange(len(scores)) < len(scores) // 2
    fpr, tpr, _ = roc_curve(member, scores, drop_intermediate=False)
    return roc_auc_score(member, scores), tpr[fpr <= 0.01].max(), tpr[fpr <= 0.001].max()


def show(title, auc, at_1, at_01):
    print(f"  {title:<44} AUC {auc:.3f}, TPR {at_1:5.1%} at 1% FPR and {at_01:5.1%} at 0.1%")


def sacro():
    """Adult and Fashion-MNIST as tables, 2,500 + 2,500 records, 16 references on each side."""
    rows = pd.read_csv(ADULT).sample(5000, random_state=0)
    adult = pd.get_dummies(rows.drop(columns="income")).to_numpy(float), rows["income"] == ">50K"
    images = adv.datasets.load("fashion-small", size=5000)
    pixels = F.avg_pool2d(torch.tensor(images.x), 2).flatten(1).double().numpy(), images.y
    cases = {
        "Random forest, Adult": (RandomForestClassifier(), adult),
        "Gradient boosting, Adult": (HistGradientBoostingClassifier(), adult),
        "Perceptron, Fashion-MNIST": (MLPClassifier(learning_rate_init=0.003, tol=1e-3), pixels),
    }
    for title, (recipe, (x, y)) in cases.items():
        print(title)
        order = np.random.default_rng(0).permutation(len(x))
        sets = [(x[half], np.asarray(y, int)[half]) for half in np.split(order, 2)]
        with warnings.catch_warnings(action="ignore"):
            _beside_sacro(recipe, sets)


def _beside_sacro(recipe, sets):
    from sacroml.attacks.likelihood_attack import LIRAAttack
    from sacroml.attacks.target import Target

    def train(x, y, seed):
        return clone(recipe).set_params(random_state=seed).fit(x, y)

    def with_sacro(folder, mode, fix_variance):
        (x_train, y_train), (x_test, y_test) = sets
        target = Target(model, X_train=x_train, y_train=y_train, X_test=x_test, y_test=y_test)
        options = {"mode": mode, "fix_variance": fix_variance, "report_individual": True}
        attack = LIRAAttack(folder, write_report=False, n_shadow_models=N_REFERENCES, **options)
        attack.attack(target)
        return np.array(attack.result["member_prob"])

    def with_ours():
        references = adv.membership.train_references(train, *sets, N_REFERENCES)
        return adv.membership.audit(model, *sets, ["lira", "rmia"], references=references).records

    logging.getLogger().setLevel(logging.ERROR)
    model = train(*sets[0], seed=1234)
    with tempfile.TemporaryDirectory() as folder:  # its first run trains, and the others reuse
        settings = itertools.product(SACRO_MODES, (True, False))
        runs = {each: timed(lambda each=each: with_sacro(folder, *each)) for each in settings}
    theirs = {each: figures(np.nan_to_num(scores)) for each, (_, scores) in runs.items()}
    best = np.max(list(theirs.values()), axis=0)
    for (mode, fix_variance), found in theirs.items():
        show(f"SACRO-ML, {mode}, {fix_variance=}", *found)
    show("SACRO-ML, the best of each figure", *best)
    seconds, records = timed(with_ours)
    ours = {name: figures(each.score) for name, each in records.groupby("attack")}
    for name, found in ours.items():
        show(name, *found)
    print(
        f"  With training: SACRO-ML {next(iter(runs.values()))[0]:.0f} s, ours {seconds:.0f} s",
        against(ours["lira"][0] >= best[0] - 0.005, "its best AUC, within 0.005"),
    )


def train_with_augmentation(x, y, seed, epochs=40):
    """cifar10-cnn's network, on images that are flipped and shifted by up to two pixels."""
    network = ARCHITECTURES["colour-cnn"].torch().to(memory_format=torch.channels_last)
    padded, labels = F.pad(torch.tensor(x), (2, 2, 2, 2), mode="reflect"), torch.tensor(y)
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(x)).split(50)]
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, total_steps=len(batches))
    model = adv.on_device(network)
    for rows in batches:
        top, left, flip = (int(torch.randint(high, ())) for high in (5, 5, 2))
        images = padded[rows, :, top : top + 32, left : left + 32]
        optimiser.zero_grad()
        F.cross_entropy(model(images.flip(3) if flip else images), labels[rows]).backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def augmented():
    """a CNN trained with flips and shifts on 2,500 CIFAR-10 images, 8 references."""
    data = adv.datasets.load("cifar10", size=5000)
    sets = data[::2], data[1::2]
    torch.manual_seed(1234)
    model = train_with_augmentation(sets[0].x, sets[0].y, 1234)
    print("Accuracy:", *(f"{np.mean(adv.Classifier(model).predict(s.x) == s.y):.1%}" for s in sets))
    references = adv.membership.train_references(
        train_with_augmentation, *sets, 8, flip=True, shift=2
    )
    specs = [f"{name}(augmented={flag})" for name in ("lira", "rmia") for flag in (False, True)]
    records = adv.membership.audit(model, *sets, specs, references=references).records
    for name, each in records.groupby("attack", sort=False):
        show(name, *figures(each.score))
