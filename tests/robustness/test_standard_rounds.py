"""Where the standard evaluation spends its passes, and that misleading gradients get more."""

import numpy as np
import pytest
import torch
from torch import nn
from toys import Apply, exact_distances, linear, own_labels

import adversarium as adv


def audit(net, data, threat, spec="standard"):
    return adv.robustness.audit(adv.Classifier(net, (-9, 9)), data, threat, spec)


@pytest.mark.parametrize("norm", ["inf", "2"])
def test_long_runs_go_to_the_records_near_the_boundary(norm):
    layer = linear(classes=10)
    x, y = own_labels(layer, 120, 12)
    exact = exact_distances(layer, x, y, norm)
    eps = float(np.quantile(exact, 0.3))
    records = audit(layer, (x, y), adv.Threat(norm, eps), "standard(queries=0)").records
    near, far = (exact > eps) & (exact < 1.2 * eps), exact > 2.3 * eps
    assert min(near.sum(), far.sum()) >= 5
    # A record that is far away gets 20 steps, 10 for each class, 30 more, and a look at each end.
    assert records.queries[far].max() <= 20 + 9 * 10 + 30 + 12
    assert records.queries[near].min() > 400


@pytest.mark.parametrize("norm", ["inf", "2"])
@pytest.mark.parametrize(("steps", "targets", "queries"), [(1, 0, 0), (20, 1, 100), (50, 3, 700)])
def test_steps_targets_and_queries_are_upper_limits(norm, steps, targets, queries):
    """On a plateau nothing can be ruled out, so every record is given all that is allowed."""
    net = nn.Sequential(nn.Flatten(), Apply(lambda x: 0 * x), linear(classes=10))
    data = own_labels(net, 6, 3, 2, 2)
    spec = f"standard(steps={steps}, targets={targets}, queries={queries})"
    records = audit(net, data, adv.Threat(norm, 1e-4), spec).records
    limit = steps * (1 + targets + (norm == "2")) + queries
    looks = 3 + 2 * limit // max(steps, 10) if steps > 1 else 4  # at the end of each run
    assert records.queries.between(limit, limit + looks + targets).all()


def test_logits_that_say_little_until_they_flip_hide_no_record():
    """The margin hardly moves before the boundary, so no run seems to come near it."""
    layer = linear(classes=2)
    x, y = own_labels(layer, 80, 12)
    net = nn.Sequential(layer, Apply(lambda logits: (4 * logits).softmax(1) * 10 - 5))
    exact = exact_distances(layer, x, y, "inf")
    eps = float(np.median(exact))
    fooled = audit(net, (x, y), adv.Threat("inf", eps)).records.status == "fooled"
    assert fooled[exact < 0.98 * eps].all()


def test_thresholds_that_hide_all_progress_hide_no_record():
    """The optimum is known: one pixel must cross its threshold, and that takes 0.5."""
    net = nn.Sequential(Apply(lambda x: torch.sigmoid(60 * (x - 0.5))), nn.Linear(200, 2))
    net[1].weight.data = torch.stack([torch.zeros(200), (torch.arange(200) < 10).float()])
    net[1].bias.data = torch.tensor([0.5, 0])
    x = np.zeros((20, 200), np.float32)
    x[:, 10:] = np.random.default_rng(0).random((20, 190))
    model, data = adv.Classifier(net, (0, 1)), (x, np.zeros(20, int))
    assert adv.robustness.audit(model, data, adv.Threat("2", 0.8)).robust_accuracy == 0
    assert adv.robustness.audit(model, data, adv.Threat("2", 0.49)).robust_accuracy == 1


@pytest.mark.parametrize("scale", [1e-3, 1e3])
@pytest.mark.parametrize("norm", ["inf", "2"])
def test_fmn_finds_a_linear_models_distances_at_any_scale(norm, scale):
    layer = linear(classes=2)
    x, y = own_labels(layer, 40, 12)
    exact = scale * exact_distances(layer, x, y, norm)
    model = adv.Classifier(layer, (-9 * scale, 9 * scale), preprocessing=(0, scale))
    found = adv.robustness.audit(model, (scale * x, y), adv.Threat(norm), "fmn").records.distance
    assert (found >= exact * 0.999).all()
    assert np.quantile(found / exact, 0.9) < 1.02
