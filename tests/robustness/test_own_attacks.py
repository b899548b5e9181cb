"""ART's attacks, and users' own."""

import numpy as np
import pytest
import torch
from art.attacks.evasion import DeepFool, FastGradientMethod, ProjectedGradientDescent
from toys import conv_net, own_labels

import adversarium as adv
from adversarium.robustness import check_attack


@pytest.fixture(scope="module")
def model():
    return adv.Classifier(conv_net(), (0, 1))


@pytest.fixture(scope="module")
def data(model):
    return own_labels(model, 12, 3, 8, 8)


class NextClass(ProjectedGradientDescent):
    def __init__(self, estimator, **options):
        super().__init__(estimator, targeted=True, **options)

    def generate(self, x, y):
        return super().generate(x, (y + 1) % self.estimator.nb_classes)


@pytest.mark.parametrize("norm", ["inf", "2"])
def test_arts_fgsm_by_name_gives_what_art_itself_gives(model, data, norm):
    result = adv.robustness.audit(model, data, adv.Threat(norm, 0.05), "art.FastGradientMethod")
    direct = FastGradientMethod(model.to_art(), eps=0.05, norm=np.inf if norm == "inf" else 2)
    np.testing.assert_allclose(result.attempts, direct.generate(*data), atol=1e-6)


@pytest.mark.parametrize(
    ("attack", "norm", "eps"),
    [
        ("art.DeepFool(max_iter=20, epsilon=0.02)", "2", None),
        ("art.CarliniL2Method(max_iter=10, binary_search_steps=3, initial_const=10)", "2", None),
        ("art.BasicIterativeMethod(max_iter=5)", "inf", 0.1),
        ("art.ProjectedGradientDescent(max_iter=5)", "2", None),
        ("art.AutoProjectedGradientDescent(max_iter=10, nb_random_init=1)", "inf", 0.1),
        ("art.SquareAttack(max_iter=20)", "inf", 0.2),
        ("art.BoundaryAttack(max_iter=2)", "2", None),
        (DeepFool, "2", 3),
        (NextClass, "inf", 0.3),
    ],
)
def test_arts_attacks_are_verified_like_ours(model, data, attack, norm, eps):
    result = adv.robustness.audit(model, data, adv.Threat(norm, eps, queries=100), [attack])
    fooled = result.records.status == "fooled"
    assert set(result.records.status) <= {"fooled", "held"}, result.warnings
    assert fooled.mean() > 0.4
    assert (model.predict(result.examples) != data[1])[fooled].all()


def test_arts_query_attacks_keep_to_each_records_budget(model, data):
    asked = []

    def labels(x):
        asked.append(len(x))
        return model.predict(x)

    counted = adv.Classifier(labels, (0, 1), outputs="labels", n_classes=4, channels_first=True)
    result = adv.robustness.audit(counted, data, adv.Threat("2", None, 150), "art.HopSkipJump")
    assert result.records.queries.max() == 150
    assert 0 <= sum(asked) - result.records.queries.sum() <= 10 * len(data[1])  # the audit's own
    assert (result.records.status == "fooled").mean() > 0.5


def test_arts_attacks_reach_targets_or_say_that_they_cannot(model, data):
    targets, threat = (data[1] + 1) % 4, adv.Threat("inf", 0.3)
    spec = "art.ProjectedGradientDescent(max_iter=10)"
    result = adv.robustness.audit(model, data, threat, spec, targets=targets)
    assert (model.predict(result.examples) == targets).mean() > 0.8
    with pytest.raises(adv.InputError, match="no targeted form"):
        adv.robustness.audit(model, data, threat, "art.DeepFool", targets=targets)


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        ("art.DeepFol", "Did you mean 'DeepFool'"),
        ("art.DeepFool(max_itr=3)", "Did you mean 'max_iter'"),
        ("art.DeepFool(max_iter=-1)", "DeepFool can't be set up"),
        ("art.FastGradientMethod(eps=0.3)", "option of art.FastGradientMethod: 'eps'"),
        ("gone.py:attack", "no file gone.py"),
    ],
)
def test_a_wrong_spec_is_named(model, data, attack, message):
    with pytest.raises(adv.InputError, match=message):
        adv.robustness.audit(model, data, adv.Threat("inf", 0.1), attack)


def test_attacks_in_a_file(model, data, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from art.attacks.evasion import BasicIterativeMethod\n"
        "class Mine(BasicIterativeMethod): pass\n"
        "def step(model, x, y, threat, *, share=1.0, spare=0):\n"
        "    return threat.project(x + share * threat.eps * model.gradient(x, y)[1].sign(), x)\n"
    )
    path = tmp_path / "mine.py"
    specs = f"fgsm, {path}:step, {path}:step(share=0, spare=1), {path}:Mine(max_iter=5)"
    table = adv.robustness.audit(model, data, adv.Threat("inf", 0.05), specs).table
    _, fgsm, step, still, iterative = table.n_fooled
    assert iterative >= fgsm == step > still == 0


def test_a_registered_art_class_shows_in_the_widget(model, data):
    assert adv.register.attack("next_class")(NextClass) is NextClass
    adv.register.attack("next_class")(NextClass)  # as when its cell runs again
    panel = adv.widgets.attack(model, data)
    panel.controls["attack"].value = "next_class"
    assert panel.error is None
    assert "'next_class'" in panel.call


def step(model, x, y, threat):
    return threat.eps * threat.steepest(model.gradient(x, y)[1])


@pytest.mark.parametrize(
    "attack", ["pgd", "square", "cgba", "each_class", "mi_fgsm", "art.FastGradientMethod"]
)
def test_sound_attacks_keep_the_contract(attack):
    findings = check_attack(attack)
    assert findings, findings
    assert findings.limits == []


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        (lambda m, x, y, t: t.confine(x + 2 * step(m, x, y, t), x), "further than eps"),
        (lambda m, x, y, t: x + step(m, x, y, t), "leaves the model's bounds"),
        (lambda m, x, y, t: (x + step(m, x, y, t)).clamp(0, 1), "With bounds from -5 to 5"),
        (lambda m, x, y, t: t.project(x - step(m, x, y, t) / 100, x), "fools no record"),
        (lambda m, x, y, t: t.project(x + step(m, x, y, t), x).flatten(1), "returned shape"),
        (lambda m, x, y, t: t.project(x + step(m, x, y, t), x).squeeze(0), "On one record"),
        (
            lambda m, x, y, t: t.project(x + step(m, x, y, t), x) + 0 * m(x)[0, 9],
            "With two classes",
        ),
        (lambda m, x, y, t: x * torch.nan, "NaN"),
        (lambda x, y: x, "It must take (model, x, y, threat)"),
    ],
)
def test_the_check_names_what_is_wrong(attack, message):
    findings = check_attack(attack)
    assert not findings
    assert message in repr(findings)
