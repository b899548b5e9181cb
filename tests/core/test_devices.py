"""Where things run, on a stand-in card. The last test needs a real one."""

import threading
import warnings

import numpy as np
import pytest
import torch
from art.attacks.evasion import FastGradientMethod
from card import NAME, plugged_in
from torch import nn
from toys import Apply, conv_net, uniform

import adversarium as adv
from adversarium.core.devices import full_precision
from adversarium.robustness import defend, transfer

THREAT = adv.Threat("inf", 8 / 255)
ON_CARD = f"cuda:0 ({NAME})"


@pytest.fixture
def card():
    with plugged_in() as plugged:
        yield plugged


def codes(result):
    return [each.code for each in result.diagnostics]


def small_problem(net, size=12):
    x = uniform(size, 3, 8, 8)
    return x, adv.Classifier(net, device="cpu").predict(x)


def test_the_stand_in_refuses_what_cuda_refuses_and_rounds_as_it_does(card):
    here, there = torch.rand(2, 3, 8, 8), torch.rand(2, 3, 8, 8, device="cuda")
    with pytest.raises(RuntimeError, match="two devices"):
        here + there
    with pytest.raises(TypeError, match="NumPy"):
        there.numpy()
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(2, device="cuda", generator=torch.Generator())
    layer = nn.Conv2d(3, 4, 3)
    exact, rounded = layer(here), layer.cuda()(here.cuda()).cpu()
    assert 1e-5 < (exact - rounded).abs().max() < 1e-2
    before = card.waits
    assert (there[there > 0.5].sum() + 1).item()
    assert card.waits == before + 2


@pytest.mark.parametrize("name", ["fashion-cnn", "fashion-resnet", "fashion-vit", "fashion-dp-8"])
def test_an_audit_runs_on_the_card_and_finds_what_the_cpu_finds(name, others):
    data = others[:24]
    on_cpu = adv.robustness.audit(adv.zoo.load(name), data, THREAT, "pgd(random_start=False)")
    with plugged_in() as card:
        model = adv.zoo.load(name)
        result = adv.robustness.audit(model, data, THREAT, "pgd(random_start=False)")
        assert next(model.model.parameters()).device.type == "cpu"
    assert card.share == 1
    assert (on_cpu.device, result.device, result.to_dict()["device"]) == ("cpu", ON_CARD, ON_CARD)
    assert list(result.records.status) == list(on_cpu.records.status)
    assert codes(result) == codes(on_cpu)


@pytest.mark.parametrize("attack", ["ddn", "cgba", "standard(steps=10, targets=1, queries=50)"])
def test_examples_at_the_boundary_hold_on_the_cpu_in_spite_of_tf32(attack, others):
    with plugged_in():
        model, threat = adv.zoo.load("fashion-cnn"), adv.Threat("2", None, 150)
        result = adv.robustness.audit(model, others[:8], threat, attack)
    assert set(result.records.status) <= {"fooled", "already wrong"}
    assert (adv.zoo.load("fashion-cnn").predict(result.examples) != others.y[:8]).all()


@pytest.mark.parametrize(
    "attack",
    [
        *("apgd(steps=3)", "apgd(loss='dlr', steps=3)", "each_class(steps=2)", "fmn(steps=3)"),
        *("standard(steps=3, queries=230)", FastGradientMethod),
    ],
)
@pytest.mark.parametrize("threat", [adv.Threat("inf", 0.02), adv.Threat("2", 0.1)])
@pytest.mark.parametrize("targeted", [False, True])
def test_gradient_attacks_run_on_the_card(attack, threat, targeted):
    net = conv_net()
    x, y = small_problem(net, 6)
    with plugged_in() as card:
        model, targets = adv.Classifier(net, (0, 1)), (y + 1) % 4 if targeted else None
        result = adv.robustness.audit(model, (x, y), threat, attack, targets=targets)
    assert card.share == 1
    assert "attack-failed" not in codes(result)


