"""The refinements that change weights, beside training loops written out by hand."""

import copy

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parameters_to_vector
from toys import conv_net, linear, own_labels

import adversarium as adv
from adversarium.robustness import transfer

THREAT = adv.Threat("inf", 0.1)
NET = linear(200, 3).double()
X, Y = torch.full((8, 200), 0.5).double(), torch.ones(8, dtype=torch.long)  # so order can't matter
TRAINING = "epochs=2, lr=0.001, wd=0.1, momentum=0.5"


def refined(chain, net=NET, data=(X, Y)):
    seen = []
    adv.register.block("backpropagation", "spy")(lambda model, state: seen.append(model) or model)
    attack = transfer.Pipeline(source_model_refinement=chain, backpropagation="spy", steps=1)
    transfer.craft(adv.Classifier(net, (0, 1)), data, THREAT, attack, surrogate_data=data)
    return [each.network for each in seen]


def vectors(networks):
    return torch.stack([parameters_to_vector(each.parameters()).detach() for each in networks])


def trajectory(flatten):
    def slope(w):
        w = w.clone().requires_grad_()
        return torch.autograd.grad(F.cross_entropy(X @ w[:600].view(3, 200).T + w[600:], Y), w)[0]

    w, velocity, path = vectors([NET])[0], 0, []
    for _ in range(8):
        g = slope(w)
        g = g + flatten / 0.1 * (slope(w + 0.1 * g / g.norm()) - g)
        velocity = 0.5 * velocity + g + 0.1 * w
        path.append(w := w - 0.001 * velocity)
    return torch.stack(path)


def test_collecting_keeps_four_snapshots_an_epoch():
    found = vectors(refined(f"stochastic_weight_collecting({TRAINING})"))
    torch.testing.assert_close(found, trajectory(0))


def test_averaging_takes_the_mean_of_a_flattened_path():
    found = vectors(refined(f"stochastic_weight_averaging({TRAINING})"))
    torch.testing.assert_close(found[0], trajectory(1).mean(0))


def test_swag_draws_from_the_paths_moments():
    found, path = vectors(refined(f"sample_from_swag({TRAINING}, n_models=20)")), trajectory(1)
    scores = (found - path.mean(0)) / path.std(0, correction=0)
    assert (scores.mean(), scores.std()) == pytest.approx((0, 1.5), abs=0.05)


def test_isotropic_noise_has_its_size():
    noise = vectors(refined("sample_from_isotropic(0.01, 20)")) - vectors([NET])
    assert noise.shape == (20, 603)
    assert (noise.mean(), noise.std(0).mean()) == pytest.approx((0, 0.01), abs=4e-4)


def test_batch_norm_is_refreshed_from_the_training_data():
    net = conv_net()
    x, y = own_labels(net, 9, 3, 8, 8)
    (found,) = refined("sample_from_isotropic(0, 1)", net, (x / 4, y))
    expected = net[0](torch.from_numpy(x / 4)).mean((0, 2, 3))
    torch.testing.assert_close(found[1].running_mean, expected)


def test_training_that_diverges_or_ruins_the_surrogate_is_reported():
    with pytest.raises(adv.InputError, match="diverged"):
        refined("stochastic_weight_collecting(lr=1e200, wd=1)")
    with pytest.warns(UserWarning, match="down from 40"):
        refined("sample_from_isotropic(5, 1)", net := linear(12, 10), own_labels(net, 40, 12))


@pytest.mark.parametrize("name", ["w.safetensors", "w.pth"])
def test_dra_is_i_fgsm_on_the_checkpoint(name, tmp_path):
    model, tuned = (adv.Classifier(conv_net(seed=seed), (0, 1)) for seed in (0, 1))
    weights, data = tuned.model.state_dict(), own_labels(tuned, 5, 3, 8, 8)
    if name.endswith("pth"):
        torch.save({"state_dict": {f"module.{k}": v for k, v in weights.items()}}, tmp_path / name)
    else:
        save_file(weights, tmp_path / name)
    before = copy.deepcopy(model.model.state_dict())
    found = transfer.craft(model, data, THREAT, f"dra(checkpoint={str(tmp_path / name)!r})")
    assert (found == transfer.craft(tuned, data, THREAT, "i_fgsm")).mean() > 0.99
    torch.testing.assert_close(model.model.state_dict(), before)


def test_dra_is_refused_without_a_sound_checkpoint(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save(Trap(), tmp_path / "trap.pt")
    torch.save(nn.Linear(2, 2).state_dict(), tmp_path / "other.pt")
    cases = {"dra": "needs the option 'checkpoint'", "dra(checkpoint='no.pt')": "no checkpoint at"}
    for name in ("trap.pt", "other.pt"):
        cases[f"dra(checkpoint={str(tmp_path / name)!r})"] = "Can't load the checkpoint"
    for spec, message in cases.items():
        with pytest.raises(adv.InputError, match=message):
            transfer.craft(adv.Classifier(NET, (0, 1)), (X, Y), THREAT, spec)
    assert not (tmp_path / "ran").exists()
