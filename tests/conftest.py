import socket

import pytest
from hypothesis import settings

import adversarium as adv
from adversarium.core.blocks import BLOCKS
from adversarium.core.frameworks import import_keras
from adversarium.core.registry import MEMBERSHIP, ROBUSTNESS
from adversarium.datasets import cifar

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _private_registries(monkeypatch):
    for registry in (MEMBERSHIP, ROBUSTNESS, BLOCKS):
        monkeypatch.setattr(registry, "entries", dict(registry.entries))


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    look_up = socket.getaddrinfo

    def local(host, *rest, **options):
        assert host in (None, "localhost", "127.0.0.1", "::1"), f"a test tried to reach {host}"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", local)


@pytest.fixture(scope="session")
def _cifar10():
    if cifar.local_copy() is None:
        pytest.skip("ADVERSARIUM_DATA holds no copy of CIFAR-10")


@pytest.fixture(scope="session")
def references():
    return adv.membership.load_references("fashion-cnn")


@pytest.fixture(scope="session")
def keras():
    return import_keras()


@pytest.fixture(scope="session")
def cnn():
    return adv.zoo.load("fashion-cnn")


@pytest.fixture(scope="session")
def members():
    return adv.zoo.members("fashion-cnn")[:600]


@pytest.fixture(scope="session")
def others():
    return adv.zoo.non_members("fashion-cnn")[:600]


@pytest.fixture(scope="session")
def leak(cnn, members, others):
    return adv.membership.audit(cnn, members, others, slicing=adv.Slicing(True, True))


@pytest.fixture(scope="session")
def fooled(cnn, others):
    threat = adv.Threat("inf", 8 / 255)
    return adv.robustness.audit(
        cnn, others[:80], threat, ["fgsm", "pgd"], slicing=adv.Slicing(True)
    )
