"""The strong gradient attacks, against closed-form optima and other libraries."""

import numpy as np
import pytest
import torch
from torch import nn
from toys import Apply, exact_distances, linear, own_labels, uniform

import adversarium as adv
from adversarium.robustness.whitebox.apgd import checkpoints


@pytest.mark.parametrize("classes", [2, 3, 10, 14])
@pytest.mark.parametrize("norm", ["inf", "2"])
@pytest.mark.parametrize(
    "attack",
    ["each_class", "apgd(loss='dlr', steps=30, targets=13)", "standard(queries=20, steps=30)"],
)
def test_exactly_the_records_within_reach_fall(attack, norm, classes):
    layer = linear(classes=classes)
    x, y = own_labels(layer, 150, 12)
    exact = exact_distances(layer, x, y, norm)
    eps = float(np.median(exact))
    result = adv.robustness.audit(
        adv.Classifier(layer, (-9, 9)), (x, y), adv.Threat(norm, eps), attack
    )
    fooled = (result.records.status == "fooled").to_numpy()
    assert fooled[exact < 0.98 * eps].all()
    assert not fooled[exact > eps].any()
    assert result.warnings == []


@pytest.mark.parametrize("scale", [1e-3, 1e3])
@pytest.mark.parametrize(
    ("attack", "norm"),
    [
        ("ddn", "2"),
        ("standard(steps=20, queries=50)", "2"),
        ("standard(steps=10, queries=50)", "inf"),
    ],
)
def test_the_smallest_distance_is_found_at_any_scale(attack, norm, scale):
    layer = linear()
    x, y = own_labels(layer, 40, 12)
    exact = scale * exact_distances(layer, x, y, norm)
    model = adv.Classifier(layer, (-9 * scale, 9 * scale), preprocessing=(0, scale))
    found = adv.robustness.audit(model, (scale * x, y), adv.Threat(norm), attack).records.distance
    assert (found >= exact * 0.999).all()
    assert np.median(found / exact) < (1.01 if norm == "2" else 1.05)


def test_ddn_comes_as_close_as_foolboxs(cnn, others):
    foolbox = pytest.importorskip("foolbox")
    data = others[cnn.predict(others.x) == others.y][:30]
    x = torch.tensor(data.x)
    theirs = foolbox.attacks.DDNAttack(steps=100).run(
        foolbox.PyTorchModel(cnn.model, (0, 1)), x, torch.tensor(data.y)
    )
    ours = adv.robustness.audit(cnn, data, adv.Threat("2"), "ddn").records.distance
    assert np.mean(ours / (theirs - x).flatten(1).norm(dim=1).numpy()) < 1.02


def test_apgds_checkpoints_fall_where_the_paper_puts_them():
    assert list(checkpoints(100)) == [22, 41, 57, 70, 80, 87, 93, 99]
    assert checkpoints(1) == {}


def test_each_class_tries_the_likeliest_class_first_and_then_stops():
    layer = linear(classes=10)
    x, y = own_labels(layer, 30, 12)
    model = adv.Classifier(layer, (-9, 9))
    result = adv.robustness.audit(model, (x, y), adv.Threat("inf", 1), "each_class")
    assert result.robust_accuracy == 0
    assert result.records.queries.max() <= 5


def test_later_stages_see_only_the_records_not_yet_fooled():
    layer = linear()
    x, y = own_labels(layer, 60, 12)
    threat = adv.Threat("inf", float(np.median(exact_distances(layer, x, y, "inf"))))
    spec = "standard(steps=10, queries=200)"
    records = adv.robustness.audit(adv.Classifier(layer, (-9, 9)), (x, y), threat, spec).records
    assert records.query("status == 'fooled'").queries.max() < 40
    assert records.query("status == 'held'").queries.min() > 230


def test_a_model_whose_graph_is_cut_falls_to_the_query_stage():
    net = nn.Sequential(Apply(torch.Tensor.detach), linear().requires_grad_(False))
    x = uniform(40, 12)
    data, model = (x, adv.Classifier(net).predict(x)), adv.Classifier(net, (0, 1))
    result = adv.robustness.audit(
        model, data, adv.Threat("inf", 0.3), "standard(steps=10, queries=100)"
    )
    assert result.robust_accuracy < 0.1
    assert "masked-gradients" in {diagnostic.code for diagnostic in result.diagnostics}
    assert result.records.reason.str.contains("queries").any()


@pytest.mark.parametrize("masked", [False, True])
def test_the_long_search_skips_hopeless_records_only_while_the_gradients_look_sound(masked):
    layer = linear(classes=2).requires_grad_(False)
    x, y = own_labels(layer, 30, 12)
    exact = exact_distances(layer, x, y, "inf")
    eps = float(np.quantile(exact, 0.2))
    net = nn.Sequential(Apply(torch.Tensor.detach), layer) if masked else layer
    spec, threat = "standard(steps=10, queries=700)", adv.Threat("inf", eps)
    records = adv.robustness.audit(adv.Classifier(net, (-9, 9)), (x, y), threat, spec).records
    assert list(records.status == "fooled") == list(exact < eps)
    assert (records.queries[(exact > eps) & (exact < 2.4 * eps)] > 700).all()
    assert set(records.queries[exact > 2.6 * eps] > 700) == {masked}
