"""Choosing a device, and what differs on a GPU: its name, its memory and its precision."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from adversarium.core.errors import InputError, describe

CPU = torch.device("cpu")


def pick_device(device: str | torch.device | None, now: torch.device = CPU) -> torch.device:
    """The device asked for, or else a CUDA GPU: the one that the model is on `now`, or the first.

    Apple's MPS gives way to the CPU, since it lacks the float64 in which examples are verified.
    """
    if device is None:
        device = now if now.type == "cuda" else "cuda" if torch.cuda.is_available() else CPU
    if is_mps(device):
        return CPU
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(
            f"device={device!r} can't be used ({describe(error)}). Leave it out to have one picked."
        ) from error


def on_device(network: nn.Module, device: str | torch.device | None = None) -> nn.Module:
    """Move `network` to a GPU if there is one, for code whose tensors are on the CPU.

    The module that is returned takes tensors on any device, and answers on the same one, so a
    training loop needs no other change. Afterwards, `network.cpu()` brings the weights back.
    """
    return _TakesAnyDevice(network.to(pick_device(device)))


class _TakesAnyDevice(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.training = network, network.training

    def forward(self, *inputs: Tensor) -> Tensor:
        device = next(self.network.parameters(), inputs[0]).device
        output: Tensor = self.network(*(each.to(device) for each in inputs))
        return output.to(inputs[0].device)


def is_mps(device: str | torch.device | None) -> bool:
    return str(device).partition(":")[0] == "mps"


def device_name(device: torch.device) -> str:
    """Such as "cpu" or "cuda:0 (Tesla T4)"."""
    if device.type == "cuda":
        with contextlib.suppress(AssertionError, RuntimeError):  # no audit fails for want of a name
            return f"{device} ({torch.cuda.get_device_name(device)})"
    return str(device)


def share_of_memory(device: torch.device, parts: int, on_cpu: int) -> int:
    """One of so many `parts` of a GPU's free bytes. Elsewhere, the cache decides: `on_cpu`.

    The free memory is rounded down to a power of two, so that batches, and so results, repeat.
    """
    if device.type != "cuda":
        return on_cpu
    free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    return int(2 ** (max(free, 1).bit_length() - 1)) // parts


class _WithoutTF32:
    """Keeps TF32 off for as long as any thread is inside, since the settings are global."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._switch_off()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()

    def _switch_off(self) -> None:
        cudnn: Any = torch.backends.cudnn
        try:
            in_cudnn, in_products = cudnn.allow_tf32, torch.get_float32_matmul_precision()
        except RuntimeError:  # torch refuses these settings once their newer form has been used
            for owner in (cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul):
                self._undo.enter_context(setting(owner, "fp32_precision", "ieee"))
            return
        if in_cudnn:
            self._undo.enter_context(setting(cudnn, "allow_tf32", False))
        if in_products != "highest":
            torch.set_float32_matmul_precision("highest")
            self._undo.callback(torch.set_float32_matmul_precision, in_products)


_WITHOUT_TF32 = _WithoutTF32()


def full_precision(device: torch.device) -> contextlib.AbstractContextManager[None]:
    """Compute float32 as float32 within this block.

    Since Ampere, GPUs convolve in TF32 by default, which moves logits by about a thousandth. That
    would undo the examples that lie closest to the boundary, and drown a query's small differences.
    """
    return _WITHOUT_TF32 if device.type == "cuda" else contextlib.nullcontext()


@contextlib.contextmanager
def setting(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Give one of torch's global settings this value within the block."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
