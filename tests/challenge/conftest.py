import contextlib

import entries
import numpy as np
import pytest

from adversarium.challenge import Rules, checks, playing
from adversarium.challenge.images import choose_images
from adversarium.challenge.running.processes import Venue


@pytest.fixture(scope="session")
def rules(tmp_path_factory):
    dataset = entries.write_dataset(tmp_path_factory.mktemp("data") / "images")
    return Rules(dataset, size=6, queries=20, grace_seconds=600, model_seconds=5)


@pytest.fixture(scope="session")
def _warm_venue(rules):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVALUATOR_SECRET", "the-host's-secret")
        venue = Venue(rules, choose_images(rules))
    with venue:
        yield venue


@pytest.fixture
def venue(_warm_venue, rules, monkeypatch):
    """One venue for all tests, checks and tournaments, since starting one takes seconds."""

    def reopen(rules, images):
        _warm_venue.rules, _warm_venue.images = rules, images
        np.savez(_warm_venue._folder / "public.npz", x=images.public[0], y=images.public[1])
        return contextlib.nullcontext(_warm_venue)

    for module in (checks, playing):
        monkeypatch.setattr(module, "Venue", reopen)
    reopen(rules, choose_images(rules))
    return _warm_venue
