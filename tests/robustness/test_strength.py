"""The attacks against worst cases that are known exactly."""

import numpy as np
import pytest
import torch
from scipy import optimize
from torch import nn
from toys import Apply, linear, own_labels

import adversarium as adv

FREE = (-np.inf, np.inf)
NORMS = pytest.mark.parametrize(("norm", "dual", "eps"), [("inf", 1, 0.06), ("2", 2, 0.2)])


def boundary_distances(layer, x, y, dual):
    """From each record to the boundary with each other class."""
    weight, logits = layer.weight.detach().double().numpy(), adv.Classifier(layer).logits(x)
    lengths = np.linalg.norm(weight[y][:, None] - weight, dual, axis=2)
    margins = logits[np.arange(len(y)), y][:, None] - logits
    return np.divide(margins, lengths, out=np.full_like(margins, np.inf), where=lengths > 0)


def held(layer, data, threat, attack, bounds=FREE, **options):
    result = adv.robustness.audit(adv.Classifier(layer, bounds), data, threat, [attack], **options)
    return (result.records.status == "held").to_numpy()


@NORMS
@pytest.mark.parametrize("attack", ["fgsm", "pgd"])
@pytest.mark.parametrize("targeted", [False, True])
def test_two_classes_fall_exactly_where_the_formula_says(attack, norm, dual, eps, targeted):
    layer = linear(classes=2)
    x, y = own_labels(layer, 300, 12)
    exact = boundary_distances(layer, x, y, dual).min(1) > eps
    assert 0.2 < exact.mean() < 0.8
    assert (
        held(layer, (x, y), adv.Threat(norm, eps), attack, targets=1 - y if targeted else None)
        == exact
    ).all()


@NORMS
def test_with_many_classes_pgd_nearly_reaches_the_worst_case(norm, dual, eps):
    layer = linear(classes=5)
    x, y = own_labels(layer, 300, 12)
    exact = boundary_distances(layer, x, y, dual).min(1) > eps
    found = held(layer, (x, y), adv.Threat(norm, eps), "pgd(restarts=3)")
    assert found[exact].all()
    assert found.mean() - exact.mean() < 0.05


@pytest.mark.parametrize(("norm", "eps"), [("inf", 0.3), ("2", 0.8)])
def test_pgd_finds_the_worst_case_inside_the_box(norm, eps):
    layer = linear(classes=2)
    x = own_labels(layer, 200, 12)[0].round()  # on the bounds, like many pixels
    y, logits = adv.Classifier(layer).predict(x), adv.Classifier(layer).logits(x)
    weight = layer.weight.detach().double().numpy()
    exact = []
    for row, label, scores in zip(x, y, logits, strict=True):
        uphill = weight[1 - label] - weight[label]

        def change(scale, row=row, uphill=uphill):
            return np.clip(row + scale * (np.sign(uphill) if norm == "inf" else uphill), 0, 1) - row

        def spare(scale):
            return eps - np.linalg.norm(change(scale))

        scale = eps if norm == "inf" else 1e6 if spare(1e6) > 0 else optimize.brentq(spare, 0, 1e6)
        exact.append(scores[label] - scores[1 - label] > uphill @ change(scale))
    assert 0.1 < np.mean(exact) < 0.9
    assert (held(layer, (x, y), adv.Threat(norm, eps), "pgd", (0, 1)) != exact).mean() <= 0.01


@NORMS
@pytest.mark.parametrize("attack", ["fgsm", "pgd"])
def test_the_search_finds_the_distance_to_the_boundary(attack, norm, dual, eps):
    layer = linear(classes=2)
    x, y = own_labels(layer, 100, 12)
    result = adv.robustness.audit(adv.Classifier(layer, FREE), (x, y), adv.Threat(norm), [attack])
    exact = boundary_distances(layer, x, y, dual).min(1)
    ratios = result.records.distance / exact
    assert ratios.min() >= 1 - 1e-5
    assert ratios.max() < 1.15
    assert ratios.median() < 1.05
    assert (
        result.table.median_distance_low[0]
        < np.median(exact)
        < result.table.median_distance_high[0]
    )


@NORMS
def test_huge_logits_behind_a_softmax_hide_nothing(norm, dual, eps):
    layer = linear(classes=2)
    data, threat = own_labels(layer, 100, 12), adv.Threat(norm, eps)
    masked = nn.Sequential(layer, Apply(lambda z: (1e4 * z).softmax(1)))
    assert (held(masked, data, threat, "pgd") == held(layer, data, threat, "pgd")).all()


def test_eps_stays_in_pixel_units_under_preprocessing_and_other_bounds(cnn, others):
    data = others[:60]
    expected = adv.robustness.audit(cnn, data, adv.Threat("inf", 8 / 255), ["fgsm"]).records.status
    in_bytes = adv.Classifier(cnn.model, (0, 255), preprocessing=(0, 255))
    pixels = (255 * data.x).round().astype(np.uint8)
    assert adv.robustness.audit(
        in_bytes, (pixels, data.y), adv.Threat("inf", 8), ["fgsm"]
    ).records.status.equals(expected)


def test_both_frameworks_give_the_same_audit(fooled):
    data = adv.zoo.non_members("fashion-cnn", "tensorflow")[:80]
    twin = adv.robustness.audit(
        adv.zoo.load("fashion-cnn", "tensorflow"), data, fooled.threat, fooled.attacks
    )
    assert twin.examples.shape == data.x.shape
    assert (twin.records.status != fooled.records.status).sum() <= 2


def test_pgd_drops_fooled_records_and_beats_fgsm(fooled):
    pgd = fooled.records.query("attack == 'pgd'").groupby("status").queries
    assert (pgd.min()["held"], pgd.max()["already wrong"]) == (20, 0)
    assert pgd.median()["fooled"] <= 4
    accuracy = fooled.select(slices="all").set_index("attack").robust_accuracy
    assert accuracy["worst case"] <= accuracy["pgd"] < accuracy["fgsm"]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_an_audit_works_where_gradients_are_switched_off(cnn, others, fooled, mode):
    with mode():
        quiet = adv.robustness.audit(cnn, others[:80], fooled.threat, fooled.attacks)
    assert quiet.records.equals(fooled.records)


@NORMS
def test_one_huge_feature_does_not_stop_the_search_early(norm, dual, eps):
    layer = linear(classes=2)
    layer.bias.data += layer.weight.data[:, 0] / 2
    layer.weight.data[:, 0] = 0
    x, _ = own_labels(layer, 50, 12)
    x[:, 0] *= 1e5
    y = adv.Classifier(layer).predict(x)
    result = adv.robustness.audit(adv.Classifier(layer, FREE), (x, y), adv.Threat(norm), ["fgsm"])
    np.testing.assert_allclose(
        result.records.distance, boundary_distances(layer, x, y, dual).min(1), rtol=0.15, atol=1e-4
    )
