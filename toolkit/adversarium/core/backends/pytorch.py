"""PyTorch modules."""

import contextlib
import copy
import inspect
import itertools
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from adversarium.core.backends.base import Backend, main_output
from adversarium.core.backends.last_layers import LastLayers, undo_fusion
from adversarium.core.devices import CPU, full_precision, setting
from adversarium.core.errors import InputError
from adversarium.core.preservation import private_copy
from adversarium.core.wrappers import several_inputs


class TorchBackend(Backend):
    """Runs a module in evaluation mode, on a copy of the batch.

    Args:
        module: The network.
        unsquash: Whether to return the logits behind a final softmax or sigmoid.
        channels_last: Whether to store the batch in the memory format `torch.channels_last`.
        private: Whether the module is our own copy, which runs in the mode that it is in, and need
            not be put back as it was.
    """

    framework = "pytorch"
    differentiable = True
    channels_first = True

    def __init__(
        self,
        module: nn.Module,
        *,
        unsquash: bool,
        channels_last: bool = False,
        private: bool = False,
    ) -> None:
        self.module = module
        self.borrowed = () if private else (module,)
        self.unsquash = unsquash
        self.channels_last = channels_last
        self._keeps_mode = private
        self._is_recurrent = any(isinstance(each, nn.RNNBase) for each in module.modules())
        self._watch = unsquash
        self.has_embedding = any(map(_is_embedding, module.modules()))
        arguments = _arguments(module)
        required = sum(each.default is each.empty for each in arguments.values())
        self._padding = _padding_token(module) if "attention_mask" in arguments else None
        if required - (self._padding is not None) > 1:
            raise several_inputs("model takes", required)

    @property
    def own_device(self) -> torch.device:
        weight = self._first_weight()
        return self.device or (CPU if weight is None else weight.device)

    def on(self, device: torch.device) -> "TorchBackend":
        if self.own_device == device:
            return self
        placed = copy.copy(self)
        placed.module, placed.device = copy_on(self.module, device), device
        return placed

    def __call__(self, x: Tensor) -> Tensor:
        if not self._watch:
            return self._output(x)
        output, logits, seen = self._watched(x)
        if logits is not None and output.requires_grad and not logits.requires_grad:
            undo_fusion(self.module)
            output, logits, seen = self._watched(x)
        if logits is not None or seen.is_linear(output):
            self.outputs = "logits"
        if logits is None and self.unsquashed:  # this batch took another path through the model
            return output.logit() if output[0].numel() == 1 else output.log()
        # Watching costs time, so it stops where it has no use.
        self._watch = self.unsquashed = logits is not None
        return output if logits is None else logits

    def _output(self, x: Tensor, seen: LastLayers | None = None) -> Tensor:
        batch = self._as_input(x)
        masks = {}
        if self._padding is not None and not batch.is_floating_point():
            masks["attention_mask"] = (batch != self._padding).long()
        with contextlib.ExitStack() as stack:
            stack.enter_context(full_precision(batch.device))
            if not self._keeps_mode:
                stack.enter_context(evaluation_mode(self.module))
            if self._is_recurrent and batch.requires_grad:
                # cuDNN differentiates recurrent layers only in training mode.
                stack.enter_context(setting(torch.backends.cudnn, "enabled", False))
            if seen:
                stack.enter_context(seen.watching(self.module))
            output = main_output(self.module(batch, **masks), self.framework)
        if not isinstance(output, Tensor):
            raise InputError(f"model returns a {type(output).__name__}. It must return a tensor.")
        return output

    def _watched(self, x: Tensor) -> tuple[Tensor, Tensor | None, LastLayers]:
        """The module's output, the logits behind it if there are any, and its last layers."""
        seen = LastLayers()
        output = self._output(x, seen)
        return output, seen.logits_behind(output), seen

    def _as_input(self, x: Tensor) -> Tensor:
        """`x` with the device and dtype of the module's weights."""
        like = self._first_weight()
        if like is None:
            like = x if x.is_floating_point() else x.new_empty(0, dtype=torch.get_default_dtype())
        tokens = self.has_embedding and not x.is_floating_point() and x.ndim < 4
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        dtype = torch.long if tokens else like.dtype
        # Always a copy: some modules change their input in place.
        return x.to(like.device, dtype, copy=True, memory_format=layout)

    def _first_weight(self) -> Tensor | None:
        tensors = itertools.chain(self.module.parameters(), self.module.buffers())
        return next(filter(Tensor.is_floating_point, tensors), None)


def copy_on(module: nn.Module, device: torch.device) -> nn.Module:
    """A private copy of `module` on `device`."""
    return moved(private_copy(module), device)


def moved(module: nn.Module, device: torch.device) -> nn.Module:
    """As `module.to(device)`, which leaves behind the tensors that are plain attributes."""
    for layer in module.modules():
        attributes = vars(layer)
        attributes |= {
            name: value.to(device)
            for name, value in attributes.items()
            if isinstance(value, Tensor)
        }
    return module.to(device)


def _is_embedding(layer: nn.Module) -> bool:
    scripted = getattr(layer, "original_name", None) in ("Embedding", "EmbeddingBag")
    declared = getattr(layer, "takes_tokens", False) is True
    return scripted or declared or isinstance(layer, nn.Embedding | nn.EmbeddingBag)


def _arguments(module: nn.Module) -> dict[str, inspect.Parameter]:
    """The named arguments of `forward`, where Python can see them and no hook supplies any."""
    has_own_call = type(module).__call__ is not nn.Module.__call__
    is_hidden = has_own_call or module._forward_pre_hooks  # noqa: SLF001 (there is no public way)
    if is_hidden or not inspect.ismethod(getattr(module, "forward", None)):
        return {}
    found = inspect.signature(module.forward).parameters.values()
    return {
        each.name: each
        for each in found
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def _padding_token(module: nn.Module) -> int | None:
    """The token that pads a text, as a Hugging Face model's config or an embedding states it."""
    stated = (
        *(
            getattr(getattr(each, "config", None), "pad_token_id", None)
            for each in module.modules()
        ),
        *(getattr(each, "padding_idx", None) for each in module.modules()),
    )
    return next((each for each in stated if isinstance(each, int)), None)


@contextlib.contextmanager
def evaluation_mode(module: nn.Module) -> Iterator[None]:
    """Put each layer in evaluation mode, and afterwards back in the mode it had."""
    modes = [(layer, layer.training) for layer in module.modules() if hasattr(layer, "training")]
    if any(training for _, training in modes):
        with contextlib.suppress(NotImplementedError):  # an exported module has one mode only
            module.eval()
    try:
        yield
    finally:
        for layer, training in modes:  # parents first, since they also set their children
            if layer.training != training:
                layer.train(training)
