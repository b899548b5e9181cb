"""The built-in Fashion-MNIST subset."""

import io
from pathlib import Path

import numpy as np

from adversarium.core.files import write_files
from adversarium.datasets.catalogue import EMBEDDED
from adversarium.datasets.idx import FASHION_MNIST


def build_subset(out: Path) -> None:
    arrays = {}
    for split, size in (("train", 10_000), ("test", 2_000)):
        arrays[f"x_{split}"], arrays[f"y_{split}"] = (
            each[:size] for each in FASHION_MNIST.read(split)
        )
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)  # type: ignore[arg-type]
    write_files({out / EMBEDDED.name: buffer.getvalue()})
