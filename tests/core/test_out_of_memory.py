"""A batch that does not fit is halved, and the result is the one with room to spare."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from toys import conv_net, own_labels

import adversarium as adv
from adversarium.core.batches import MemoryLimits, is_out_of_memory
from adversarium.robustness import transfer

DATA = own_labels(conv_net(), 40, 3, 8, 8)
THREAT = adv.Threat("inf", 0.02, 60)


def cramped(forward=np.inf, backward=np.inf):
    """A network with room for so many records in each direction, and a list of its refusals."""
    refused = []

    def need(size, room):
        if size > room:
            refused.append(size)
            raise torch.OutOfMemoryError("CUDA out of memory.")

    class Cramped(nn.Sequential):
        def forward(self, x):
            need(len(x), forward)
            logits = super().forward(x)
            if logits.requires_grad:
                logits.register_hook(lambda gradient: need(len(gradient), backward))
            return logits

    return adv.Classifier(Cramped(conv_net()), (0, 1)), refused


def by_own_backward(model, x, y, threat):
    point = x.requires_grad_()
    threat.loss(model(point), y).sum().backward()
    return threat.project(x.detach() + threat.eps * point.grad.sign(), x.detach())


@pytest.mark.parametrize("room", [{"forward": 5}, {"backward": 3}, {"forward": 1}])
@pytest.mark.parametrize("attack", ["pgd(random_start=False)", "sign_hunter", by_own_backward])
def test_robustness_is_measured_as_with_room_to_spare(attack, room):
    (model, refused), roomy = cramped(**room), cramped()[0]
    found, expected = (adv.robustness.audit(each, DATA, THREAT, attack) for each in (model, roomy))
    assert 0 < expected.robust_accuracy < 1
    columns = ["status", "queries"]
    pd.testing.assert_frame_equal(found.records[columns], expected.records[columns])
    assert found.warnings == expected.warnings
    assert len(refused) < 30  # the size that fits is remembered
    if attack != "sign_hunter" or "forward" in room:
        (note,) = (each for each in found.diagnostics if each.code == "batch-halved")
        assert note.figures["batch_size"] <= min(room.values())


def test_predictions_and_membership_scores_are_as_with_room_to_spare():
    model, roomy = cramped(forward=3)[0], cramped()[0]
    np.testing.assert_allclose(model.logits(DATA[0]), roomy.logits(DATA[0]), atol=1e-5)
    others = own_labels(roomy, 40, 3, 8, 8, seed=1)
    found, expected = (adv.membership.audit(each, DATA, others) for each in (model, roomy))
    np.testing.assert_allclose(found.records.score, expected.records.score, atol=1e-4)


def test_transfer_attacks_are_as_with_room_to_spare():
    model, roomy = cramped(backward=6)[0], cramped()[0]
    found, expected = (
        transfer.by_steps(each, roomy, DATA, THREAT, "mi_fgsm") for each in (model, roomy)
    )
    assert expected.n_fooled.iloc[-1] > 0
    assert list(found.n_fooled) == list(expected.n_fooled)
    np.testing.assert_allclose(transfer.alignment([model, roomy], DATA).cosine, 1, atol=1e-5)


def test_a_record_that_cannot_fit_alone_is_no_proof_of_robustness():
    result = adv.robustness.audit(cramped(backward=0)[0], DATA, THREAT, "pgd")
    assert set(result.records.status) == {"failed"}
    assert "out of memory" in result.warnings[0]
    with pytest.raises(adv.InputError, match="Not even one record fits in memory"):
        cramped(forward=0)[0].predict(DATA[0])


def test_real_allocators_errors_are_recognised_and_others_are_not_retried():
    for allocate in (torch.empty, np.empty):
        with pytest.raises((RuntimeError, MemoryError)) as raised:
            allocate(2**55)
        assert is_out_of_memory(raised.value)
    tries = []
    with pytest.raises(ZeroDivisionError):
        MemoryLimits().in_batches("work", 8, 8, lambda batch: tries.append(batch) or 1 / 0)
    assert len(tries) == 1
