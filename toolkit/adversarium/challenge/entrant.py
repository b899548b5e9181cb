"""What an entry calls, under the original's names and with its environment variables."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from adversarium.challenge import images, layout
from adversarium.challenge.net.client import Connection
from adversarium.challenge.net.server import ORIGINAL_PORT, model_server, read_port
from adversarium.challenge.pixels import as_pixels
from adversarium.challenge.rules import Rules
from adversarium.core.errors import InputError
from adversarium.core.files import write_files

Task = tuple[str, np.ndarray, int]


class _Progress:
    """Which image a script is at. The original's queries don't say, but budgets depend on it."""

    def __init__(self) -> None:
        self.in_loop: str | None = None
        self.stored: set[str] = set()
        self.shape: tuple[int, ...] | None = None

    def current(self, names: list[str]) -> str:
        if self.in_loop in names:
            return self.in_loop
        return names[min(len(self.stored), len(names) - 1)]


_progress = _Progress()


class _Tasks(list[Task]):
    """A list that knows where the outermost loop over it is."""

    def __iter__(self) -> Iterator[Task]:
        if _progress.in_loop is not None:
            yield from super().__iter__()
            return
        try:
            for task in super().__iter__():
                _progress.in_loop = task[0]
                yield task
        finally:
            _progress.in_loop = None


class ServedModel:
    """The model under attack, with Foolbox 1's interface. Images run from 0 to 255, channels last.

    Attributes:
        image: Set it to the name of the image whose budget pays for the next queries. While it is
            None, that is the image that the loop over `read_images()` is at.
    """

    def __init__(self, url: str, token: str | None = None) -> None:
        self.image: str | None = None
        self.base_url, self._server = url, Connection(url, token, timeout=None)
        self._budgets = list(self._server.remaining() or [""])

    def predict(self, image: Any) -> int:
        """The class of one image."""
        return self._server.label(as_pixels(image, self._server.card.shape), self._paying())

    __call__ = predict

    def predict_batch(self, images: Any) -> np.ndarray:
        """The class of each image. It costs a query each, and is much faster than a loop."""
        pixels = np.array([as_pixels(image, self._server.card.shape) for image in images])
        return self._server.labels(pixels, [self._paying()] * len(pixels))

    @property
    def remaining(self) -> float:
        """The queries left for the current image; infinity if the server sets no budget."""
        return (self._server.remaining() or {}).get(self._paying(), np.inf)

    def predictions(self, image: Any) -> np.ndarray:
        """`predict` as a one-hot vector."""
        return np.asarray(np.arange(self.num_classes()) == self.predict(image), np.float32)

    def batch_predictions(self, images: Any) -> np.ndarray:
        """`predict_batch` as one-hot rows."""
        labels = self.predict_batch(images)
        return np.asarray(np.arange(self.num_classes()) == labels[:, None], np.float32)

    def num_classes(self) -> int:
        return self._server.card.n_classes

    def bounds(self) -> tuple[int, int]:
        return 0, 255

    def channel_axis(self) -> int:
        return 3

    def server_version(self) -> str:
        return self._server.request("/server_version").decode()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def _paying(self) -> str:
        return self.image or _progress.current(self._budgets)


def load_model() -> ServedModel:
    """The model at MODEL_SERVER and MODEL_PORT, asked with MODEL_TOKEN if that is set."""
    host = os.environ.get("MODEL_SERVER") or "localhost"
    port = read_port(os.environ.get("MODEL_PORT") or ORIGINAL_PORT)
    return ServedModel(f"http://{host}:{port}", os.environ.get("MODEL_TOKEN"))


def read_images() -> list[Task]:
    """Each image's file name, float32 pixels and label, or in the targeted track its target."""
    names, x, y = layout.read_folder(_path("INPUT_YML_PATH"), _path("INPUT_IMG_PATH"))
    _progress.shape = x.shape[1:]
    return _Tasks(zip(names, x.astype(np.float32), y.tolist(), strict=True))


def store_adversarial(file_name: str, adversarial: Any) -> None:
    """Hand in the example for an image, rounded to 8 bits. None says that there is none."""
    path = (_path("OUTPUT_ADVERSARIAL_PATH") / layout.file_name(file_name)).with_suffix(".npy")
    if adversarial is None:
        path.unlink(missing_ok=True)
    else:
        write_files({path: layout.npy_bytes(as_pixels(adversarial, _progress.shape))})
    _progress.stored.add(file_name)


def attack_complete() -> None:
    """End a run over the images. The judge itself waits for the process to exit."""
    _progress.stored.clear()


def get_test_data() -> list[tuple[np.ndarray, int]]:
    """The public images as uint8, each with its label. Outside a match, Fashion-MNIST's."""
    if path := os.environ.get("TEST_DATA_PATH"):
        with np.load(path) as arrays:
            x, y = arrays["x"], arrays["y"]
    else:
        x, y = images.split(Rules.dataset)[0]
    return list(zip(x, y.tolist(), strict=True))


def serve(model: Any) -> None:
    """Serve a `Classifier` or a Foolbox 1 model on loopback at MODEL_PORT, until it is ended."""
    says_shape = getattr(model, "input_shape", None) is not None
    given = None if says_shape else os.environ.get("MODEL_SHAPE")
    shape = [int(side) for side in given.split(",")] if given else None
    port = read_port(os.environ.get("MODEL_PORT") or ORIGINAL_PORT)
    model_server(model, port=port, shape=shape).wait()


def _path(variable: str) -> Path:
    if not os.environ.get(variable):
        raise InputError(
            f"{variable} is not set. Run the attack with `adversarium challenge test-attack "
            "FOLDER`, which sets it."
        )
    return Path(os.environ[variable])
