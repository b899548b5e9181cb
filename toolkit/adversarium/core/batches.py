"""Working through records in batches that are halved when memory runs out."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch

from adversarium.core.devices import share_of_memory
from adversarium.core.diagnostics import Diagnostic

Part = TypeVar("Part")
# Only PyTorch's GPU allocator has a class for this. Its CPU allocator, TorchScript, cuDNN, cuBLAS
# and ONNX Runtime say it in words.
_OUT_OF_MEMORY = re.compile(r"out of memory|(can't|failed to) allocate memory|ALLOC_FAILED", re.I)


def usual_batch_size(shape: Sequence[int], device: torch.device) -> int:
    """How many records of this shape go into one pass, unless the user says otherwise."""
    values = share_of_memory(device, parts=1024, on_cpu=2**17)
    return int(np.clip(values // np.prod(shape), 8, 8192))


def is_out_of_memory(error: BaseException) -> bool:
    is_tensorflows = type(error).__name__ == "ResourceExhaustedError"
    has_class = isinstance(error, MemoryError | torch.OutOfMemoryError) or is_tensorflows
    return has_class or bool(_OUT_OF_MEMORY.search(str(error)))


class MemoryLimits:
    """The batch sizes that had to be lowered, for each kind of work such as "gradients"."""

    def __init__(self) -> None:
        self._lowered: dict[str, int] = {}

    def in_batches(
        self, kind: str, count: int, batch_size: int, work: Callable[[slice], Part]
    ) -> list[Part]:
        """What `work` gives for each slice of `count` records. One record must fit."""
        parts, start = [], 0
        while start < count:
            size = min(count - start, batch_size, self._lowered.get(kind, batch_size))
            try:
                parts.append(work(slice(start, start + size)))
                start += size
            except Exception as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
                # The next try comes after this block, when the traceback has let its tensors go.
                self._lowered[kind] = -(-size // 2)
        return parts

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        if not self._lowered:
            return ()
        smallest = min(self._lowered.values())
        message = f"Memory ran out, so batches were halved until they fitted, down to {smallest:,}."
        advice = "Set batch_size to spare those tries."
        return (Diagnostic("batch-halved", "note", message, advice, {"batch_size": smallest}),)
