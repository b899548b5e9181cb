"""Query attacks on cifar10-cnn at 1,000 queries, beside ART's and Foolbox's."""

import contextlib
import functools
import sys
import tempfile

import foolbox
import numpy as np
import torch
from art.attacks import evasion
from art.estimators.classification import PyTorchClassifier
from measuring import Passes, against, fastest, footprint, model_alone, timed

import adversarium as adv
from adversarium.core.frameworks import seeded
from adversarium.core.registry import ROBUSTNESS

BUDGET, SIZE = 1000, 30
EPS = {"inf": 4 / 255, "2": 0.5}


class Counted(torch.nn.Module):
    """Counts a peer's queries. Watching one record, it keeps the closest within the budget."""

    def __init__(self, record=None, label=None):
        super().__init__()
        self.net, self.record, self.label = _model().model, record, label
        self.count, self.closest = 0, np.inf
        self.eval()

    def forward(self, x):
        logits = self.net(x.float())
        if self.record is not None:
            wrong = (logits.argmax(1) != self.label)[: BUDGET - self.count]
            distances = (x[: len(wrong)][wrong] - self.record).flatten(1).norm(dim=1)
            self.closest = min([self.closest, *distances.tolist()])
            if self.count + len(x) >= BUDGET:
                raise TimeoutError
        self.count += len(x)
        return logits


@functools.cache
def _model():
    return adv.zoo.load("cifar10-cnn")


@functools.cache
def _data():
    """Right on these; the class that noise gets is left out, since the peers can't start there."""
    test = adv.datasets.load("cifar10", "test")[:200]
    noise_class = np.bincount(
        _model().predict(np.random.default_rng(0).random((99, 3, 32, 32)))
    ).argmax()
    return test[(_model().predict(test.x) == test.y) & (test.y != noise_class)][:SIZE]


def _in_art(net):
    return PyTorchClassifier(net, torch.nn.CrossEntropyLoss(), (3, 32, 32), 10, clip_values=(0, 1))


def _ours(spec, norm, eps=None, queries=BUDGET, **options):
    threat = adv.Threat(norm, eps, queries)
    return timed(lambda: adv.robustness.audit(_model(), _data(), threat, [spec], **options))


def _median(examples):
    distances = np.linalg.norm((examples - _data().x).reshape(SIZE, -1), axis=1)
    return np.median(np.where(_model().predict(examples) != _data().y, distances, np.inf))


def square():
    """Square, Linf 4/255, 1,000 candidates a record."""
    data, attack = (
        _data(),
        evasion.SquareAttack(_in_art(Counted()), max_iter=BUDGET, eps=EPS["inf"], verbose=False),
    )

    def with_art():
        with seeded(0):
            return attack.generate(data.x, data.y)

    runs = fastest({"ART": with_art, "ours": lambda: _ours("square", "inf", EPS["inf"])[1]})
    (theirs, examples), (seconds, result) = runs.values()
    fooled = (_model().predict(examples) != data.y).sum(), result.table.n_fooled[0]
    with (passes := Passes()).of_ours():
        _ours("square", "inf", EPS["inf"])
    print(
        f"ART {theirs:.1f} s, fools {fooled[0]} of {SIZE}; ours {seconds:.2f} s, fools "
        f"{fooled[1]}: {theirs / seconds:.1f} times",
        against(theirs >= 10 * seconds and fooled[1] >= fooled[0], "10 times, at no lower success"),
        f"{model_alone(_model(), data, passes) / seconds:.0%} of the model's own rate",
    )


def rate():
    """queries a second as a share of the model's own, at an eps that no record falls to."""
    for model, size, queries in (("cnn", 4, 1000), ("cnn", 30, 300), ("dcti", 4, 100)):
        classifier, data, shares = adv.zoo.load(f"cifar10-{model}"), _data()[:size], {}
        one = Passes()
        one.forward = 1
        batched, alike = (model_alone(classifier, data, one, each) for each in ((16, 64), (size,)))
        for name, attack in _query_attacks().items():
            threat = adv.Threat(attack.norms[0], None if attack.minimal else 1e-5, queries)
            audit = functools.partial(adv.robustness.audit, classifier, data, threat, name)
            with (passes := Passes()).of_ours():
                seconds, _ = timed(audit)
            shares[name] = passes.total * batched / seconds
        print(
            f"cifar10-{model}, {size} records: from {min(shares.values()):.0%} to "
            f"{max(shares.values()):.0%}, median {np.median(list(shares.values())):.0%}. The model "
            f"alone reaches {batched / alike:.0%} in batches of {size}.\n ",
            *(f"{name} {share:.0%}" for name, share in shares.items()),
        )


