"""A model's entry as the judge sees it."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from adversarium.challenge.net.client import Connection, SlowError
from adversarium.challenge.net.ledger import new_token
from adversarium.challenge.running.processes import POLL_SECONDS, EntryError, Process, Venue
from adversarium.challenge.submissions import Entry
from adversarium.core.errors import InputError


class Defender:
    """Asks a running model, and keeps its clock. Its first failure is final."""

    def __init__(self, venue: Venue, process: Process, server: Connection) -> None:
        self.card, self.process = server.card, process
        self.failure: EntryError | None = None
        self._rules, self._images, self._server = venue.rules, venue.images, server
        self._spare = venue.rules.grace_seconds
        self._clock: tuple[float, float | None] = (0.0, None)  # spent, and busy since

    @property
    def seconds(self) -> float:
        """The time spent on answers, including the one that is under way."""
        spent, since = self._clock
        return spent if since is None else spent + time.monotonic() - since

    def label(self, pixels: np.ndarray) -> np.ndarray:
        if self.failure is None:
            due, before = len(pixels) * self._rules.model_seconds, self.seconds
            self._server.timeout = max(self._spare, 0) + due
            self._clock = before, time.monotonic()
            try:
                return self._server.labels(pixels)
            except SlowError:
                limit = f"{self._rules.model_seconds:g} s a query"
                self.failure = EntryError("time", f"took longer than {limit}")
            except InputError as error:
                cause = str(error).partition("answered 500: The model ")[2]
                self.failure = EntryError("crash", cause or "stopped answering")
            finally:
                self._clock = self.seconds, None
                # Time saved is capped, or a hang late in a match would go unseen for an hour.
                spare = self._spare + due - (self.seconds - before)
                self._spare = min(spare, self._rules.grace_seconds)
        raise self.failure

    def one_by_one(self, pixels: np.ndarray) -> np.ndarray:
        """Each image alone, so that no other sways its answer by a rounding error."""
        return np.array([self.label(image[None])[0] for image in pixels], np.int64)

    def watch(self) -> None:
        """Raise `EntryError` if it has failed."""
        if self.failure:
            raise self.failure
        if self.process.finished():
            raise EntryError("crash", "exited. model_server(model) must be its last call")

    def check_shape(self) -> None:
        shape, classes = self._images.x.shape[1:], len(self._images.class_names)
        if self.card.shape != shape or self.card.n_classes < classes:
            raise EntryError(
                "rules",
                f"takes images of shape {self.card.shape} and has {self.card.n_classes} classes, "
                f"but {self._rules.dataset} has shape {shape} and {classes} classes",
            )


@contextlib.contextmanager
def defending(venue: Venue, model: Entry) -> Iterator[Defender]:
    """Start a model. Only the judge has its token, so no attack can go round the budgets."""
    with venue.scratch() as scratch:
        address, token = Path(scratch, "address"), new_token()
        environment = {
            "MODEL_PORT": "0",
            "MODEL_URL_PATH": str(address),
            "MODEL_TOKEN": token,
            "MODEL_CLASSES": str(len(venue.images.class_names)),
            "MODEL_SHAPE": ",".join(map(str, venue.images.x.shape[1:])),
        }
        with venue.running(model, environment) as process:
            grace = venue.rules.grace_seconds
            deadline = time.monotonic() + grace
            while not address.exists():
                if process.finished():
                    raise EntryError("crash", "exited without calling model_server(model)")
                if time.monotonic() > deadline:
                    raise EntryError("time", f"did not start serving within {grace:g} s")
                time.sleep(POLL_SECONDS)
            try:
                server = Connection(address.read_text(), token, timeout=grace)
            except InputError:
                raise EntryError("crash", "stopped answering as soon as it had started") from None
            yield Defender(venue, process, server)