class WithConstant(nn.Sequential):
    """`module.to` leaves such an attribute behind."""

    def __init__(self):
        super().__init__(*conv_net())
        self.mean = torch.full((3, 1, 1), 0.5)

    def forward(self, x):
        return super().forward(x - self.mean)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(24, 8, batch_first=True), nn.Linear(8, 3)

    def forward(self, x):
        return self.head(self.lstm(x.reshape(len(x), 8, 24))[0][:, -1])


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.Sequential(Apply(lambda x: x + 0.01 * torch.randn_like(x)), conv_net()),
        lambda: nn.Sequential(Apply(lambda x: x if x.max() > 0 else -x), conv_net()),
        lambda: nn.Sequential(conv_net(), nn.Softmax(1)),
        WithConstant,
        Recurrent,
    ],
)
def test_models_without_a_tuned_copy_run_on_the_card_too(build):
    net = build()
    data = small_problem(net)
    with plugged_in() as card:
        result = adv.robustness.audit(adv.Classifier(net, (0, 1)), data, THREAT, "pgd(steps=3)")
    assert (card.share, result.device) == (1, ON_CARD)
    assert "attack-failed" not in codes(result)


def with_lock():
    net = conv_net()
    net.lock = threading.Lock()
    return net


def with_closure():
    mean = torch.full((3, 1, 1), 0.5)
    return nn.Sequential(Apply(lambda x: x - mean), conv_net())


@pytest.mark.parametrize(("build", "cause"), [(with_lock, "lock"), (with_closure, "two devices")])
def test_a_model_that_cannot_move_stays_on_the_cpu_and_says_why(build, cause):
    net = build()
    data = small_problem(net)
    expected = adv.robustness.audit(adv.Classifier(net, (0, 1)), data, THREAT, "pgd")
    with plugged_in():
        model = adv.Classifier(net, (0, 1))
        results = [
            adv.robustness.audit(model, data, THREAT, "pgd"),
            adv.membership.audit(model, data, small_problem(net, 20)),
        ]
        with pytest.warns(UserWarning, match=cause):
            assert list(model.predict(data[0])) == list(data[1])
        with pytest.warns(UserWarning, match=cause):
            transfer.craft(model, data, THREAT, "mi_fgsm")
        with pytest.warns(UserWarning, match=cause):
            transfer.alignment([model, model], data)
    assert results[0].robust_accuracy == expected.robust_accuracy
    for result in results:
        (note,) = (each for each in result.diagnostics if each.code == "device-unused")
        assert (result.device, note.direction) == ("cpu", "note")
        assert cause in note.message
        assert cause in result.summary()


def test_records_that_no_device_takes_get_the_usual_error(card):
    with pytest.raises(adv.InputError, match="can't take x with records of shape"):
        adv.Classifier(conv_net()).predict(uniform(4, 5, 8, 8))


def test_predictions_and_membership_scores_on_the_card_are_the_cpus(cnn, members, others):
    logits, leak = cnn.logits(others.x[:1]), adv.membership.audit(cnn, members[:50], others[:50])
    with plugged_in() as card:
        model = adv.zoo.load("fashion-cnn")
        np.testing.assert_allclose(model.logits(others.x[:1]), logits, atol=1e-4)
        result = adv.membership.audit(model, members[:50], others[:50])
    assert (card.share, result.device) == (1, ON_CARD)
    np.testing.assert_allclose(result.records.score, leak.records.score, atol=1e-3)


def test_the_cpu_can_be_chosen_and_a_module_on_the_card_is_not_copied(card):
    net = conv_net().cuda()
    data = small_problem(net)
    assert card.share == 0
    calls = []
    net.register_forward_hook(lambda layer, *_: calls.append(layer))
    adv.Classifier(net).predict(data[0])
    assert calls == [net]
    result = adv.robustness.audit(adv.Classifier(net, (0, 1), device="cpu"), data, THREAT, "fgsm")
    assert (result.device, next(net.parameters()).device.type) == ("cpu", "cuda")


def test_defences_and_preprocessing_go_to_the_card_with_the_model(card):
    inner = adv.Classifier(conv_net(), (0, 1), preprocessing=([0.4, 0.5, 0.6], 0.2))
    model = defend(inner, before=[nn.Conv2d(3, 3, 1), lambda x: x.clamp(0, 1)])
    x = uniform(12, 3, 8, 8)
    card.rows.clear()
    result = adv.robustness.audit(model, (x, model.predict(x)), THREAT, "pgd(steps=3)")
    assert (card.share, result.device) == (1, ON_CARD)
    assert "attack-failed" not in codes(result)


@pytest.mark.parametrize("preset", [each for each in transfer.presets() if each != "dra"])
def test_every_transfer_preset_runs_on_the_card(card, preset, others):
    surrogate, target = adv.zoo.load("fashion-resnet"), adv.zoo.load("fashion-dp-8")
    options = {"surrogates": surrogate, "surrogate_data": others[10:26]}
    result = adv.robustness.audit(target, others[:3], THREAT, f"{preset}(steps=2)", **options)
    assert "attack-failed" not in codes(result)
    assert card.share == 1


