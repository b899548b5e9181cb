"""Query attacks on a stand-in card: how large their calls are, and how often the CPU waits."""

import numpy as np
import pytest
import torch
from card import plugged_in
from torch import nn
from toys import conv_net, own_labels

import adversarium as adv
from adversarium.core.registry import ROBUSTNESS

CASES = [
    (name, norm)
    for name, attack in ROBUSTNESS.entries.items()
    if attack.access != "gradients" and not attack.takes("surrogates")
    for norm in attack.norms
    if norm != "0"
]


@pytest.mark.parametrize(("name", "norm"), CASES)
def test_a_round_waits_at_most_three_times_and_budgets_stay_exact(name, norm):
    net = conv_net()
    net[-1].bias.data -= net.eval()(torch.rand(64, 3, 8, 8)).detach().mean(0)  # all classes occur
    data = own_labels(net, 4, 3, 8, 8)
    eps = None if ROBUSTNESS.entries[name].minimal else {"inf": 0.004, "2": 0.03}[norm]

    def spent(queries):
        with plugged_in() as card:
            model = adv.Classifier(net, (0, 1), preprocessing=(0.0, 1.0))
            result = adv.robustness.audit(model, data, adv.Threat(norm, eps, queries), name)
        assert card.share == 1
        assert set(result.records.status) <= {"fooled", "held"}
        assert result.records.queries.max() == queries
        return np.array(
            [card.waits, len(card.batches), sum(card.batches), result.records.queries.sum()]
        )

    # The difference of two budgets leaves out what an audit does before and after.
    waits, rounds, rows, queries = spent(200) - spent(60)
    assert 0 < waits <= 3 * rounds
    assert abs(rows - queries) <= 2 * 4  # a record's best query is verified once or twice


@pytest.mark.parametrize(("gibibytes", "at_once"), [(1, 20), (16, 40)])
def test_large_images_are_sent_as_many_at_a_time_as_the_card_has_room_for(gibibytes, at_once):
    net = nn.Sequential(nn.AvgPool2d(28), conv_net())
    data = own_labels(net, 40, 3, 224, 224)
    with plugged_in(memory=gibibytes * 2**30) as card:
        model = adv.Classifier(net, (0, 1))
        adv.robustness.audit(model, data, adv.Threat("inf", 1e-5, 12), "square")
    assert np.bincount(card.batches, card.batches).argmax() == at_once


def test_few_records_fill_a_card_with_their_probes():
    net = conv_net()
    data = own_labels(net, 4, 3, 8, 8)
    with plugged_in() as card:
        threat = adv.Threat("inf", 1e-4, 600)
        adv.robustness.audit(adv.Classifier(net, (0, 1)), data, threat, "nes(pairs=200)")
    assert max(card.batches) == 4 * 2 * 200
