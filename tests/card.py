"""A stand-in for a GPU: the CPU does the arithmetic, and CUDA's rules are enforced around it.

A tensor is "on the card" if its storage is in `Card.storages`. Tensors on two devices don't mix,
convolutions round to TF32 unless that is turned off, and each wait for the card is counted. It
shows where things run and how often the CPU waits, and nothing about speed.
"""

import collections
import contextlib
import threading
import weakref
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

NAME = "Stand-in card"
# Their results, or the sizes of those, must be known on the CPU.
READS = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__", "__repr__"),
    *("nonzero", "argwhere", "masked_select", "unique", "bincount", "equal", "allclose"),
}
# These take no more than a shape from a tensor, or may cross devices.
MIXING = {"copy_", "expand_as", "view_as", "reshape_as", "_has_compatible_shallow_copy_type"}
LAYERS = {"conv2d", "linear", "lstm"}
RealGenerator = torch.Generator


class Card(TorchFunctionMode):
    """The card, and what it has seen.

    Attributes:
        waits: How often the CPU had to wait for the card.
        rows: How many rows went through layers, on the "card" and on the "cpu".
        batches: The size of each convolution's batch.
    """

    def __init__(self, kind="cuda", memory=16 * 2**30):
        super().__init__()
        self.device, self.memory = torch.device(kind, 0), memory
        self.storages = weakref.WeakValueDictionary()
        self.waits, self.rows, self.batches = 0, collections.Counter(), []

    @property
    def share(self):
        """Of all rows that went through a layer, the share that did so on the card."""
        return self.rows["card"] / self.rows.total()

    def holds(self, tensor):
        try:
            return id(tensor.untyped_storage()) in self.storages
        except RuntimeError:  # within vmap, a tensor has no storage
            return False

    def _put(self, result):
        for tensor in tensors_in(result):
            if self.device.type == "mps" and tensor.dtype == torch.float64:
                raise TypeError("MPS has no float64")
            with contextlib.suppress(RuntimeError):
                storage = tensor.untyped_storage()
                self.storages[id(storage)] = storage
        return result

    def _means_card(self, device):
        return torch.device(device).type == self.device.type

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in ("to", "cpu", "cuda"):
            return self._transfer(name, *args, **kwargs)
        if name == "grad":
            inputs = tensors_in(args[1])
            gradients = zip(func(*args, **kwargs), inputs, strict=True)
            return tuple(self._beside(gradient, owner) for gradient, owner in gradients)
        if name in ("__set__", "backward", "_parse_to"):
            return func(*args, **kwargs)

        given = tensors_in((*args, *kwargs.values()))
        on_card = any(map(self.holds, given))
        if name in ("__getitem__", "__setitem__"):
            on_card = self._check_indexing(*args)
        elif name in MIXING or name.startswith("new_"):
            on_card = self.holds(args[0])
        elif on_card and not all(self.holds(each) or not each.ndim for each in given):
            raise RuntimeError(f"{name} got tensors on two devices")
        if on_card and name in ("numpy", "__array__"):
            raise TypeError("a tensor on the card can't become a NumPy array")
        self.waits += on_card and name in READS

        if kwargs.get("device") is not None:
            on_card, kwargs["device"] = self._means_card(kwargs["device"]), "cpu"
        generator = kwargs.get("generator")
        if generator is not None and self._means_card(generator.device) != on_card:
            raise RuntimeError(f"{name} got a generator of another device")
        if name in LAYERS:
            args = self._enter_layer(name, on_card, *args)
        result = func(*args, **kwargs)
        is_upload = name == "new_tensor" or (name in ("tensor", "as_tensor") and not given)
        if on_card and is_upload:
            self.waits, result = self.waits + 1, result.clone()
        return self._put(result) if on_card else result

    def _attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if name == "grad":
            return self._beside(value, tensor)
        if not self.holds(tensor):
            return value
        return {"device": self.device, "is_cpu": False}.get(name, value)

    def _beside(self, gradient, owner):
        """Autograd works out of this mode's sight, so a gradient is placed when it is read."""
        if gradient is None or self.holds(gradient) == self.holds(owner):
            return gradient
        return self._put(gradient) if self.holds(owner) else gradient.clone()

    def _transfer(self, name, tensor, *args, **kwargs):
        was_there = self.holds(tensor)
        wanted = {"to": was_there, "cpu": False, "cuda": True}[name]
        for each in (*args, kwargs.pop("device", None)) if name == "to" else ():
            if isinstance(each, Tensor):
                wanted, kwargs["dtype"] = self.holds(each), each.dtype
            elif isinstance(each, str | torch.device):
                wanted = self._means_card(each)
            elif each is not None:
                kwargs["non_blocking" if isinstance(each, bool) else "dtype"] = each
        crosses = wanted != was_there
        self.waits += crosses and not (wanted and kwargs.get("non_blocking"))
        result = tensor.to("cpu", **kwargs)
        result = result.clone() if crosses else result
        return self._put(result) if wanted else result

    def _check_indexing(self, tensor, index, value=None):
        on_card, indices = self.holds(tensor), [each for each in tensors_in(index) if each.ndim]
        if not on_card and any(map(self.holds, indices)):
            raise RuntimeError("a tensor on the CPU got indices on the card")
        if indices and isinstance(value, Tensor) and value.ndim and self.holds(value) != on_card:
            raise RuntimeError("indexed assignment got tensors on two devices")
        # A mask must be counted, and indices from the CPU must be sent.
        must_wait = any(each.dtype == torch.bool or not self.holds(each) for each in indices)
        self.waits += on_card and must_wait
        return on_card

    def _enter_layer(self, name, on_card, x, weights, *rest):
        self.rows["card" if on_card else "cpu"] += len(x)
        self.batches += [len(x)] * (name == "conv2d")
        cudnn = torch.backends.cudnn
        if on_card and name == "lstm" and cudnn.enabled and x.requires_grad and not rest[4]:
            raise RuntimeError("cudnn RNN backward can only be called in training mode")
        if on_card and name == "conv2d" and cudnn.conv.fp32_precision == "tf32":
            x, weights = self._put((in_tf32(x), in_tf32(weights)))
        return x, weights, *rest


def in_tf32(tensor):
    """With 11 significant bits, and the gradient passed through."""
    mantissa, exponent = torch.frexp(tensor.detach())
    return tensor + (torch.ldexp((mantissa * 2**11).round() / 2**11, exponent) - tensor.detach())


def tensors_in(value):
    if isinstance(value, tuple | list):
        return [tensor for each in value for tensor in tensors_in(each)]
    return [value] if isinstance(value, Tensor) else []


class Generator(RealGenerator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls, "cpu")

    def __init__(self, device="cpu"):
        self._device = torch.device(device)

    @property
    def device(self):
        return self._device


@contextlib.contextmanager
def plugged_in(kind="cuda", memory=16 * 2**30):
    """Within this block, torch has a card of this kind."""
    card = Card(kind, memory)
    cuda = mock.patch.multiple(
        torch.cuda,
        is_available=lambda: kind == "cuda",
        current_device=lambda: 0,
        get_device_name=lambda device=None: NAME,
        mem_get_info=lambda device=None: (card.memory, card.memory),
        is_current_stream_capturing=lambda: False,
    )
    run = threading.Thread.run

    def run_with_card(thread):  # a mode holds only in the thread that entered it
        with card:
            run(thread)

    threads = mock.patch.object(threading.Thread, "run", run_with_card)
    with cuda, threads, mock.patch.object(torch, "Generator", Generator), card:
        yield card
