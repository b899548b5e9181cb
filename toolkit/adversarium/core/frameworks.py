"""Framework names, global random state, and the one way to import TensorFlow."""

import contextlib
import importlib
import os
import random
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from adversarium.core.errors import InputError, describe, unknown

_FRAMEWORKS = {
    "pytorch": "pytorch",
    "torch": "pytorch",
    "tensorflow": "tensorflow",
    "keras": "tensorflow",
}


def framework_name(name: str) -> str:
    """Either "pytorch" or "tensorflow"."""
    if str(name).lower() not in _FRAMEWORKS:
        raise unknown("framework", name, set(_FRAMEWORKS.values()))
    return _FRAMEWORKS[name.lower()]


def comes_from(value: object, *packages: str) -> bool:
    """Whether `value`'s class or a base of it is from one of `packages`, without importing them."""
    return any(base.__module__.partition(".")[0] in packages for base in type(value).__mro__)


def import_tensorflow() -> Any:
    """Import TensorFlow so that it can share a process, and a GPU, with PyTorch."""
    if sys.modules.get("tensorflow") is None:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        # Each bundles LLVM, and some versions crash when triton is loaded second.
        with contextlib.suppress(ImportError):
            importlib.import_module("triton")
    try:
        with _native_stderr_off(), random_state_kept():
            tf = importlib.import_module("tensorflow")
    except ImportError as error:
        raise InputError(
            f"TensorFlow is not installed ({describe(error)}). "
            "Run `pip install tensorflow`, or use a PyTorch model."
        ) from error
    for gpu in tf.config.list_physical_devices("GPU"):
        with contextlib.suppress(RuntimeError):  # too late once TensorFlow has used the card
            tf.config.experimental.set_memory_growth(gpu, True)
    return tf


@contextlib.contextmanager
def _native_stderr_off() -> Iterator[None]:
    """On import, TensorFlow logs from C++ whatever its level, and notebooks show that in red."""
    if "tensorflow" in sys.modules:
        yield
        return
    with tempfile.TemporaryFile() as sink:
        own = os.dup(2)
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(own, 2)
            os.close(own)


def import_keras() -> Any:
    """Import Keras, after TensorFlow."""
    import_tensorflow()
    return importlib.import_module("keras")


@contextlib.contextmanager
def random_state_kept() -> Iterator[None]:
    """Put the global generators of Python, NumPy and torch back after this block."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        try:
            yield
        finally:
            np.random.set_state(numpy_state)  # noqa: NPY002
            random.setstate(python_state)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators that a random model may draw from, and put them back after."""
    with random_state_kept():
        torch.manual_seed(seed % 2**63)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        random.seed(seed)
        yield
