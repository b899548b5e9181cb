import copy
import threading

import numpy as np
import pytest
import torch
from torch import nn
from toys import Apply, conv_net, uniform

import adversarium as adv
from adversarium.core.bound_model import bind_to_inputs
from adversarium.core.optimize import optimized
from adversarium.core.rewrites import with_cpu_layers

X = uniform(40, 3, 8, 8)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


class SharedConv(nn.Module):
    """Folding would change the convolution's second use as well."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm, *_ = conv_net()

    def forward(self, x):
        return (self.norm(self.conv(x)) + self.conv(x + 1)).mean((2, 3))


def with_hook():
    net = conv_net()
    net[1].register_forward_hook(lambda layer, inputs, output: 2 * output)
    return net


def with_lock():
    net = conv_net()
    net.lock = threading.Lock()
    return net


def plain_and_fast(net):
    model = bind_to_inputs(adv.Classifier(net), X)
    return model, optimized(model, X)


def test_the_copy_is_folded_channels_last_and_frozen():
    net = conv_net()
    model, fast = plain_and_fast(net)
    module = fast.backend.module
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in module.modules())
    assert not any(weight.requires_grad for weight in module.parameters())
    assert next(module.parameters()).is_contiguous(memory_format=torch.channels_last)
    assert net.training
    assert all(weight.requires_grad and weight.grad is None for weight in net.parameters())
    np.testing.assert_allclose(fast.logits(X), model.logits(X), atol=1e-5)


@pytest.mark.parametrize(
    "net",
    [
        nn.Sequential(*conv_net()[:4], Apply(lambda x: x.view(len(x), -1)), conv_net()[6]),
        nn.Sequential(Apply(lambda x: x if x.max() > 0 else -x), conv_net()),
        nn.Sequential(Apply(Reversed.apply), conv_net()),
        nn.Sequential(conv_net(), nn.Softmax(1)),
        nn.Sequential(nn.AvgPool2d(1), conv_net()).double(),
        SharedConv(),
        with_hook(),
        with_lock(),
    ],
)
def test_awkward_models_keep_their_answers_and_gradients(net):
    answers = []
    for model in plain_and_fast(net):
        x = torch.from_numpy(X).requires_grad_()
        logits = model(x)
        answers.append((logits, torch.autograd.grad(logits[:, 0].sum(), x)[0]))
    torch.testing.assert_close(*answers, atol=1e-4, rtol=1e-4)


def test_a_random_model_takes_the_plain_path():
    model, fast = plain_and_fast(
        nn.Sequential(Apply(lambda x: x + torch.randn_like(x)), conv_net())
    )
    assert fast is model


def test_each_audit_sees_the_current_weights():
    net = conv_net()
    model, data = adv.Classifier(net), (X, np.zeros(len(X)))
    for favourite in (1, 2):
        net[6].bias.data[favourite] = 100 * favourite
        assert (adv.membership.audit(model, data, data).records.prediction == favourite).all()


@pytest.mark.parametrize("side", [8, 11])
@pytest.mark.parametrize("options", [{}, {"stride": 2, "padding": 2}, {"padding": "same"}])
def test_the_layers_for_the_cpu_answer_as_pytorchs_do(side, options):
    pools = nn.MaxPool2d(2), nn.MaxPool2d(2, 1), nn.MaxPool2d(2, ceil_mode=True)
    net = nn.Sequential(nn.Conv2d(1, 5, 3, **options), *pools)
    changed = with_cpu_layers(copy.deepcopy(net))
    assert [type(a) is type(b) for a, b in zip(net, changed, strict=True)] == [0, 0, 1, 1]
    x = torch.randn(3, 1, side, side + 1, requires_grad=True)
    gradients = (torch.autograd.grad(each(x).square().sum(), x) for each in (net, changed))
    torch.testing.assert_close(*gradients)
    with torch.no_grad():
        torch.testing.assert_close(changed(x), net(x))
