"""Progress bars that appear only when work turns out to be long."""

from typing import Any

from tqdm.auto import tqdm

QUIET_SECONDS = 2


def progress_bar(total: int, description: str, unit: str = "record") -> "tqdm[Any]":
    """A bar to use as a context manager. `TQDM_DISABLE=1` silences it."""
    return tqdm(total=total, desc=description, unit=unit, delay=QUIET_SECONDS, leave=False)
