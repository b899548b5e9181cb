"""Changes to a private copy of a network that keep its function, and make it faster."""

from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional as F


def pool_before_relu(traced: Any) -> nn.Module:
    """ReLU and max pooling commute, and pooling first leaves ReLU a quarter of the work."""

    def calls(node: fx.Node, layer: type, *functions: Any) -> bool:
        if node.op == "call_module":
            return type(traced.get_submodule(node.target)) is layer
        return node.op == "call_function" and node.target in functions

    for relu in list(traced.graph.nodes):
        if calls(relu, nn.ReLU, torch.relu, F.relu) and len(relu.users) == 1:
            (pool,), source = relu.users, relu.all_input_nodes[0]
            if calls(pool, nn.MaxPool2d, F.max_pool2d) and len(source.users) == 1:
                pool.replace_input_with(relu, source)
                pool.replace_all_uses_with(relu)
                relu.replace_input_with(source, pool)
                pool.append(relu)
    traced.recompile()
    return traced  # type: ignore[no-any-return]


def with_cpu_layers(network: nn.Module) -> nn.Module:
    """Replace the two layers that PyTorch's CPU kernels run far slower than need be."""
    for layer in network.modules():
        if type(layer) is nn.MaxPool2d and _halves(layer):
            layer.__class__ = _HalvingPool
        elif type(layer) is nn.Conv2d and layer.in_channels == 1 and layer.padding_mode == "zeros":
            layer.__class__ = _GreyConvolution
    return network


def _halves(pool: nn.MaxPool2d) -> bool:
    is_plain = pool.padding == 0 and pool.dilation == 1
    is_plain &= not (pool.ceil_mode or pool.return_indices)
    return is_plain and pool.kernel_size in (2, (2, 2)) and pool.stride in (2, (2, 2))


class _HalvingPool(nn.MaxPool2d):
    """The usual kernel notes where each maximum lay, even if no gradient will need that."""

    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad:
            return F.max_pool2d(x, 2)
        rows = torch.maximum(x[..., :-1:2, :], x[..., 1::2, :])
        return torch.maximum(rows[..., :-1:2], rows[..., 1::2])


class _GreyConvolution(nn.Conv2d):
    """A gradient for one channel leaves most vector lanes idle. One for each filter fills them."""

    def forward(self, x: Tensor) -> Tensor:
        if not (x.requires_grad and x.ndim == 4):
            return super().forward(x)
        filters = self.out_channels
        copies = x.expand(-1, filters, -1, -1).contiguous(memory_format=torch.channels_last)
        return F.conv2d(
            copies, self.weight, self.bias, self.stride, self.padding, self.dilation, filters
        )