def test_the_transfer_tools_run_on_the_card(card, others):
    models, data = [adv.zoo.load(name) for name in ("fashion-cnn", "fashion-dp-8")], others[:6]
    assert len(transfer.matrix(models, models, data, THREAT, "mi_fgsm(steps=2)")) == 4
    assert len(transfer.by_steps(models[0], models, data, THREAT, "mi_fgsm(steps=2)")) == 4
    assert transfer.alignment(models, data).cosine.between(-1, 1.001).all()
    examples = transfer.craft(models[0], data, THREAT, "mi_fgsm(steps=2)")
    assert transfer.saliency(models[0], data, examples)
    assert transfer.surface(models, data, examples, size=3)
    assert card.share == 1


def test_adversarial_training_runs_on_the_card_and_returns_the_model_to_the_cpu(card):
    net = conv_net()
    data = small_problem(net)
    card.rows.clear()
    trained = adv.robustness.train_adversarially(
        adv.Classifier(net, (0, 1)), data, THREAT, epochs=1
    )
    assert card.share == 1
    assert not torch.equal(trained.model[0].weight, net[0].weight)
    assert trained.model(torch.tensor(data[0])).device.type == "cpu"


def test_references_are_trained_and_asked_on_the_card(card):
    def train(x, y, seed):
        net = nn.Linear(12, 3)
        model, optimiser = adv.on_device(net), torch.optim.SGD(net.parameters(), 0.1)
        nn.functional.cross_entropy(model(torch.tensor(x)), torch.tensor(y)).backward()
        optimiser.step()
        return net.cpu()

    x, y = uniform(80, 12), np.arange(80) % 3
    assert len(adv.membership.train_references(train, (x[:40], y[:40]), (x[40:], y[40:]), 2)) == 2
    assert card.share == 1


@pytest.mark.parametrize("asked", [True, False])
def test_mps_is_declined_with_a_note(asked):
    net = conv_net()
    data = small_problem(net)
    with plugged_in("mps") as card:
        model = adv.Classifier(
            net if asked else net.to("mps"), (0, 1), device="mps" * asked or None
        )
        result = adv.robustness.audit(model, data, THREAT, "pgd(steps=3)")
    assert (card.share, result.device, codes(result)) == (0, "cpu", ["device-unused"])
    assert "MPS" in result.summary()


def test_a_device_that_only_pytorch_could_use_gets_a_note(card):
    model = adv.Classifier(lambda x: x[:, :3] * 9, device="cuda")
    with pytest.warns(UserWarning, match="only PyTorch"):
        model.predict(uniform(4, 5))
    with warnings.catch_warnings(action="error"):
        adv.Classifier(lambda x: x[:, :3] * 9).predict(uniform(4, 5))


def test_the_device_survives_saving(card, others, tmp_path):
    result = adv.robustness.audit(adv.zoo.load("fashion-dp-8"), others[:4], THREAT, "fgsm")
    result.save(tmp_path / "result.json")
    assert adv.load(tmp_path / "result.json").device == ON_CARD


@pytest.mark.parametrize("form", ["older", "newer"])
def test_tf32_is_off_within_the_block_and_as_it_was_afterwards(form):
    convolutions, products = torch.backends.cudnn.conv, torch.backends.cuda.matmul
    try:
        if form == "older":
            torch.set_float32_matmul_precision("high")
        else:
            products.fp32_precision = "tf32"
        with full_precision(torch.device("cuda")):
            with full_precision(torch.device("cuda")):
                pass
            assert "tf32" not in (convolutions.fp32_precision, products.fp32_precision)
        assert convolutions.fp32_precision == products.fp32_precision == "tf32"
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_real_gpu_agrees_with_the_cpu_and_the_model_stays_put(others):
    net = adv.zoo.load("fashion-cnn").model
    cpu, gpu = (
        adv.robustness.audit(adv.Classifier(net, (0, 1), device=device), others, THREAT, ["fgsm"])
        for device in ("cpu", "cuda")
    )
    assert gpu.robust_accuracy == pytest.approx(cpu.robust_accuracy, abs=0.01)
    assert gpu.device.startswith("cuda")
    assert next(net.parameters()).device.type == "cpu"