def _query_attacks():
    return {
        name: attack
        for name, attack in ROBUSTNESS.entries.items()
        if attack.access != "gradients"
        and not attack.takes("surrogates")
        and "0" not in attack.norms
    }


def labels():
    """L2 from labels. The peers' HopSkipJump runs the rounds that come to about 1,000 queries."""
    data, peers = _data(), {}

    def with_art(net):
        attack = evasion.HopSkipJump(_in_art(net), batch_size=128, max_iter=5, verbose=False)
        return attack.generate(data.x, data.y)

    def with_foolbox(net):
        attack, model = (
            foolbox.attacks.HopSkipJumpAttack(steps=5),
            foolbox.PyTorchModel(net, (0, 1)),
        )
        with torch.no_grad():
            return attack(model, torch.tensor(data.x), torch.tensor(data.y), epsilons=None)[
                1
            ].numpy()

    for name, call in (("ART", with_art), ("Foolbox", with_foolbox)):
        with seeded(0):
            seconds, examples = timed(functools.partial(call, net := Counted()))
        peers[name] = seconds, _median(examples), net.count // SIZE
        print(
            f"{name} HopSkipJump: {seconds:.1f} s, median {peers[name][1]:.2f}, {peers[name][2]} "
            "queries"
        )
    theirs, distance, queries = min(peers.values())
    seconds, result = _ours("hop_skip_jump", "2", queries=queries, starts="noise")
    ours = result.table.median_distance[0]
    print(
        f"ours, also from noise: {seconds:.1f} s, median {ours:.2f}, {queries} queries: "
        f"{theirs / seconds:.1f} times",
        against(theirs >= 2.5 * seconds and ours <= distance, "2.5 times, at no larger distance"),
    )

    medians = [peer[1] for peer in peers.values()]
    for name, build in {
        "ART GeoDA": lambda model: evasion.GeoDA(model, max_iter=BUDGET, verbose=False),
        "ART Sign-OPT": lambda model: evasion.SignOPTAttack(model, targeted=False, batch_size=1),
        "ART Boundary": lambda model: evasion.BoundaryAttack(model, targeted=False, verbose=False),
    }.items():
        medians.append(
            np.median([_cut_off(build, x, y) for x, y in zip(data.x, data.y, strict=True)])
        )
        print(f"{name}, cut off at the budget: median {medians[-1]:.2f}")
    default, noise = (
        _ours("cgba", "2", starts=starts)[1].table.median_distance[0] for starts in (None, "noise")
    )
    best = min(medians)
    print(
        f"cgba: median {default:.2f}, {default / best:.2f} of the best peer's",
        against(default <= best / 2, "0.5"),
        f"; from noise {noise:.2f}, {noise / best:.2f}",
    )


def _cut_off(build, x, y):
    np.mat = np.asmatrix  # ART's GeoDA still uses this name, which NumPy 2 dropped  # noqa: NPY201
    net = Counted(torch.tensor(x), y)
    # GeoDA leaves a file in the working folder.
    with (
        seeded(0),
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.suppress(TimeoutError),
    ):
        build(_in_art(net)).generate(x[None], np.array([y]))
    return net.closest


def catalogue():
    """all 16: success at Linf 4/255 and L2 0.5, or the median distance; failures count."""
    for name, attack in _query_attacks().items():
        cells = {}
        for norm in attack.norms:
            row = _ours(name, norm, None if attack.minimal else EPS[norm])[1].table.iloc[0]
            cells[norm] = (
                f"{row.median_distance:.3g}" if attack.minimal else f"{row.n_fooled} of {SIZE}"
            )
        print(f"| `{name}` | {attack.access} | {cells.get('inf', '')} | {cells.get('2', '')} |")


def memory():
    """peak memory of cgba at 100 queries, on 100 and on 1,000 records."""
    small, large = (footprint([sys.executable, __file__, str(size)])[1] for size in (100, 1000))
    print(
        f"{small:.2f} GB and {large:.2f} GB",
        against(large < 1.25 * small, "flat, but for the results"),
    )


if __name__ == "__main__":
    images = adv.datasets.load("cifar10", "test", size=int(sys.argv[1]))
    adv.robustness.audit(_model(), images, adv.Threat("2", None, 100), ["cgba"])
